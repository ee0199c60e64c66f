"""What the readers of worklists give."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from hardware_mcp.model.errors import Refused, invalid, quoted
from hardware_mcp.model.labware import position
from hardware_mcp.model.pipettes import LIQUID_CLASSES
from hardware_mcp.model.text import folded

MAX_TRANSFERS = 50_000
MAX_PROBLEMS = 100
_LIQUIDS = {
    "dmso": r"\bdmso\b|二甲基亚砜",
    "ethanol": r"\b(ethanol|et ?oh)\b|乙醇|酒精",
    "glycerol": r"\bglycer(ol|in|ine)\b|甘油",
    "serum": r"\bserum\b|血清",
    "plasma": r"\bplasma\b|血浆",
    "blood": r"\bblood\b|全血|血液",
    "water": r"\b(water|aq|aqueous|buffer|pbs)\b|水|缓冲液",
    "viscous": r"(?<!non )(?<!low )\bviscous\b|[粘黏]稠",
    "volatile": r"(?<!non )\bvolatile\b|易挥发",
}
_ANY_LIQUID = "|".join(_LIQUIDS.values())
_ABSENT = re.compile(
    rf"(\b(no|non|without|w o|low|reduced) |(无|不含|低) ?)({_ANY_LIQUID})"
    rf"|({_ANY_LIQUID}) (reduced|depleted|free(?! (disp|single|multi|jet)))"
)
"""A liquid that a name says is not there. Tecan's `Serum Free Single` is serum, dispensed from the air."""
_WELL_COUNTS = [
    re.compile(
        rf"(?<![\d.#])(?<!\d-){count}(?!\d|[.,]\d|-\d{{3}}|[ _-]?([uμnm]?l|[cm]m)(?![a-z])|[ _-]?[微毫]升)"
    )
    for count in (
        r"(6|12|24|48|96|384|1536)(?=[ _-]?((deep|round|square)[ _-]?)?(well|孔))",
        r"(?<!no\. )(?<!cat )(?<!cat\. )(96|384|1536)",
        r"(?<![a-z])(?<![x×] )(6|12|24|48)(?![a-z]| ?[x×])",
    )
]
"""The surest first. None takes a volume, a length or a part of a catalogue number."""


class End(NamedTuple):
    """Where liquid is drawn or dispensed, in the file's words. What the file does not give is empty."""

    line: int
    barcode: str = ""
    name: str = ""
    """A barcode or a slot, or only what another program calls the labware."""
    slot: str = ""
    well: str = ""
    last_well: str = ""
    """Where the file gives a range of positions to draw from."""
    rack_type: str = ""


class Entry(NamedTuple):
    source: End
    destination: End
    volume_ul: float | None
    liquid_class: str = ""


class Caution(NamedTuple):
    message: str
    hint: str


@dataclass
class Worklist:
    numbers_wells: bool = False
    """Its format says how wells are numbered: column by column."""
    entries: list[Entry] = field(default_factory=list)
    problems: dict[int, Refused] = field(default_factory=dict)
    """By line, the first thing that is wrong with it."""
    cautions: list[Caution] = field(default_factory=list)

    @property
    def is_hopeless(self) -> bool:
        return len(self.problems) >= MAX_PROBLEMS

    def add(self, entry: Entry) -> None:
        if len(self.entries) >= MAX_TRANSFERS:
            message = f"A worklist has at most {MAX_TRANSFERS:,} transfers."
            raise Refused("limit_exceeded", message, hint="Split it into several runs.")
        self.entries.append(entry)

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """A refusal in there becomes that line's problem, and reading goes on."""
        try:
            yield
        except Refused as refusal:
            if refusal.code == "limit_exceeded":
                raise
            message = f"Line {line} of the worklist: " + re.sub(r"^Line \d+: ", "", refusal.message)
            self.problems.setdefault(line, Refused(refusal.code, message, hint=refusal.hint))


def is_well(text: str) -> bool:
    """By its name or its number, on some labware."""
    return bool(position(text) or re.fullmatch("[0-9]{1,4}", text))


@lru_cache(maxsize=256)
def well_counts(rack_type: str) -> set[int]:
    """What a name such as `Greiner 384` or `96 Deep Well` says. Empty if it does not."""
    text = folded(rack_type[:200])
    return next(filter(None, ({int(m[1]) for m in each.finditer(text)} for each in _WELL_COUNTS)), set())


@lru_cache(maxsize=256)
def liquids_named(text: str) -> list[str]:
    """Our classes that a vendor's name mentions, as in `HighVolume_Water_DispenseJet` or `384PP_DMSO2`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", unicodedata.normalize("NFKC", text[:200])).casefold()
    words = _ABSENT.sub(" ", words)
    found = [name for name, pattern in _LIQUIDS.items() if re.search(pattern, words)]
    return [name for name in found if name not in ("viscous", "volatile")] or found


def liquid_class_of(text: str) -> str | None:
    if text.casefold() in ("", "default", "默认"):
        return None
    found = liquids_named(text)
    if len(found) != 1:
        what = f"names both {found[0]} and {found[1]}" if found else "names no liquid that is known here"
        hint = f"Write one of {', '.join(LIQUID_CLASSES)}, or give the step a liquid_class for all lines."
        raise invalid(f"The liquid class {quoted(text)} {what}.", hint)
    return found[0]
