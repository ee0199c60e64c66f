"""Whether a manual really says what a model claims. Everything is judged on the manual's own text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from hardware_mcp.driver.pattern import split_template
from hardware_mcp.model import units
from hardware_mcp.model.errors import quoted
from hardware_mcp.onboarding.generating.draft import MAX_QUOTE, Origin, unit_of

# One character for one, so that places stay. Not NFKC, which would read 10² as 102.
_ALIKE = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) != "，"}
_ALIKE |= str.maketrans("−–—‑“”‘’μ", "----\"\"''µ")
_SKIPPED = re.compile(r"[\s|`]")
_NUMBER = re.compile(r"\d++(?:[.,]\d++|[ \xa0\u202f'](?=\d{3}(?!\d))\d{3})*+(?:[eE][-+]?\d{1,2}(?!\d))?")
_UNIT = re.compile(r" ?(°? ?[A-Za-zµΩ%℃℉°]+(?:/[A-Za-z]+)?|[\u4e00-\u9fff]{1,3})")
_KINDS = ("m", "L", "g", "s", "Hz", "degC", "Pa", "V", "A", "W", "rpm", "%", "L/s", "m/s")
_PLACEHOLDER = r"[^\s_?A-MO-WYZ]"
_MARGIN = 40


class Unfounded(Exception):
    """Why a claim is not taken."""


@dataclass(frozen=True)
class Passage:
    page: int
    text: str
    """The whole page."""
    start: int
    end: int

    @property
    def origin(self) -> Origin:
        """Whole lines, so that a quotation cannot leave a "never" out."""
        start = max(self.text.rfind("\n", 0, self.start) + 1, self.start - 100)
        end = min((self.text + "\n").find("\n", self.end - 1), self.end + 100)
        return Origin(where=f"page {self.page}", quote=self.text[start:end])

    def require_command(self, template: str) -> None:
        """Its fixed text stands in the quotation, letter for letter, and is no piece of a longer word."""
        fixed, fields = split_template(template.translate(_ALIKE))
        pattern = r"(?<![A-Za-z0-9_*#$@])(?<![A-Z0-9]:)"
        for index, text in enumerate(fixed):
            pattern += r"\s+".join(map(re.escape, re.split(r"\s+", text)))
            if index < len(fields):
                pattern += (_PLACEHOLDER if text[-1:].isalnum() else r"\S") + r"\S{0,40}?"
        pattern += r"(?![A-Za-z0-9_?]|:[A-Z])" if fixed[-1] else ""
        text = self.text.translate(_ALIKE)
        found = re.compile(pattern).search(text, self.start, self.end + _MARGIN)
        if not found or found.end() > self.end:
            raise Unfounded(f"its quotation does not have {quoted(template)}")

    def require_number(self, number: float, unit: str | None) -> None:
        """It stands in the quotation whole and with its sign, and no other unit follows it."""
        text = self.text.translate(_ALIKE)
        found = [
            match
            for match in _NUMBER.finditer(text, max(0, self.start - _MARGIN), self.end + _MARGIN)
            if self.start <= match.start() < self.end and Fraction(str(number)) in _meanings(text, match)
        ]
        if not found:
            raise Unfounded(f"its quotation does not have the number {number:g}")
        if all(_other_unit(text[match.end() : match.end() + 20], unit) for match in found):
            raise Unfounded(f"the manual does not give {number:g} in {unit or 'a plain number'}")


class Manual:
    def __init__(self, pages: Sequence[str]) -> None:
        self.pages = pages
        self._bare = [_bare(page) for page in pages]

    def find(self, quote: str, page: int) -> Passage:
        """Blanks and line breaks do not count. The page that was named is searched first."""
        wanted = _bare(quote)
        if not 2 <= len(wanted) <= MAX_QUOTE - 200:
            raise Unfounded(f"a quotation has 2 to {MAX_QUOTE - 200} characters")
        for index in sorted(range(len(self.pages)), key=lambda each: abs(each + 1 - page)):
            if (at := self._bare[index].find(wanted)) >= 0:
                places = [
                    n
                    for n, each in enumerate(self.pages[index])
                    if not _SKIPPED.match(each.translate(_ALIKE))
                ]
                return Passage(index + 1, self.pages[index], places[at], places[at + len(wanted) - 1] + 1)
        raise Unfounded("its quotation is not in the manual")


def _bare(text: str) -> str:
    return _SKIPPED.sub("", text.translate(_ALIKE)).replace("，", ",")


def _meanings(text: str, match: re.Match[str]) -> set[Fraction]:
    """1,500 may mean either of two numbers. The review shows which was taken."""
    before, digits = text[max(0, match.start() - 12) : match.start()], match[0]
    if re.search(r"[A-Za-z_^]$|(?<![.\w])\.$", before) or text[match.end() : match.end() + 1] in tuple(
        "²³⁴⁵⁶^"
    ):
        return set()
    spellings = set()
    for point, group in (".,", ",."):
        if re.fullmatch(
            rf"(\d+|[1-9]\d{{0,2}}([{group} \xa0\u202f']\d{{3}})+)(\{point}\d+)?([eE].*)?", digits
        ):
            spellings.add(re.sub(f"[{group} \xa0\u202f']", "", digits).replace(",", "."))
    # In 10-50 and 10 °C-50 °C the dash joins a range.
    lower = re.search(r"\d(?: ?([^\s\d-]+))?-$", before)
    joins = lower and (lower[1] is None or _is_unit(lower[1]))
    signs = (1, -1) if before.endswith("±") else (-1,) if before.endswith("-") and not joins else (1,)
    return {sign * Fraction(each) for each in spellings if len(each) < 30 for sign in signs}


def _other_unit(after: str, unit: str | None) -> bool:
    if (match := _UNIT.match(after)) is None:
        return False
    words = [match[1]] if match[1].isascii() else [match[1][:size] for size in range(len(match[1]), 0, -1)]
    written = next((word for word in words if _is_unit(word)), None)
    return written is not None and not same_unit(written, unit)


@cache
def _is_unit(word: str) -> bool:
    for kind in () if word in ("in", "a", "d", "r") else _KINDS:
        with suppress(ValueError):
            units.convert(Fraction(1), word, kind)
            return True
    return False


def same_unit(first: str | None, second: str | None) -> bool:
    first, second = unit_of(first), unit_of(second)
    if first and second and first != second:
        with suppress(ValueError):
            return units.convert(Fraction(7), first, second) == 7
    return first == second
