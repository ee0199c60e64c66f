"""Several wells in one argument, such as `A1,B2` or `A1:H2`, and how those of two arguments pair up."""

import re
from collections.abc import Sequence

from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.labware import name_at, position
from hardware_mcp.model.policy import Arguments
from hardware_mcp.model.text import NARROW

MAX_WELLS = 384
"""In one action."""
_BLOCK = re.compile(r"([^:-]*)[:-]([^/]*)(?:/ ?([1-9]) *)?")


def rounds(names: Sequence[str], args: Arguments) -> list[Arguments]:
    """The arguments once for each well in those `names`. A single well goes with each of the others."""
    wells = {name: wells_in(name, str(args[name])) for name in names if name in args}
    count = paired({name: len(each) for name, each in wells.items()})
    return [{**args, **{name: each[n % len(each)] for name, each in wells.items()}} for n in range(count)]


def paired(counts: dict[str, int]) -> int:
    """How many pairs so many wells make."""
    count = max(counts.values(), default=1)
    if any(each not in (1, count) for each in counts.values()):
        given = " and ".join(f"{each} in {name}" for name, each in counts.items())
        hint = "Give as many of each, or a single well in one."
        raise invalid(f"The wells do not pair up: {given}.", hint)
    return count


def wells_in(name: str, text: str, most: int = MAX_WELLS) -> list[str]:
    """A block goes column by column. `A1:P24/2` is every second of its rows and columns."""
    wells: list[str] = []
    for item in re.split(r"[,;、]", text.translate(NARROW).rstrip(",; ")):
        if (block := _BLOCK.fullmatch(item)) is None:
            wells.append(item.strip())
        else:
            first, last, step = position(block[1]), position(block[2]), int(block[3] or 1)
            if not (first and last and first[0] <= last[0] and first[1] <= last[1]):
                hint = "A block goes from its top left well to its bottom right one, such as A1:H2."
                raise invalid(f"{quoted(item)} in {name} is no block of wells.", hint)
            rows, columns = range(first[0], last[0] + 1, step), range(first[1], last[1] + 1, step)
            wells += (name_at(row, column) for column in columns for row in rows)
        if len(wells) > most:
            raise invalid(f"{name} has more than {most} wells.", "Split it up.")
    return wells


def as_blocks(wells: Sequence[str]) -> str:
    """Text that `wells_in` reads as these wells, in this order."""
    blocks: list[tuple[int, int, int, int]] = []  # Top, bottom, left and right.
    for row, column in filter(None, map(position, wells)):
        if blocks and blocks[-1][1:] == (row - 1, column, column):
            blocks[-1] = blocks[-1][0], row, column, column
        else:
            blocks.append((row, row, column, column))
    merged = blocks[:1]
    for top, bottom, left, right in blocks[1:]:
        if (*merged[-1][:2], merged[-1][3]) == (top, bottom, left - 1):
            merged[-1] = top, bottom, merged[-1][2], right
        else:
            merged.append((top, bottom, left, right))
    corners = ((name_at(top, left), name_at(bottom, right)) for top, bottom, left, right in merged)
    return ",".join(":".join(dict.fromkeys(each)) for each in corners)
