"""Finds Hamilton's liquid classes by their names, which say what they were made for.

PyLabRobot's own table has one key for several of them, and so gives those of other tips and heads.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from types import ModuleType
from typing import Any, NamedTuple

_GLYCEROL = ("Glycerin80", "Glycerin")
LIQUIDS = {
    "water": ("Water",),
    "dmso": ("DMSO",),
    "ethanol": ("EtOH",),
    "glycerol": _GLYCEROL,
    "serum": ("Serum",),
    "plasma": ("Plasma",),
    "blood": ("Blood",),
    "viscous": _GLYCEROL,
    "volatile": ("EtOH",),
}
_TIPS = {
    (10, 30): "LowVolume",
    (50, 50): "Tip50ul",
    (300, 60): "StandardVolume",
    (300, 95): "SlimTip",
    (1000, 95): "HighVolume",
}
"""By volume and length. Tips with a wide bore are shorter, and have no classes."""


class Mode(NamedTuple):
    jet: bool
    """It dispenses from above the liquid, and not at its surface."""
    blow_out: bool
    """Hamilton's "empty tip", as against "part volume"."""


SURFACE_PART, SURFACE_EMPTY, JET_PART, JET_EMPTY = (Mode(*each) for each in product((False, True), repeat=2))


def classes_for(
    table: ModuleType, tip: Any, head_ul: float | None, liquid_class: str, modes: Sequence[Mode]
) -> Iterator[tuple[Any, Mode]]:
    """The best first. `head_ul` is the most that the head of 96 takes, and None for single channels."""
    tips = f"{_TIPS.get((tip.nominal_volume, round(tip.total_tip_length)))}{'Filter' * tip.has_filter}"
    for mode, liquid in product(modes, LIQUIDS[liquid_class]):
        how = f"{liquid}Dispense{'Jet' if mode.jet else 'Surface'}"
        end = "Empty" if mode.blow_out else "Part"
        if head_ul is None:
            # Older classes have neither ending. PyLabRobot takes them for part volumes.
            names = [how + end] if mode.blow_out else [how + end, how]
        elif head_ul > 300:
            names = [f"96COREHead1000ul{how}{end}"]
        else:
            names = [f"{how}{end}96Head", f"96COREHead{how}{end}"]
        yield from ((found, mode) for name in names if (found := _by_name(table).get(tips + name)))


def covers(liquid_class: Any, *volumes_ul: float) -> bool:
    """A class counts only for the volumes over which its correction was measured."""
    measured = [each for each in liquid_class.curve if each > 0]
    return all(min(measured) <= each <= max(measured) for each in volumes_ul)


@cache
def _by_name(table: ModuleType) -> dict[str, Any]:
    return {name.replace("_", ""): each for name, each in vars(table).items()}
