"""Concentrations and dilutions as people write them, and which units can be added to each other."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.record import Record
from hardware_mcp.model.text import with_exponents

UNITS_HINT = "Write it like 10 uM, 2 mg/mL, 1e6 cells/mL, 5 U/mL, 70% or 10x."
_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "d": 0.1, "": 1.0, "k": 1e3}
_COUNTED = {
    "cells": "cells cell 细胞 个细胞 个",
    "copies": "copies copy 拷贝",
    "u": "units unit",
} | {kind: kind for kind in ("cfu", "pfu", "ifu", "tu", "vg", "gc", "vp")}
_PER_VOLUME = re.compile(r"(?:([fpnumk]?)(mol|g|u|iu)|(\w+?))(?:/|_|per)([numd]?)l")
_MOLAR = re.compile(r"([fpnum]?)m")
_RATIO = re.compile(r"%(?:\(?([vw]/[vw])\)?)?|x|pp[mb]|od\d{0,3}")
_WRITTEN = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?) ?(.*)", re.IGNORECASE)
_DILUTION = re.compile(r"(?:1 ?(?::|/|in) ?|[x×] ?)?(\d[\d., ]*?)(e\+?\d{1,2})? ?(?:x|×|倍|-?fold)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([., ])\d{3}(\1\d{3})*")
_TIME_OR_DATE = re.compile(r"\d\d:\d\d|\d+([-/:.])\d+\1\d+.*|\d+[-. ]+[a-z]{3}|[a-z]{3}-\d+|\d+月\d+日")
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
    """None for what is no unit of concentration. Letter case counts only in `MU` and `MIU`: mega."""
    written = "".join(unicodedata.normalize("NFKC", unit).split())
    text = written.casefold().replace("μ", "u").replace("×", "x").replace("倍", "x")
    if found := _MOLAR.fullmatch(text):
        return Scale("mol", _PREFIXES[found[1]])
    if found := _RATIO.fullmatch(text):
        return Scale(found[1] or text, 1.0)
    if found := _PER_VOLUME.fullmatch(text):
        if written[0] == "M" and found[2] in ("u", "iu"):
            # Who writes `ML` writes capitals only, so it may be milli too, and converts to nothing.
            return Scale(text, 1.0) if written.endswith("ML") else Scale(found[2], 1e6 / _PREFIXES[found[4]])
        counted = (kind for kind, words in _COUNTED.items() if found[3] in words.split())
        if kind := found[2] or next(counted, None):
            return Scale(kind, _PREFIXES[found[1] or ""] / _PREFIXES[found[4]])
    return None


def parse(text: str) -> tuple[float, str]:
    """The value and the unit of `10 uM`, `2x10^5 cells/mL` or `10x`."""
    found = _WRITTEN.fullmatch(with_exponents(text))
    if found is None or found[2].startswith(("^", ",", ".")):
        raise invalid(f"{quoted(text)} is no concentration.", UNITS_HINT)
    value, unit = float(found[1]), found[2]
    if not unit:
        raise invalid(f"The concentration {quoted(text)} has no unit.", UNITS_HINT)
    if scale_of(unit) is None:
        raise invalid(f"{quoted(unit)} is no unit of concentration.", UNITS_HINT)
    if not math.isfinite(value) or value > _LARGEST:
        raise invalid(f"The concentration {quoted(text)} is too large.", "Correct it.")
    return value, unit


def parse_dilution(text: str) -> float:
    """10 for `10`, `10x`, `1:10` and `1/10`, and 1000 for `1:1,000`, `1:1.000` and `1:10³`."""
    plain = with_exponents(text[:128]).casefold()
    if _is_mangled(plain):
        message = f"{quoted(text)} is no dilution, but what a spreadsheet makes of one: a time or a date."
        raise invalid(message, "Write the factor alone, such as 10, or format the column as text first.")
    found = _DILUTION.fullmatch("1" if plain in ("neat", "undiluted", "原液") else plain)
    digits, exponent = found.groups("") if found else ("", "")
    if not exponent and (groups := _THOUSANDS.fullmatch(digits)):
        # Nobody means two and a half by 1:2.500, but a program may by 2.500, and a person by 1:3.162.
        if not (groups[2] or groups[1] == " " or (digits != plain and digits.endswith("00"))):
            message = f"In the dilution {quoted(text)}, the mark may group thousands or start the decimals."
            raise invalid(message, "Write thousands without a mark, and decimals with two or four digits.")
        digits = digits.replace(groups[1], "")
    factor = float(digits.replace(",", ".") + exponent) if re.fullmatch(r"\d+[.,]?\d*", digits) else 0
    if not 1 <= factor <= _LARGEST:
        raise invalid(f"{quoted(text)} is no dilution.", "Write one part in ten as 10 or as 1:10.")
    return factor


def _is_mangled(text: str) -> bool:
    """To a spreadsheet, 1:10 is a time, 1/10 a date, and 1:2000 an hour and 2,000 minutes: 1.4305… days."""
    if re.fullmatch(r"\d[.,]\d{5,}", text):
        return (
            abs(math.remainder(float(text.replace(",", ".")) * 24 * 60 - 60, 100)) < 0.01 and text[-1] != "0"
        )
    return bool(_TIME_OR_DATE.fullmatch(text)) and not _THOUSANDS.fullmatch(text)
