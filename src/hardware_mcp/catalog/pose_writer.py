"""Writes one taught pose into relations.yaml, and leaves every other character as it was."""

import codecs
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode

from hardware_mcp.catalog import load_lab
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
    new = _with(old or b"", ["reaches", found.name, part], pose)
    answer: Json = {"device": device, "slot": found.name, part: pose}
    for name, value in {"elbow": elbow if part == "pose" else None, "grip_width_mm": grip_width_mm}.items():
        if value is not None:
            new, answer[name] = _with(new, ["reaches", found.name, name], value), value
    if part == "pose" and (stale := _stale_approach(robot.relations, found.name, Pose.model_validate(pose))):
        new = _with(new, ["reaches", found.name, "approach"], None)
        answer["removed_approach"] = stale.model_dump(exclude_defaults=True)
    _write(file, new)
    try:
        taught = load_lab(root).devices[device].relations.reaches[found.name]
    except Refused:
        _write(file, old)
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


def _write(file: Path, content: bytes | None) -> None:
    if content is None:
        file.unlink()
    else:
        (draft := file.with_name(f".{FILE}.new")).write_bytes(content)
        draft.replace(file)


def _with(content: bytes, keys: list[str], entry: Mapping[str, object] | str | float | None) -> bytes:
    text, yaml = content.decode("utf-8-sig").replace("\r\n", "\n"), YAML(typ="safe", pure=True)
    if isinstance(entry, Mapping):
        value = "{" + ", ".join(f"{name}: {each}" for name, each in entry.items()) + "}"
    else:
        value = "null" if entry is None else str(entry)
    edited = _spliced(text, yaml.compose(text), keys, value)
    message = f"That entry of {FILE} shares an anchor with others, which would change too."
    try:
        faithful = yaml.load(edited) == _merged(yaml.load(text), keys, entry)
    except (YAMLError, ValueError) as error:
        faithful = False
        message = f"{FILE} cannot be read back after the change: {quoted(getattr(error, 'problem', error))}."
    if not faithful:
        raise invalid(message, f"Write it by hand: {keys[-1]}: {value}")
    edited = edited.replace("\n", "\r\n") if b"\r\n" in content else edited
    return edited.encode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8")


def _merged(data: Any, keys: list[str], value: object) -> Any:
    return {**(data or {}), keys[0]: _merged((data or {}).get(keys[0]), keys[1:], value)} if keys else value


def _spliced(text: str, node: Any, keys: list[str], value: str) -> str:
    if not isinstance(node, MappingNode):
        return (text.rstrip("\n") + _lines(keys, value, 0)).lstrip("\n") + "\n"
    for key, child in node.value:
        if key.value == keys[0] and keys[1:] and isinstance(child, MappingNode) and child.value:
            return _spliced(text, child, keys[1:], value)
        if key.value == keys[0]:
            block = keys[1:] and not node.flow_style
            new = (
                _lines(keys[1:], value, key.start_mark.column + 2) if block else f" {_flow(keys[1:], value)}"
            )
            alias = re.compile(r" *: *\*[^\s,}]+").match(text, key.end_mark.index)
            return f"{text[: key.end_mark.index]}:{new}{text[alias.end() if alias else _end(child) :]}"
    if node.flow_style:
        at = text.index("{", node.start_mark.index) + 1
        return f"{text[:at]}{_key(keys[0])}: {_flow(keys[1:], value)}, {text[at:]}"
    at = (text + "\n").index("\n", _end(node))
    return text[:at] + _lines(keys, value, node.value[0][0].start_mark.column) + text[at:]


def _end(node: Any) -> int:
    """A block's own end lies past the comments that follow it."""
    if isinstance(node, MappingNode) and not node.flow_style:
        return max(_end(each) for pair in node.value for each in pair)
    return int(node.end_mark.index)


def _lines(keys: list[str], value: str, indent: int) -> str:
    return (
        "".join(f"\n{' ' * (indent + 2 * depth)}{_key(key)}:" for depth, key in enumerate(keys)) + f" {value}"
    )


def _flow(keys: list[str], value: str) -> str:
    return f"{{{_key(keys[0])}: {_flow(keys[1:], value)}}}" if keys else value


def _key(name: str) -> str:
    return name if re.fullmatch(r"\w[\w./-]*", name) else json.dumps(name, ensure_ascii=False)
