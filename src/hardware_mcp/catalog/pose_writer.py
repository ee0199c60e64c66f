"""Writes one taught pose into relations.yaml, and leaves every other character as it was."""

import math
from collections.abc import Mapping
from pathlib import Path

from hardware_mcp.catalog import load_lab
from hardware_mcp.catalog.yaml_editor import with_value, write
from hardware_mcp.model.errors import Json, Refused, invalid, quoted, suggest
from hardware_mcp.model.relations import AXES, BASE, Pose, RelationsFile
from hardware_mcp.safety.poses import in_base

FILE = "relations.yaml"
_NUDGE_MM, _NUDGE_DEG = 2, 1
"""How far a pose may be corrected and still keep an approach that does not move with it."""


def teach(
    root: Path,
    device: str,
    slot: str,
    part: str,
    axes: Mapping[str, float],
    *,
    elbow: str | None = None,
    grip_width_mm: float | None = None,
) -> Json:
    """`part` is `pose` or `approach`. If the lab would not pass `check` afterwards, nothing is changed."""
    lab = load_lab(root)
    if (robot := lab.devices.get(device)) is None:
        raise Refused(
            "not_found", f"The lab folder has no {quoted(device)}.", hint=suggest(device, lab.devices)
        )
    if (found := lab.slots.get(slot.strip().casefold())) is None:
        hint = suggest(slot, (each.name for each in lab.slots.values()))
        raise invalid(f"The lab has no slot {quoted(slot)}.", hint)
    if part != "pose" and found.name not in robot.relations.reaches:
        raise Refused("precondition_failed", f"{found.name} has no pose yet.", hint="Teach that first.")
    if part != "pose" and elbow and robot.relations.reaches[found.name].elbow not in (None, elbow):
        message = f"The arm's elbow is {elbow}, and {found.name} was taught with the other one."
        raise Refused(
            "precondition_failed", message, hint="It cannot change on the way in. Teach both alike."
        )
    file, pose = robot.source / FILE, {"frame": BASE, **axes}
    old = file.read_bytes() if file.exists() else None
    new = with_value(old or b"", FILE, ["reaches", found.name, part], pose)
    answer: Json = {"device": device, "slot": found.name, part: pose}
    for name, value in {"elbow": elbow if part == "pose" else None, "grip_width_mm": grip_width_mm}.items():
        if value is not None:
            new, answer[name] = with_value(new, FILE, ["reaches", found.name, name], value), value
    if part == "pose" and (stale := _stale_approach(robot.relations, found.name, Pose.model_validate(pose))):
        new = with_value(new, FILE, ["reaches", found.name, "approach"], None)
        answer["removed_approach"] = stale.model_dump(exclude_defaults=True)
    write(file, new)
    try:
        taught = load_lab(root).devices[device].relations.reaches[found.name]
    except Refused:
        write(file, old)
        raise
    return answer | {"complete": taught.approach is not None}


def _stale_approach(relations: RelationsFile, slot: str, new: Pose) -> Pose | None:
    """The approach, if it would lead into the slot from where the slot used to be."""
    reach = relations.reaches.get(slot)
    if reach is None or reach.approach is None:
        return None
    old = in_base(relations, reach.pose, None)
    if in_base(relations, reach.approach, old) != in_base(relations, reach.approach, new):
        return None  # Its frame is on the tool.
    steps = [getattr(new, axis) - getattr(old, axis) for axis in AXES]
    turn = max(abs(math.remainder(step, 360)) for step in steps[3:])
    return reach.approach if math.hypot(*steps[:3]) > _NUDGE_MM or turn > _NUDGE_DEG else None
