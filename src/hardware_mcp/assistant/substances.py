"""Finds the substances that a text names, in English or Chinese."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from hardware_mcp.model.text import folded
from hardware_mcp.safety.chemistry import known_names, plain_name

_NOT_A_SUBSTANCE = re.compile(r"water bath|水[浴平分]")
_NEGATION = re.compile(
    r"(\b(not|no|without|except|instead of)( in| use| with)? |不要?使?用|不要|除了|而不是)$"
)


@dataclass(frozen=True)
class Named:
    text: str
    name: str
    excluded: bool
    """As in `not acetone`."""


def _whole(names: Iterable[str]) -> re.Pattern[str]:
    """The longest comes first, so that ethyl acetate is not found in methyl acetate, nor 苯 in 甲苯."""
    ordered = sorted({folded(each) for each in names} - {""}, key=lambda each: (-len(each), each))
    parts = (
        "(?<![a-z0-9])" * each[0].isascii() + re.escape(each) + "(?![a-z0-9])" * each[-1].isascii()
        for each in ordered
    )
    return re.compile("|".join(parts) or "(?!)", re.IGNORECASE)


def stands_in(name: str, text: str) -> bool:
    return _whole([name]).search(folded(text)) is not None


def substances(text: str, also: Iterable[str] = ()) -> list[Named]:
    text = _NOT_A_SUBSTANCE.sub(" ", folded(text))
    return [
        Named(
            each[0],
            plain_name(each[0]),
            bool(_NEGATION.search(text[max(each.start() - 20, 0) : each.start()])),
        )
        for each in _whole([*known_names(), *also]).finditer(text)
    ]


def without_names(text: str, also: Iterable[str] = ()) -> str:
    """The digits of 1,4-dioxane and the numeral of 四氢呋喃 are no quantities."""
    names = (each for each in (*known_names(), *also) if re.search(r"[^\W\d]", each))
    return _whole(names).sub("…", unicodedata.normalize("NFKC", text))
