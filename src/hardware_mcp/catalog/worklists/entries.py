"""What the readers of worklists give."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from hardware_mcp.model.errors import Refused, invalid, quoted
from hardware_mcp.model.pipettes import LIQUID_CLASSES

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


@lru_cache(maxsize=256)
def liquids_named(text: str) -> list[str]:
    """Our classes that a vendor's name mentions, as in `HighVolume_Water_DispenseJet` or `384PP_DMSO2`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", unicodedata.normalize("NFKC", text[:200])).casefold()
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
