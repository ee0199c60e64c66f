"""Checks the `tasks` of each robot's relations.yaml against the robot, and against the devices it serves."""

from collections.abc import Iterator, Mapping

from hardware_mcp.catalog.diagnostics import Mistake
from hardware_mcp.catalog.nodes import Node
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.model.relations import TaskStep
from hardware_mcp.safety import request


def check_tasks(policy: LabPolicy, nodes: Mapping[str, Node | None]) -> Iterator[Mistake]:
    taken: dict[str, str] = {}
    for robot in policy.devices.values():
        for key, steps in robot.relations.tasks.items():
            node = nodes[robot.name]
            assert node
            if problem := _of_key(policy, robot, key, taken.setdefault(key, robot.name)):
                yield node.at("tasks", key).mistake("invalid_value", problem)
                continue
            for index, step in enumerate(steps):
                if problem := _of_step(robot, step):
                    yield node.at("tasks", key, index).mistake("invalid_value", problem)


def _of_key(policy: LabPolicy, robot: DevicePolicy, key: str, owner: str) -> str | None:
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


def _of_step(robot: DevicePolicy, step: TaskStep) -> str | None:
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
