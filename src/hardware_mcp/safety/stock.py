"""Whether the wells have enough liquid, and enough room, for a whole series of moves."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType

from hardware_mcp.model.errors import Refused
from hardware_mcp.model.labware import Kind
from hardware_mcp.model.pipettes import Move
from hardware_mcp.safety.inventory_transaction import ul, unmet
from hardware_mcp.safety.strokes import line_of

WellOf = tuple[str, str]
"""A barcode and a well."""
_SLACK_UL = 1e-6


def shortages(
    moves: Sequence[Move],
    held_ul: Callable[[str, str], float],
    kind_of: Callable[[str], Kind],
    drawn_ul: Mapping[WellOf, float] = MappingProxyType({}),
) -> Iterator[Refused]:
    """One for each well, with the first move that fails and the sum of all. `drawn_ul` is a plan's so far."""
    change, needed, added = (defaultdict[WellOf, float](float) for _ in range(3))
    runs_dry: dict[WellOf, Move] = {}
    overflows: dict[WellOf, Move] = {}
    for move in moves:
        source = move.source, move.source_well
        kept = move.destination and kind_of(move.destination).form != "waste"
        change[source] -= move.volume_ul
        dead_ul = (kind_of(move.source).dead_volume_ul or 0) if kept else 0
        needed[source] = max(needed[source], dead_ul - change[source])
        if needed[source] > held_ul(*source) + _SLACK_UL:
            runs_dry.setdefault(source, move)
        if move.destination:
            target = move.destination, move.destination_well
            change[target] += move.volume_ul
            added[target] = max(added[target], change[target])
            if held_ul(*target) + added[target] > kind_of(move.destination).capacity_ul + _SLACK_UL:
                overflows.setdefault(target, move)
    for well, move in runs_dry.items():
        earlier_ul, dead = drawn_ul.get(well, 0), kind_of(well[0]).dead_volume_ul
        yield unmet(
            f"{line_of(move)}{':'.join(well)} holds {_ul(held_ul(*well) + earlier_ul)}, "
            f"less than the {_ul(needed[well] + earlier_ul)} needed{' by this step' if earlier_ul else ''}"
            + (f", with its dead volume of {ul(dead)}." if dead else "."),
            "Take less, or fill it first.",
        )
    for well, move in overflows.items():
        capacity_ul = kind_of(well[0]).capacity_ul
        yield unmet(
            f"{line_of(move)}{':'.join(well)} holds {_ul(held_ul(*well))} of at most {ul(capacity_ul)}, "
            f"so {_ul(added[well])} more would overfill it.",
            f"There is room for {_ul(max(0, capacity_ul - held_ul(*well)))}.",
        )


def _ul(volume: float) -> str:
    return ul(round(volume, 6))
