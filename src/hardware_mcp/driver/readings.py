"""What a driver reports, as a reading of the declared type."""

import math
from typing import Any

from hardware_mcp.driver.interface import Value
from hardware_mcp.model.capabilities import Property
from hardware_mcp.model.secrets import scrub

MAX_TEXT = 4096


def believe(spec: Property, value: Any) -> Value:
    """A driver's value in the declared type, or None if it is no such thing."""
    if spec.type == "boolean":
        return {0: False, 1: True, "0": False, "1": True}.get(value) if isinstance(value, int | str) else None
    if spec.type == "string":
        return scrub(value[:MAX_TEXT]) if isinstance(value, str) else None
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    if spec.type == "integer":
        return int(number) if number.is_integer() else None
    return number if math.isfinite(number) else None
