"""What a driver reports, as a reading of the declared type."""

import math
import re
from collections.abc import Mapping
from typing import Any

from hardware_mcp.driver.interface import Value
from hardware_mcp.model.capabilities import Property
from hardware_mcp.model.errors import DeviceFault, Json
from hardware_mcp.model.secrets import scrub

MAX_TEXT = 4096
_OVERLOAD = 9.9e37
_OVERLOAD_TEXT = re.compile(r"\s*[+-]?9\.9\d*[eE]\+?0*37\s*")
_RESULT_DEPTH = 6
"""A record keeps nothing of a result that lies deeper."""


def is_overload(value: object) -> bool:
    """SCPI writes infinity as 9.9E37 and "not a number" as 9.91E37, and many other instruments follow it."""
    if isinstance(value, str):
        return _OVERLOAD_TEXT.fullmatch(value) is not None
    return isinstance(value, float) and _OVERLOAD <= abs(value) < math.inf


def as_reading(spec: Property, value: Any) -> Value:
    """A driver's value in the declared type, or None if it is no such thing."""
    if spec.type == "boolean":
        return {0: False, 1: True, "0": False, "1": True}.get(value) if isinstance(value, int | str) else None
    if spec.type == "string":
        return scrub(value[:MAX_TEXT]) if isinstance(value, str) and not is_overload(value) else None
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    if is_overload(number):
        return None
    if spec.type == "integer":
        return int(number) if number.is_integer() else None
    return number if math.isfinite(number) else None


def as_result(data: Mapping[str, Any]) -> Json:
    """An overload fails an action whose own value it is. Among several, as of a plate's wells, it is null."""
    if missing := [str(name) for name, value in data.items() if is_overload(value)]:
        message = (
            f"The instrument has no value for {', '.join(missing)}: its input is out of range or missing."
        )
        raise DeviceFault(message, hint="Check the range and the leads.", partial=True)
    return {name: _without_overloads(value, _RESULT_DEPTH) for name, value in data.items()}


def _without_overloads(value: Any, depth: int) -> Any:
    if isinstance(value, Mapping) and depth:
        return {key: _without_overloads(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_without_overloads(each, depth - 1) for each in value]
    return None if is_overload(value) else value
