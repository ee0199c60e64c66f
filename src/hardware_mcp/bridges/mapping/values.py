"""Putting arguments into what a section sends, and picking values out of what comes back."""

import contextlib
import math
import struct
from collections.abc import Mapping
from typing import Any

ARGS = "args."


def parameter(value: object) -> str | None:
    """The parameter for which a value in a mapping stands, if it is written `args.<parameter>`."""
    return value.removeprefix(ARGS) if isinstance(value, str) and value.startswith(ARGS) else None


def filled(value: Any, args: Mapping[str, Any]) -> Any:
    """A mapping's value with the arguments put in. A key whose argument was not given is left out."""
    if isinstance(value, dict):
        present = {key: each for key, each in value.items() if parameter(each) in (None, *args)}
        return {key: filled(each, args) for key, each in present.items()}
    if isinstance(value, list):
        return [filled(each, args) for each in value]
    return value if (name := parameter(value)) is None else args[name]


def parameters_in(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(parameters_in, value.values() if isinstance(value, dict) else value))
    return set() if (name := parameter(value)) is None else {name}


def pick(data: Any, path: str) -> Any:
    """`plate.zones.0.celsius`. The empty path is the whole answer, and what is not there is None."""
    for key in path.split(".") if path else ():
        if isinstance(data, list) and key.isdecimal() and int(key) < len(data):
            data = data[int(key)]
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data


def as_single(value: float) -> float:
    """The shortest decimal for the same 32 bits: 37.1, not 37.099998. NaN if they cannot hold it."""
    with contextlib.suppress(OverflowError):
        bits = struct.pack(">f", value)
        (held,) = struct.unpack(">f", bits)
        for digits in range(6, 10):
            with contextlib.suppress(OverflowError):  # The largest one, rounded up.
                if struct.pack(">f", shorter := float(f"{held:.{digits}g}")) == bits:
                    return shorter
    return math.nan
