"""Several wells in one argument, such as `A1,B2` or `A1:H2`, and how those of two arguments pair up."""

import re
import unicodedata
from collections.abc import Sequence

from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.labware import ROWS, position
from hardware_mcp.model.policy import Arguments

MAX_WELLS = 384


def rounds(names: Sequence[str], args: Arguments) -> list[Arguments]:
    """The arguments once for each well in those `names`. A single well goes with each of the others."""
    wells = {name: _listed(name, str(args[name])) for name in names if name in args}
    count = max(map(len, wells.values()), default=1)
    if any(len(listed) not in (1, count) for listed in wells.values()):
        counts = " and ".join(f"{len(listed)} in {name}" for name, listed in wells.items())
        hint = "Give as many of each, or a single well in one."
        raise invalid(f"The wells do not pair up: {counts}.", hint)
    return [
        {**args, **{name: listed[index % len(listed)] for name, listed in wells.items()}}
        for index in range(count)
    ]


def _listed(name: str, text: str) -> list[str]:
    wells: list[str] = []
    for item in re.split(r"[,;、]", unicodedata.normalize("NFKC", text)):
        first, *rest = (position(corner) for corner in re.split(r"[:-]", item, maxsplit=1))
        if not rest:
            wells.append(item.strip())
        elif first and (last := rest[0]) and first[0] <= last[0] and first[1] <= last[1]:
            rows, columns = ROWS[first[0] : last[0] + 1], range(first[1], last[1] + 1)
            wells += (f"{row}{column + 1}" for column in columns for row in rows)
        else:
            hint = "A block goes from its top left well to its bottom right one, such as A1:H2."
            raise invalid(f"{quoted(item)} in {name} is no block of wells.", hint)
        if len(wells) > MAX_WELLS:
            raise invalid(f"{name} has more than {MAX_WELLS} wells.", "Split it up.")
    return wells
