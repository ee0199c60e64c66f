"""Checks what a type declares about poses and slots, and holds a robot's taught poses to its limits."""

from collections.abc import Iterator

from hardware_mcp.catalog import limits
from hardware_mcp.catalog.diagnostics import Mistake
from hardware_mcp.catalog.nodes import Node
from hardware_mcp.catalog.vocabulary import Vocabulary
from hardware_mcp.model.capabilities import CapabilitiesFile, ValueSpec
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.relations import AXES
from hardware_mcp.safety import poses


def check_poses(capabilities: CapabilitiesFile, names: Vocabulary, node: Node) -> Iterator[Mistake]:
    for name, action in names.actions.items():
        given = {key: spec for key, spec in action.parameters.items() if not spec.optional}
        axes = {*AXES[:3], *(axis for axis in AXES if axis in action.parameters)}
        framed = "frame" in given and given["frame"].type == "string"
        measured = all(_is_axis(a, given.get(a)) and _is_axis(a, names.properties.get(a)) for a in axes)
        if action.pose and not (framed and measured):
            message = "A pose needs the parameter frame, and each of its axes as a parameter and a property."
            yield node.at("actions", name, "pose").mistake(
                "invalid_value", f"{message} Axes: {', '.join(AXES)}."
            )
    switches = [name for name, spec in names.properties.items() if spec.type == "boolean"]
    for name, slot in capabilities.slots.items():
        if slot.reachable_if is not None and slot.reachable_if not in switches:
            place = node.at("slots", name, "reachable_if")
            yield from names.unknown(slot.reachable_if, "a boolean property", switches, place)


def _is_axis(axis: str, spec: ValueSpec | None) -> bool:
    return spec is not None and spec.type == "number" and spec.unit == axis.partition("_")[2]


def check_taught(device: DevicePolicy, node: Node) -> Iterator[Mistake]:
    """`node` is relations.yaml. So no applied policy can send a robot to a slot outside its limits."""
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
            for axis, key, limit in bounds if pose else ():
                if not limit.admits(value := getattr(pose, axis)):
                    message = (
                        f"In the frame base, {axis} is {value:g}: outside {key} ({limits.describe(limit)})."
                    )
                    yield node.at("reaches", slot, part).mistake("limit_exceeded", message)
