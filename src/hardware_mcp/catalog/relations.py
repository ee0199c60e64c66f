"""Checks a lab's storage and each robot's relations.yaml against the slots that the lab has."""

from collections.abc import Iterator, Mapping

from hardware_mcp.catalog.diagnostics import Mistake
from hardware_mcp.catalog.nodes import Node
from hardware_mcp.catalog.poses import check_taught
from hardware_mcp.catalog.validation import validate
from hardware_mcp.model.errors import quoted, suggest
from hardware_mcp.model.lab import LabFile
from hardware_mcp.model.labware import KINDS
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.model.relations import BASE, TOOL, RelationsFile


def read_relations(node: Node, mistakes: list[Mistake]) -> RelationsFile:
    relations = validate(RelationsFile, node, mistakes) or RelationsFile()
    if node.intact("frames"):
        mistakes += _check_frames(relations, node)
    return relations


def _check_frames(relations: RelationsFile, node: Node) -> Iterator[Mistake]:
    frames = relations.frames
    for name in frames.keys() & {BASE, TOOL}:
        yield node.at("frames", name).mistake("name_clash", f"The frame {name} is built in.")
    poses = [(("frames", name), pose) for name, pose in frames.items()]
    placed = [
        (("reaches", slot, key), pose)
        for slot, reach in relations.reaches.items()
        for key, pose in reach
        if pose
    ]
    roots = {BASE: BASE, TOOL: TOOL}
    for keys, pose in (*poses, *placed):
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
    taken = set(KINDS)
    for name in settings.labware:
        if name.casefold() in taken:
            yield node.at("labware", name).mistake("name_clash", f"There is a kind {name} already.")
        taken.add(name.casefold())


def check_reaches(policy: LabPolicy, nodes: Mapping[str, Node | None]) -> Iterator[Mistake]:
    """Only a lab with no other mistake knows all its slots."""
    for device in policy.devices.values():
        if device.relations.reaches and (file := nodes[device.name]):
            yield from check_taught(device, file)
        for name in device.relations.reaches:
            slot, node = policy.slots.get(name.casefold()), nodes[device.name]
            assert node
            place = node.at("reaches", name)
            if slot is None or slot.name != name:
                valid = suggest(name, (each.name for each in policy.slots.values()))
                yield place.mistake("unknown_name", f"The lab has no slot {quoted(name)}. {valid}")
            elif slot.device and policy.devices[slot.device].simulated != device.simulated:
                message = f"Of {device.name} and {slot.device}, one is simulated and the other is real."
                yield place.mistake("invalid_value", message)
