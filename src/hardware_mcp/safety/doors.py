"""Slots that a robot can get at only while a tray is out or a latch is open."""

from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.safety.inventory_draft import Change


def doors(change: Change, end: DevicePolicy) -> dict[str, str]:
    """The slots of `end` that the change reaches into, each with the property that must be true."""
    slots = {slot for step in change.steps for slot in (step.slot, step.to)}
    return {
        slot: spec.reachable_if
        for name, spec in end.type.files.capabilities.slots.items()
        if spec.reachable_if and (slot := f"{end.name}/{name}") in slots
    }


def require_door(slot: str, needed: str, reading: object) -> None:
    if reading is not True:
        raise Refused(
            "precondition_failed",
            f"{slot} can be reached only while {needed} is true.",
            hint=f"See in the description of {slot.rpartition('/')[0]} which action brings that about.",
        )
