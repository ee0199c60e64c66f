"""Concentrations and dilutions as people write them, and which units can be added to each other."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.record import Record

UNITS_HINT = "Write it like 10 uM, 2 mg/mL, 1e6 cells/mL, 5 U/mL, 70% or 10x."
_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "d": 0.1, "": 1.0, "k": 1e3}
_COUNTED = {
    "cells": "cells cell 细胞 个细胞 个",
    "copies": "copies copy 拷贝",
    "cfu": "cfu",
    "pfu": "pfu",
    "u": "units unit",
}
_PER_VOLUME = re.compile(r"(?:([fpnumk]?)(mol|g|u|iu)|(\w+?))(?:/|_|per)([numd]?)l")
_MOLAR = re.compile(r"([fpnum]?)m")
_RATIO = re.compile(r"%(?:\(?([vw]/[vw])\)?)?|x|pp[mb]|od\d{0,3}")
_WRITTEN = re.compile(
    r"(\d+\.?\d*|\.\d+)(?:e([-+]?\d{1,3})| ?[x×*] ?10\^([-+]?\d{1,3}))? ?(.*)", re.IGNORECASE
)
_DILUTION = re.compile(r"(?:1 ?(?::|/|in) ?|[x×] ?)?(\d+\.?\d*(?:e\+?\d{1,2})?) ?(?:x|×|倍|-?fold)?")
_LARGEST = 1e18


class Concentration(Record):
    value: float | None
    """Null if some of the substance came in without a concentration."""
    unit: str


class Scale(NamedTuple):
    """Units of one `kind` convert into each other by their `factor`s."""

    kind: str
    factor: float


@lru_cache(maxsize=256)
def scale_of(unit: str) -> Scale | None:
    """None for what is no unit of concentration. No prefix here depends on letter case: nothing is mega."""
    text = "".join(unicodedata.normalize("NFKC", unit).casefold().split())
    text = text.replace("μ", "u").replace("×", "x").replace("倍", "x")
    if found := _MOLAR.fullmatch(text):
        return Scale("mol", _PREFIXES[found[1]])
    if found := _RATIO.fullmatch(text):
        return Scale(found[1] or text, 1.0)
    if found := _PER_VOLUME.fullmatch(text):
        counted = (kind for kind, words in _COUNTED.items() if found[3] in words.split())
        if kind := found[2] or next(counted, None):
            return Scale(kind, _PREFIXES[found[1] or ""] / _PREFIXES[found[4]])
    return None


def parse(text: str) -> tuple[float, str]:
    """The value and the unit of `10 uM`, `2x10^5 cells/mL` or `10x`."""
    found = _WRITTEN.fullmatch(text.strip())
    if found is None:
        raise invalid(f"{quoted(text)} is no concentration.", UNITS_HINT)
    value, unit = float(f"{found[1]}e{found[2] or found[3] or 0}"), found[4]
    if not unit:
        raise invalid(f"The concentration {quoted(text)} has no unit.", UNITS_HINT)
    if scale_of(unit) is None:
        raise invalid(f"{quoted(unit)} is no unit of concentration.", UNITS_HINT)
    if not math.isfinite(value) or value > _LARGEST:
        raise invalid(f"The concentration {quoted(text)} is too large.", "Correct it.")
    return value, unit


def parse_dilution(text: str) -> float:
    """10 for `10`, `10x`, `1:10` and `1/10`."""
    plain = unicodedata.normalize("NFKC", text).strip().casefold()
    found = _DILUTION.fullmatch("1" if plain in ("neat", "undiluted", "原液") else plain)
    if not (found and 1 <= float(found[1]) <= _LARGEST):
        raise invalid(f"{quoted(text)} is no dilution.", "Write one part in ten as 10 or as 1:10.")
    return float(found[1])
