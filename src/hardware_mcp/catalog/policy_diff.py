"""What an apply would change. A change counts as a loosening unless it is known to be none."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import unified_diff
from json import dumps
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hardware_mcp.catalog import digests, limits
from hardware_mcp.model.classes import ClassFile
from hardware_mcp.model.errors import Json
from hardware_mcp.model.policy import DevicePolicy, HardwareType, LabPolicy
from hardware_mcp.model.safety import InterlockSpec, Limit

Keys = tuple[str, ...]
_SHOWN_LINES = 12
_PROSE = {"description", "side_effects", "hint", "note", "location", "vendor", "class", "name"}
_HARMLESS = _PROSE | {"poll_ms", "initial", "long_lease_s"}
# Below these, keys are names that the user chose, and mean nothing here.
_FREE_FORM = {"tags", "effects", "safe_state", "set", "connection", "protocol", "relations"}
_TIGHTENS: dict[str, Callable[[Any, Any], bool]] = {
    "require_operator": lambda old, new: new is True,
    "require_tokens": lambda old, new: new is True,
    "reads": lambda old, new: new is True,
    "keep_running": lambda old, new: new is False,
    "concurrent": lambda old, new: new is False,
    "category": lambda old, new: old == "operate",
    "access": lambda old, new: new == "get",
    "status": lambda old, new: new == "maintenance",
    "lease": lambda old, new: new == "required",
    "guards": lambda old, new: set(new) >= set(old),
    "preconditions": lambda old, new: set(new) >= set(old),
    "urls": lambda old, new: all(each in new for each in old),
    "enum": lambda old, new: new is not None and (old is None or set(new) <= set(old)),
    **dict.fromkeys(("allowed_hosts", "folders"), lambda old, new: set(new) <= set(old)),
    **dict.fromkeys(
        ("period_ms", "max_length", "approval_ttl_s", "requests_per_s", "repeat_s", "max_mb"),
        lambda old, new: new < old,
    ),
}


@dataclass(frozen=True)
class PolicyChange:
    device: str | None
    """None for the settings of the lab."""
    what: str
    before: str | None
    after: str | None
    loosens: bool


def compare(old: LabPolicy | None, new: LabPolicy) -> list[PolicyChange]:
    """Every difference, the loosenings first and among them the limits."""
    before = old.devices if old else {}
    settings = old.settings if old else type(new.settings)()
    changes = list(_fields((), _dump(settings), _dump(new.settings)))
    changes += _classes(old.classes if old else {}, new.classes)
    of_types: dict[tuple[Path, Path], list[PolicyChange]] = {}
    for name in {**before, **new.devices}:
        one, other = before.get(name), new.devices.get(name)
        if one is None or other is None:
            watched = one is not None and any(each.hazard for each in one.interlocks)
            found = [PolicyChange(name, "device", _summary(one), _summary(other), one is None or watched)]
        else:
            pair = (one.type.files.folder, other.type.files.folder)
            if pair not in of_types:
                of_types[pair] = list(_type(one.type, other.type))
            found = [*_device(one, other), *of_types[pair]]
            if not found and one.digest != other.digest:
                found = [
                    PolicyChange(
                        name, "the order or spelling of its settings", "as applied", "rewritten", True
                    )
                ]
        changes += (replace(each, device=name) for each in found)
    return sorted(changes, key=lambda each: (not each.loosens, " limit on " not in each.what))


def _classes(old: Mapping[str, ClassFile], new: Mapping[str, ClassFile]) -> Iterator[PolicyChange]:
    """A contract loosens where it promises less than it did."""
    for name in {**old, **new}:
        if name not in old or name not in new:
            shown = ["a contract" if name in side else None for side in (old, new)]
            yield PolicyChange(None, f"class.{name}", shown[0], shown[1], name in old)
        one, other = old.get(name, ClassFile()), new.get(name, ClassFile())
        yield from _fields(("class", name, "description"), one.description, other.description)
        weaker = other.weaker_than(one)
        for change in _fields(("class", name), _promises(one), _promises(other)):
            entry = tuple(change.what.rsplit(".", 2)[1:])
            yield replace(change, loosens=change.after is None or entry in weaker)


def _promises(contract: ClassFile) -> dict[str, dict[str, str | None]]:
    """By section, each entry as one text."""
    data = contract.model_dump(mode="json", exclude_defaults=True)
    return {
        section: {name: dumps(entry, ensure_ascii=False) for name, entry in data.get(section, {}).items()}
        for section in ("properties", "actions")
    }


def _summary(device: DevicePolicy | None) -> str | None:
    if device is None:
        return None
    place = "simulated" if device.simulated else device.connection.endpoint() or "real"
    return f"{device.type.name} ({place})"


def _device(old: DevicePolicy, new: DevicePolicy) -> Iterator[PolicyChange]:
    yield from _limits("hard", old.hard_limits, new.hard_limits)
    yield from _limits("soft", old.soft_limits, new.soft_limits)
    one, other = ({each.spec.name: each.spec for each in device.interlocks} for device in (old, new))
    for name in one | other:
        if name in one and name in other:
            yield from _fields(("interlock", name), _dump(one[name]), _dump(other[name]))
        else:
            shown = [_interlock(each) if each else None for each in (one.get(name), other.get(name))]
            yield PolicyChange(None, f"interlock.{name}", shown[0], shown[1], name in one)
    merged = ("limits", "soft_limits", "interlocks")
    yield from _fields((), _dump(old.card, *merged), _dump(new.card, *merged))
    yield from _fields(("connection",), _dump(old.connection), _dump(new.connection))
    yield from _fields(("relations",), _dump(old.relations), _dump(new.relations))


def _interlock(spec: InterlockSpec) -> str:
    when = [f"for {', '.join(spec.guards)}"] if spec.guards else []
    when += [f"while {spec.while_}"] if spec.while_ else []
    return f"requires {spec.require} {' and '.join(when)}"


def _limits(kind: str, old: Mapping[str, Limit], new: Mapping[str, Limit]) -> Iterator[PolicyChange]:
    for key in {**old, **new}:
        one, other = old.get(key, Limit()), new.get(key, Limit())
        if one != other:
            shown = limits.describe(one) or None, limits.describe(other) or None
            yield PolicyChange(None, f"{kind} limit on {key}", *shown, limits.loosens(one, other))


def _type(old: HardwareType, new: HardwareType) -> Iterator[PolicyChange]:
    one, other = old.files, new.files
    if gone_or_new := set(one.protocol.bindings) ^ set(other.protocol.bindings):
        shown = _text(one.protocol.bindings), _text(other.protocol.bindings)
        yield PolicyChange(None, "bindings", *shown, bool(gone_or_new & set(other.protocol.bindings)))
    yield from _fields((), _declared(old), _declared(new))
    if list(one.safety.e_stop.safe_state) != list(other.safety.e_stop.safe_state) and (
        one.safety.e_stop.safe_state == other.safety.e_stop.safe_state
    ):
        shown = _text(list(one.safety.e_stop.safe_state)), _text(list(other.safety.e_stop.safe_state))
        yield PolicyChange(None, "order of e_stop.safe_state", *shown, True)
    if one.folder != other.folder:
        yield from _code(digests.code_files(one.folder), digests.code_files(other.folder))


def _declared(type: HardwareType) -> Json:
    """All of a type that is not already part of a device's own policy."""
    files = type.files
    capabilities = _dump(files.capabilities)
    for each in (*capabilities["properties"].values(), *capabilities["actions"].values()):
        each["hint"] = [check["hint"] for check in each["preconditions"]]
        each["preconditions"] = [check["require"] for check in each["preconditions"]]
    protocol = _dump(files.protocol, "bindings", "transport") | {files.protocol.driver: _dump(files.options)}
    safety = _dump(files.safety, "hard_limits", "soft_limits", "interlocks")
    return capabilities | safety | {"protocol": protocol, "type": _dump(type.card, "version")}


