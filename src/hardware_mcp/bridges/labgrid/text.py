"""Making text from a board or from labgrid safe to show."""

import re

NOISE = re.compile(rb"\x1b\[[0-?]{0,32}[ -/]{0,8}[@-~]|\r")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffd]")


def printable(data: bytes) -> str:
    """Without colours and cursor movements, and with `?` for whatever else is not text."""
    return _UNPRINTABLE.sub("?", NOISE.sub(b"", data).decode(errors="replace"))
