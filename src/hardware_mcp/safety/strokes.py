"""Sorts moves of liquid into strokes, and chooses the pipette and the tips for each.

The pipeline asks here for a `transfer`, and so does the compiler, to cut a long one into actions.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hardware_mcp.model.errors import Refused
from hardware_mcp.model.labware import Kind
from hardware_mcp.model.pipettes import Move, NewTip
from hardware_mcp.safety.channels import COLUMN, HEAD, shifted
from hardware_mcp.safety.inventory_transaction import ul, unmet
from hardware_mcp.safety.tips import TipSupply, Tool

_MOST_ALIQUOTS = 20
"""To dispense several times from one draw, a larger tip is preferred, up to one that holds so many."""


class Mounted(NamedTuple):
    """The tips that are on."""

    tool: Tool
    sources: tuple[str | None, ...]
    """For each channel, the well from which it last drew, as `barcode:well`."""


@dataclass
class Stroke:
    moves: list[Move]
    """One for each channel. They differ only in their wells."""
    tool: Tool
    fresh: bool
    """It takes new tips."""
    tips: tuple[str, str] | None = None
    """The rack and the first channel's place in it. None if it takes none, or none are left."""

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(f"{move.source}:{move.source_well}" for move in self.moves)


def plan_strokes(
    moves: Sequence[Move],
    kind_of: Callable[[str], Kind],
    supply: TipSupply,
    new_tip: NewTip,
    multi_dispense: bool,
    mounted: Mounted | None = None,
) -> Iterator[Stroke]:
    """Each has as many channels as the wells allow. Once the tips run out it goes on, to count them."""
    queue = _Queue(moves, kind_of)

    def keeps_tips(stroke: Stroke) -> bool:
        discards = stroke.moves[0].destination is None
        if mounted is None or new_tip == "always" or discards or stroke.tool != mounted.tool:
            return False
        same_channels = len(stroke.moves) == len(mounted.sources)
        return same_channels if new_tip == "once" else stroke.sources == mounted.sources

    def rank(stroke: Stroke) -> tuple[float, ...]:
        tool, count = stroke.tool, len(stroke.moves)
        larger = multi_dispense and tool.capacity_ul <= _MOST_ALIQUOTS * stroke.moves[0].volume_ul
        size = -tool.capacity_ul if larger else tool.capacity_ul
        return -count, stroke.fresh, size, tool.pipette.channels, tool.pipette.max_ul

    while (first := queue.first()) is not None:
        options = []
        for tool in _tools_for(moves[first], supply):
            found = queue.beside(first, tool.pipette.channels)
            if len(found) >= tool.pipette.fewest_channels:
                stroke = Stroke([moves[index] for index in found], tool, fresh=True)
                stroke.fresh = not keeps_tips(stroke)
                options.append((stroke, found))
        if not options:
            raise _no_pattern(moves[first])
        stocked = filter(None, (_with_tips(stroke, found, first, supply) for stroke, found in options))
        stroke, found = min([*stocked] or options, key=lambda each: rank(each[0]))
        stroke.tips = supply.take(stroke.tool, len(found)) if stroke.fresh else None
        queue.remove(found)
        mounted = Mounted(stroke.tool, stroke.sources) if stroke.moves[0].destination else None
        yield stroke


def require_tips(strokes: Sequence[Stroke], supply: TipSupply, device: str, used: int = 0) -> None:
    """`used` are the tips that a plan's earlier steps take."""
    if short := [each for each in strokes if each.fresh and each.tips is None]:
        tool, move = short[0].tool, short[0].moves[0]
        needed = used + sum(len(each.moves) for each in strokes if each.fresh)
        had = needed - sum(len(each.moves) for each in short) + supply.left(tool)
        enough = f"{had} that suit {ul(move.volume_ul)}" if had < needed else "too few side by side"
        raise unmet(
            f"{line_of(move)}It needs {needed} tip{'s' * (needed > 1)}{' by this step' if used else ''}, "
            f"and the open racks of {device} have {enough}.",
            "Have a full rack loaded, or use tips more than once with new_tip.",
        )


def line_of(move: Move) -> str:
    return "" if move.line is None else f"Line {move.line}: "


