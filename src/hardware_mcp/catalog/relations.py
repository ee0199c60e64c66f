"""Checks a lab's storage and each robot's relations.yaml: its frames, slots, taught poses and tasks."""

from collections.abc import Iterator, Mapping

from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.catalog.limits import describe
from hardware_mcp.catalog.validation import validate
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.lab import LabFile
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.model.relations import BASE, TOOL, Pose, RelationsFile, TaskStep
from hardware_mcp.safety import poses, request


def read_relations(node: Node, mistakes: list[Mistake]) -> RelationsFile:
    relations = validate(RelationsFile, node, mistakes) or RelationsFile()
    if node.intact("frames"):
        mistakes += _check_frames(relations, node)
    return relations


def _check_frames(relations: RelationsFile, node: Node) -> Iterator[Mistake]:
    frames = relations.frames
    for name in frames.keys() & {BASE, TOOL}:
        yield node.at("frames", name).mistake("name_clash", f"The frame {name} is built in.")
    framed = [(("frames", name), pose) for name, pose in frames.items()]
    placed = [
        (("reaches", slot, key), pose)
        for slot, reach in relations.reaches.items()
        for key, pose in reach
        if isinstance(pose, Pose)
    ]
    roots = {BASE: BASE, TOOL: TOOL}
    for keys, pose in (*framed, *placed):
        frame, passed, place = pose.frame, set(), node.at(*keys, "frame")
        while frame in frames and frame not in roots and frame not in passed:
            passed.add(frame)
            frame = frames[frame].frame
        roots |= dict.fromkeys(passed, root := roots.get(frame, "cycle" if frame in frames else "unknown"))
        if pose.frame not in roots:
            valid = suggest(pose.frame, [BASE, TOOL, *frames])
            yield place.mistake("unknown_name", f"{quoted(pose.frame)} is not a frame. {valid}")
        elif root == "cycle" and keys[0] == "frames":
            yield place.mistake("invalid_value", f"The frames above {keys[1]} go round in a circle.")
        elif root == TOOL and keys[0] == "reaches" and keys[-1] == "pose":
            yield place.mistake(
                "invalid_value", "A slot stands still, so its frame cannot move with the tool."
            )


def check_storage(settings: LabFile, devices: list[str], node: Node) -> Iterator[Mistake]:
    taken = {name.casefold() for name in devices}
    for name, storage in settings.storage.items():
        slots = [] if isinstance(storage.slots, int) else [each.casefold() for each in storage.slots]
        if name.casefold() in taken or len(set(slots)) < len(slots):
            message = f"The name {name} is taken by a device or other storage, or it has a slot twice."
            yield node.at("storage", name).mistake("name_clash", message)
        taken.add(name.casefold())
    taken = set()
    for name in settings.labware:
        if name.casefold() in taken:
            yield node.at("labware", name).mistake("name_clash", f"There is a kind {name} already.")
        taken.add(name.casefold())


def check_robots(policy: LabPolicy, nodes: Mapping[str, Node]) -> Iterator[Mistake]:
    """`nodes` are the devices' relations.yaml. Only a lab with no other mistake knows all its slots."""
    task_owners: dict[str, str] = {}
    for name, node in nodes.items():
        robot = policy.devices[name]
        if robot.relations.reaches:
            yield from _check_slots(policy, robot, node)
            yield from _check_taught(robot, node)
        for key, steps in robot.relations.tasks.items():
            if problem := _task_problem(policy, robot, key, task_owners.setdefault(key, name)):
                yield node.at("tasks", key).mistake("invalid_value", problem)
                continue
            for index, step in enumerate(steps):
                if problem := _step_problem(robot, step):
                    yield node.at("tasks", key, index).mistake("invalid_value", problem)


def _check_slots(policy: LabPolicy, robot: DevicePolicy, node: Node) -> Iterator[Mistake]:
    for name in robot.relations.reaches:
        slot, place = policy.slots.get(name.casefold()), node.at("reaches", name)
        if slot is None or slot.name != name:
            valid = suggest(name, (each.name for each in policy.slots.values()))
            yield place.mistake("unknown_name", f"The lab has no slot {quoted(name)}. {valid}")
        elif slot.device and policy.devices[slot.device].simulated != robot.simulated:
            message = f"Of {robot.name} and {slot.device}, one is simulated and the other is real."
            yield place.mistake("invalid_value", message)


def _check_taught(device: DevicePolicy, node: Node) -> Iterator[Mistake]:
    """So that no applied policy can send a robot to a slot outside its limits."""
    try:
        reaches = poses.slots_in_base(device.relations).reaches
    except Refused as refusal:
        yield node.mistake("invalid_value", refusal.message)
        return
    bounds = [
        (axis, key, device.hard_limits[key])
        for action in device.type.actions.values()
        for axis in poses.axes_of(action)
        if (key := action.limit_key(axis)) in device.hard_limits
    ]
    for slot, reach in reaches.items():
        for part, pose in reach:
            for axis, key, limit in bounds if isinstance(pose, Pose) else ():
                if not limit.admits(value := getattr(pose, axis)):
                    message = f"In the frame base, {axis} is {value:g}: outside {key} ({describe(limit)})."
                    yield node.at("reaches", slot, part).mistake("limit_exceeded", message)


def _task_problem(policy: LabPolicy, robot: DevicePolicy, key: str, owner: str) -> str | None:
    name, _, task = key.partition("/")
    served = policy.devices.get(name)
    if served is None or served is robot or not task:
        others = policy.devices.keys() - {robot.name}
        return f"A task is named DEVICE/TASK, and {quoted(key)} is not. {suggest(name, others)}"
    asked = served.type.driver.tasks(served.type.files)
    if asked is not None and task not in asked:
        return f"{name} never asks for the task {quoted(task)}. {suggest(task, asked)}"
    if served.simulated != robot.simulated:
        return f"Of {robot.name} and {name}, one is simulated and the other is real."
    return None if owner == robot.name else f"{owner} has this task too."


def _step_problem(robot: DevicePolicy, step: TaskStep) -> str | None:
    try:
        action = request.find_action(robot, step.action, is_set=False)
        for name in step.args.keys() - action.parameters.keys():
            return f"{step.action} has no parameter {quoted(name)}. {suggest(name, action.parameters)}"
        # What takes an argument of the asking action can be judged only when that runs.
        if step.filled({}) == step.args:
            request.require_hard_limits(robot, action, request.convert_args(robot, action, step.args))
    except Refused as refusal:
        return f"{refusal.message} {refusal.hint}"
    return None
