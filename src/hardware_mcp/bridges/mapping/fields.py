"""Picking a value out of a JSON answer."""

from typing import Any


def pick(data: Any, path: str) -> Any:
    """`plate.zones.0.celsius`. The empty path is the whole answer, and what is not there is None."""
    for key in path.split(".") if path else ():
        if isinstance(data, list) and key.isdecimal() and int(key) < len(data):
            data = data[int(key)]
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data