def _tools_for(move: Move, supply: TipSupply) -> list[Tool]:
    volumes = [move.volume_ul, *(mix.volume_ul for mix in (move.mix_before, move.mix_after) if mix)]
    if tools := [tool for tool in supply.tools if all(map(tool.moves, volumes))]:
        return tools
    wanted = " and ".join(dict.fromkeys(map(ul, volumes)))
    ranges = ", or ".join(dict.fromkeys(f"{t.least_ul:.3g} to {ul(t.most_ul)}" for t in supply.tools))
    raise unmet(
        f"{line_of(move)}No pipette moves {wanted} with the tips on the deck, only {ranges}.",
        "Have tips of another size loaded, or use another volume. A plan splits one that is too large.",
    )


def _no_pattern(move: Move) -> Refused:
    return unmet(
        f"{line_of(move)}Only a pipette that needs all of its channels moves {ul(move.volume_ul)}, and "
        f"{move.source}:{move.source_well} has too few neighbours that go the same way.",
        "Transfer whole columns, or a whole plate with 96 channels.",
    )


def _with_tips(
    stroke: Stroke, found: list[int], first: int, supply: TipSupply
) -> tuple[Stroke, list[int]] | None:
    """The stroke, or as much of it as there are tips side by side for."""
    if not stroke.fresh:
        return stroke, found
    for count in range(len(found), stroke.tool.pipette.fewest_channels - 1, -1):
        if supply.find(stroke.tool, count):
            start = max(0, found.index(first) - count + 1)
            part = slice(start, start + count)
            return Stroke(stroke.moves[part], stroke.tool, fresh=True), found[part]
    return None


class _Queue:
    """The moves that are still to do. One may go ahead of others only where no well can tell."""

    def __init__(self, moves: Sequence[Move], kind_of: Callable[[str], Kind]) -> None:
        self._moves, self._kind_of = moves, kind_of
        self._done = [False] * len(moves) + [True]  # The index -1 is no move.
        self._first = 0
        self._alike = defaultdict[Move, deque[int]](deque)
        self._earlier: list[tuple[int, int, int]] = []
        """For each, the last move that filled its source, filled its destination, and drew from that."""
        filled, drawn = dict[object, int](), dict[object, int]()
        for index, move in enumerate(moves):
            start, end = (move.source, move.source_well), (move.destination, move.destination_well)
            self._earlier.append((filled.get(start, -1), filled.get(end, -1), drawn.get(end, -1)))
            drawn[start] = index
            if move.destination:
                filled[end] = index
            self._alike[move._replace(line=None)].append(index)

    def first(self) -> int | None:
        while self._first < len(self._moves) and self._done[self._first]:
            self._first += 1
        return self._first if self._first < len(self._moves) else None

    def remove(self, indexes: list[int]) -> None:
        for index in indexes:
            self._done[index] = True
            self._alike[self._moves[index]._replace(line=None)].popleft()

    def beside(self, first: int, channels: int) -> list[int]:
        """That move and those which the other channels can do with it, in the order of the channels."""
        found = [first]
        if channels == HEAD:
            for channel in range(1, HEAD):
                if (index := self._at(first, channel % COLUMN, channel // COLUMN, found)) is None:
                    break
                found.append(index)
            return found
        for direction in (1, -1):
            for distance in range(1, channels - len(found) + 1):
                if (index := self._at(first, direction * distance, 0, found)) is None:
                    break
                found.insert(len(found) if direction > 0 else 0, index)
        return found

    def _at(self, first: int, down: int, across: int, found: list[int]) -> int | None:
        move = self._moves[first]
        source_well = shifted(self._kind_of(move.source), move.source_well, down, across)
        kind = self._kind_of(move.destination) if move.destination else None
        well = shifted(kind, move.destination_well, down, across) if kind else ""
        if source_well is None or well is None:
            return None
        waiting = self._alike.get(move._replace(source_well=source_well, destination_well=well, line=None))
        if not waiting or waiting[0] in found:
            return None
        filled_source, filled, drawn = self._earlier[waiting[0]]
        # Several channels may empty into one trough at once.
        is_free = self._done[filled_source] and (self._done[filled] or filled in found) and drawn < first
        return waiting[0] if is_free else None
