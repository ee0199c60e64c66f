"""Whether a manual really says what a model claims. Everything is judged on the manual's own text."""

import re
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from hardware_mcp.driver.pattern import split_template
from hardware_mcp.model import units
from hardware_mcp.model.errors import quoted
from hardware_mcp.onboarding.generator.draft import Origin
from hardware_mcp.onboarding.generator.names import MAX_QUOTE, unit_of

# One character for one, so that places stay. Not NFKC, which would read 10² as 102.
_ALIKE = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) != "，"}
_ALIKE |= str.maketrans("−–—‑“”‘’μ", "----\"\"''µ")
_SKIPPED = re.compile(r"[\s|`]")
_NUMBER = re.compile(r"\d++(?:[.,]\d++|[ \xa0\u202f'](?=\d{3}(?!\d))\d{3})*+(?:[eE][-+]?\d{1,2}(?!\d))?")
_UNIT = re.compile(r" ?(°? ?[A-Za-zµΩ%℃℉°]+(?:/[A-Za-z]+)?|[\u4e00-\u9fff]{1,3})")
_KINDS = ("m", "L", "g", "s", "Hz", "degC", "Pa", "V", "A", "W", "rpm", "%", "L/s", "m/s")
_PLACEHOLDER = r"[^\s_?A-MO-WYZ]"
_MARGIN = 100


class Unfounded(Exception):
    """Why a claim is not taken."""


@dataclass(frozen=True)
class Passage:
    page: int
    text: str
    """The quotation, and what stands around it on its page."""
    start: int
    end: int

    @property
    def origin(self) -> Origin:
        """Whole lines, so that a quotation cannot leave a "never" out."""
        start = self.text.rfind("\n", 0, self.start) + 1
        end = (self.text + "\n").find("\n", self.end - 1)
        return Origin(where=f"page {self.page}", quote=self.text[start:end])

    def require_command(self, template: str) -> None:
        """Its fixed text stands in the quotation, letter for letter, and is no piece of a longer word."""
        fixed, _ = split_template(template.translate(_ALIKE))
        words = [r"\s+".join(map(re.escape, re.split(r"\s+", text))) for text in fixed]
        words[-1] += r"(?![A-Za-z0-9_?]|:[A-Z])" if fixed[-1] else ""
        pattern = r"(?<![A-Za-z0-9_*#$@])(?<![A-Z0-9]:)" + words[0]
        for before, word in zip(fixed, words[1:], strict=False):
            # An atomic group, so that no manual can make the search slow.
            pattern += (_PLACEHOLDER if before[-1:].isalnum() else r"\S") + rf"(?>\S{{0,40}}?{word})"
        text = self.text.translate(_ALIKE)
        found = re.compile(pattern).search(text, self.start)
        if not found or found.end() > self.end:
            raise Unfounded(f"its quotation does not have {quoted(template)}")

    def require_number(self, number: float, unit: str | None) -> None:
        """It stands in the quotation whole and with its sign, and no other unit follows it."""
        text = self.text.translate(_ALIKE)
        found = [
            match
            for match in _NUMBER.finditer(text)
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
        self._places: dict[int, array[int]] = {}

    def find(self, quote: str, page: int) -> Passage:
        """Blanks and line breaks do not count. The page that was named is searched first."""
        wanted = _bare(quote)
        if not 2 <= len(wanted) <= MAX_QUOTE - 200:
            raise Unfounded(f"a quotation has 2 to {MAX_QUOTE - 200} characters")
        index = page - 1
        if not (0 <= index < len(self._bare) and wanted in self._bare[index]):
            if not (others := [other for other, bare in enumerate(self._bare) if wanted in bare]):
                raise Unfounded("its quotation is not in the manual")
            index = min(others, key=lambda each: abs(each + 1 - page))
        at = self._bare[index].find(wanted)
        return self._passage(index, at, at + len(wanted) - 1)

    def _passage(self, index: int, first: int, last: int) -> Passage:
        text = self.pages[index]
        if index not in self._places:
            kept = re.finditer(r"[^\s|`]", text.translate(_ALIKE))
            self._places[index] = array("L", (each.start() for each in kept))
        start, end = self._places[index][first], self._places[index][last] + 1
        offset = max(0, start - _MARGIN)
        return Passage(index + 1, text[offset : end + _MARGIN], start - offset, end - offset)


def _bare(text: str) -> str:
    return _SKIPPED.sub("", text.translate(_ALIKE)).replace("，", ",")


def _meanings(text: str, match: re.Match[str]) -> set[Fraction]:
    """1,500 may mean either of two numbers. The review shows which was taken."""
    before, digits = text[max(0, match.start() - 12) : match.start()], match[0]
    if re.search(r"[A-Za-z_^]$|(?<![.\w])\.$", before) or text.startswith(tuple("²³⁴⁵⁶^"), match.end()):
        return set()
    spellings = set()
    for point, group in (".,", ",."):
        if re.fullmatch(
            rf"(\d+|[1-9]\d{{0,2}}([{group} \xa0\u202f']\d{{3}})+)(\{point}\d+)?([eE].*)?", digits
        ):
            spellings.add(re.sub(f"[{group} \xa0\u202f']", "", digits).replace(",", "."))
    # In 10-50 and 10 °C-50 °C the dash joins a range.
    lower = re.search(r"\d(?: ?([^\s\d-]+))?-$", before)
    joins = lower and (lower[1] is None or is_unit(lower[1]))
    signs = (1, -1) if before.endswith("±") else (-1,) if before.endswith("-") and not joins else (1,)
    return {sign * Fraction(each) for each in spellings if len(each) < 30 for sign in signs}


def _other_unit(after: str, unit: str | None) -> bool:
    if (match := _UNIT.match(after)) is None:
        return False
    words = [match[1]] if match[1].isascii() else [match[1][:size] for size in range(len(match[1]), 0, -1)]
    written = next((word for word in words if is_unit(word)), None)
    return written is not None and not same_unit(written, unit)


@cache
def is_unit(word: str) -> bool:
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
