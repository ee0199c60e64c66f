"""A 32-bit float, as people write it."""

import contextlib
import math
import struct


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