def _code(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Iterator[PolicyChange]:
    for name in sorted(old.keys() | new.keys()):
        one, other = old.get(name), new.get(name)
        if one == other:
            continue
        shown = [None if each is None else f"sha256 {digests.digest(each)[:12]}" for each in (one, other)]
        if one is not None and other is not None and len(one + other) < 200_000 and b"\0" not in one + other:
            texts = (each.decode(errors="replace").splitlines() for each in (one, other))
            lines = list(unified_diff(next(texts), next(texts), n=0))[2:]
            for index, sign in enumerate("-+"):
                changed = [_text(line[:160].replace("\t", " ")) for line in lines if line.startswith(sign)]
                more = [f"and {len(changed) - _SHOWN_LINES} more lines"] if changed[_SHOWN_LINES:] else []
                shown[index] = "\n".join(map(str, [shown[index], *changed[:_SHOWN_LINES], *more]))
        yield PolicyChange(None, f"code in {name}", shown[0], shown[1], True)


def _fields(keys: Keys, old: Any, new: Any) -> Iterator[PolicyChange]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _fields((*keys, key), old.get(key), new.get(key))
    elif old != new:
        yield PolicyChange(None, ".".join(keys), _text(old), _text(new), _loosens(keys, old, new))


def _loosens(keys: Keys, old: Any, new: Any) -> bool:
    if len(keys) == 2 and keys[0] in ("properties", "actions"):
        return new is not None and new.get("access") != "get"
    if not _FREE_FORM.isdisjoint(keys[:-1]) or isinstance(old, dict) or isinstance(new, dict):
        return True
    return keys[-1] not in _HARMLESS and not (keys[-1] in _TIGHTENS and _TIGHTENS[keys[-1]](old, new))


def _dump(model: BaseModel, *without: str) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude=set(without))


def _text(value: Any) -> str | None:
    if value is None or (isinstance(value, str) and value.isprintable() and value):
        return value
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if each not in (None, "", [], {})}
    return dumps(value, ensure_ascii=False)
