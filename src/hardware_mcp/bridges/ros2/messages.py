"""The worker's side: plain values into ROS messages, and out again. It runs under Python 3.8 or newer."""

from __future__ import annotations

import importlib
import math
import re
from typing import Any

_WHOLE = re.compile(r"(u?)int(\d+)")
_LARGEST = {"float": 3.4028234e38, "double": math.inf}


def load(name: str) -> Any:
    """The class of `package/msg/Name`. Raises ValueError."""
    module, _, last = name.replace("/", ".").rpartition(".")
    try:
        return getattr(importlib.import_module(module), last)
    except (ImportError, AttributeError):
        raise ValueError(f"the type {name} is not installed") from None


def build(kind: Any, fields: dict[str, Any], *, trial: bool = False) -> Any:
    """Raises ValueError for what does not fit, which ROS itself would wrap. A `trial` skips arguments."""
    message, declared = kind(), kind.get_fields_and_field_types()
    for name, value in fields.items():
        if name not in declared:
            raise ValueError(f"{kind.__name__} has no field {name}, only {', '.join(declared) or 'none'}")
        try:
            if not (trial and _is_argument(value)):
                setattr(message, name, _fitted(value, declared[name], trial))
        except (AssertionError, OverflowError, TypeError):
            raise ValueError(f"{value!r} does not fit {name} ({declared[name]})") from None
    return message


def _is_argument(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_argument, value))
    return isinstance(value, str) and value.startswith("args.")


def _fitted(value: Any, kind: str, trial: bool) -> Any:
    many = re.fullmatch(r"sequence<(.+?)(, *\d+)?>|(.+)\[\d+\]", kind)
    if many and isinstance(value, list) and (many[1] or kind.endswith(f"[{len(value)}]")):
        if many[2] and len(value) > int(many[2][1:]):
            raise TypeError
        return [_fitted(each, many[1] or many[3], trial) for each in value]
    if not many and "/" in kind and isinstance(value, dict):
        return build(load("/msg/".join((kind.split("/")[0], kind.split("/")[-1]))), value, trial=trial)
    if type(value) in (int, float):
        if kind in _LARGEST and abs(value) <= _LARGEST[kind]:
            return float(value)
        whole = _WHOLE.fullmatch("uint8" if kind == "octet" else kind)
        if whole and value == int(value):
            lowest = 0 if whole[1] else -(2 ** (int(whole[2]) - 1))
            if lowest <= value < lowest + 2 ** int(whole[2]):
                return bytes([int(value)]) if kind == "octet" else int(value)
    elif (kind == "boolean" and isinstance(value, bool)) or (
        re.match("w?string", kind) and not many and isinstance(value, str) and "\0" not in value
    ):
        return value
    raise TypeError


def pick(message: Any, path: str) -> Any:
    """`pose.position.x` or `position.2`, as plain data. A missing item is None. Raises ValueError."""
    for key in path.split("."):
        if key.isdecimal() and hasattr(message, "__len__"):
            if int(key) >= len(message):
                return None
            message = message[int(key)]
        elif key in getattr(message, "get_fields_and_field_types", dict)():
            message = getattr(message, key)
        else:
            raise ValueError(f"{type(message).__name__} has no field {key}")
    return plain(message)


def plain(value: Any) -> Any:
    if hasattr(value, "get_fields_and_field_types"):
        return {name: plain(getattr(value, name)) for name in value.get_fields_and_field_types()}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, bytes) and len(value) == 1:
        return value[0]
    if isinstance(value, (list, bytes)):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
