"""The tips on a deck: which of them suit a volume, and which are taken next."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hardware_mcp.model.inventory import Labware
from hardware_mcp.model.labware import Kind, name_at
from hardware_mcp.model.pipettes import Pipette
from hardware_mcp.safety.channels import COLUMN, HEAD, spacing

LARGEST_RATIO = 300
"""Of a tip's capacity to the volume that it moves. Past it, the air in the tip takes up the whole stroke."""


@dataclass(frozen=True)
class Tool:
    """A pipette with tips of one kind."""

    number: int
    """Of the pipette, from 1."""
    pipette: Pipette
    tip_kind: str | None
    """None stands for whichever tips a person has yet to load."""
    capacity_ul: float = math.inf

    @property
    def least_ul(self) -> float:
        return max(self.pipette.min_ul, self.capacity_ul / LARGEST_RATIO if self.tip_kind else 0)

    @property
    def most_ul(self) -> float:
        return min(self.pipette.max_ul, self.capacity_ul)

    def moves(self, volume_ul: float) -> bool:
        return self.least_ul - 1e-9 <= volume_ul <= self.most_ul + 1e-9


def fits(pipette: Pipette, tip_kind: str) -> bool:
    return not pipette.tips or tip_kind in pipette.tips


def first_free(kind: Kind, taken: int, count: int) -> int | None:
    """Where the first `count` tips begin that as many channels can take at once, column by column."""
    free = ~taken & (1 << kind.rows * kind.columns) - 1
    lowest = (free & -free).bit_length() - 1
    if count == 1 or not free:
        return lowest if free else None
    if count == HEAD:
        return 0 if spacing(kind) == (1, 1) and (kind.rows, free.bit_count()) == (COLUMN, HEAD) else None
    wanted = (1 << count) - 1
    for start in range(lowest, free.bit_length()) if spacing(kind)[0] == 1 else ():
        if start % kind.rows + count <= kind.rows and free >> start & wanted == wanted:
            return start
    return None


def spot(kind: Kind, index: int) -> str:
    return name_at(index % kind.rows, index // kind.rows)


class TipSupply:
    """It counts on from the racks as they are, and changes no inventory."""

    def __init__(self, pipettes: Mapping[int, Pipette], racks: Iterable[tuple[Labware, Kind]]) -> None:
        """`pipettes` are by number."""
        self._racks = list(racks)
        self._taken = {rack.barcode: rack.tips_taken for rack, _ in self._racks}
        capacities = {rack.kind: kind.capacity_ul for rack, kind in self._racks}
        self.tools: list[Tool] = []
        for number, pipette in pipettes.items():
            own = [Tool(number, pipette, *each) for each in capacities.items() if fits(pipette, each[0])]
            self.tools += own or [Tool(number, pipette, None)]

    def find(self, tool: Tool, count: int) -> tuple[Labware, Kind, int] | None:
        for rack, kind in self._open_racks(tool):
            if (index := first_free(kind, self._taken[rack.barcode], count)) is not None:
                return rack, kind, index
        return None

    def take(self, tool: Tool, count: int) -> tuple[str, str] | None:
        """The rack's barcode, and the first channel's place in it."""
        if (found := self.find(tool, count)) is None:
            return None
        rack, kind, index = found
        self._taken[rack.barcode] |= (1 << count) - 1 << index
        return rack.barcode, spot(kind, index)

    def left(self, tool: Tool) -> int:
        racks = self._open_racks(tool)
        return sum(kind.rows * kind.columns - self._taken[rack.barcode].bit_count() for rack, kind in racks)

    def _open_racks(self, tool: Tool) -> Iterable[tuple[Labware, Kind]]:
        for rack, kind in self._racks:
            if rack.kind == tool.tip_kind and not (rack.lid or rack.seal):
                yield rack, kind
