"""Finds the quantities in a sentence: with units, in lists and ranges, in digits or in words."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

from hardware_mcp.model import units

COUNT = "replicates"
"""The unit of `in duplicate` and `三个平行`."""
_MAX_POINTS = 1000
_KINDS = ["degC", "s", "uL", "mg", "rpm", "nm", "%", "M", "W", "V", "A", "bar", "Hz", "J", "N", "rcf", "mol"]
_KINDS += ["mg/mL", "uL/s", "degC/s", "mm/s"]
_SPOKEN = {"c": "degC", "f": "degF", "°": "degC", "deg": "degC", "degree": "degC", "degrees": "degC"}
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
_ONES += "sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_ONES.split())}
_WORDS |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_WORD = "|".join(sorted(_WORDS, key=len, reverse=True))
_HAN = "零〇一二两三四五六七八九"
_NUMBER = re.compile(
    r"(?P<minus>零下|\bminus |(?<![^\s(,:=\u4e00-\u9fff])(?<![\d度] )(?<![度钟时秒升克])[-−])?(?:"
    r"(?<![a-z_\d.])(?<![a-z]{2}-)(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d{1,15})(?:\.\d{1,15})?"
    r"(?:e-?\d{1,2})?|\.\d{1,15})(?!\d|-well|孔|st\b|nd\b|rd\b|th\b)"
    rf"|(?<!第)(?P<han>[{_HAN}十][{_HAN}十百千万]{{0,15}}(?:点[{_HAN}]{{1,9}})?)"
    rf"|\b(?P<words>(?:{_WORD})(?: hundred| thousand)?(?:(?:[ -]|(?<=hundred) and )(?:{_WORD}))*)\b"
    r"|(?P<half>半|\bhalf an?\b)|\b(?P<one>an?)(?= (?:hour|minute|day)\b))"
    r"(?P<and_half>个半| and a half)?",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[ -]?个?((?:degrees? |°\s)?[a-zμ°%×]+(?:/[a-zμ°]+)?|[\u4e00-\u9fff/]{1,5})", re.IGNORECASE
)
_REPEATS = re.compile(r" ?(replicates?|repeats?|times\b|[个次份组]?(平行|重复)|[次份遍])", re.IGNORECASE)
_TIMES = {"duplicate": 2, "twice": 2, "triplicate": 3, "quadruplicate": 4}
_TO = re.compile(r"\s*([-–—~到至]|(up |down )?to|through|[升降]温?[到至])\s*", re.IGNORECASE)
_LISTED = re.compile(r"\s*([,、/和及与或]|,? ?(and|or))\s*", re.IGNORECASE)
_BEFORE_STEP = re.compile(
    r"(?:(?:steps?|increments?|intervals?)(?: of)?|every|每隔?|步长|间隔|梯度)[为是: ]*$"
)
_AFTER_STEP = re.compile(r"[ -]?(steps?|increments?|intervals?|为?(步长|间隔)|一个?点|一档)")


@dataclass(frozen=True)
class Quantity:
    start: int
    end: int
    number: Fraction
    unit: str | None
    up_to: Fraction | None = None
    """The other end of a range."""
    step: Fraction | None = None

    def within(self, unit: str | None) -> list[float]:
        """In that unit: its value, a range's ends, or a sweep's points. Empty if it is of another kind."""
        numbers = [self.number] if self.up_to is None else [self.number, self.up_to]
        if self.step and self.up_to is not None:
            step = self.step if self.up_to > self.number else -self.step
            count = min(math.ceil((self.up_to - self.number) / step), _MAX_POINTS)
            numbers = [*(self.number + index * step for index in range(count)), self.up_to]
        if self.unit is None or unit is None:
            return [float(each) for each in numbers]
        try:
            return [float(units.convert(each, self.unit, unit)) for each in numbers]
        except ValueError:
            return []

    def measures(self, unit: str) -> bool:
        return self.unit is not None and bool(replace(self, step=None).within(unit))


def quantities(text: str) -> list[Quantity]:
    """`text` is in NFKC. A number in words counts only where it has a unit: `one vial` and 一下 do not."""
    found: list[Quantity] = []
    in_words = set()
    for match in _NUMBER.finditer(text):
        if (number := _value(match)) is not None:
            unit, end = _unit(text, match.end())
            if unit is None and text[: match.start()].rstrip(" :").endswith(("replicates", "重复", "平行")):
                unit = COUNT
            found.append(Quantity(match.start(), end, -number if match["minus"] else number, unit))
            in_words |= set() if match["digits"] else {match.start()}
    found = [
        each for each in _with_steps(text, _joined(text, found)) if each.unit or each.start not in in_words
    ]
    for match in re.finditer("|".join(_TIMES), text, re.IGNORECASE):
        found.append(Quantity(*match.span(), Fraction(_TIMES[match[0].lower()]), COUNT))
    return found


def _value(match: re.Match[str]) -> Fraction | None:
    half = Fraction(1, 2) if match["half"] or match["and_half"] else Fraction(0)
    if match["digits"]:
        return Fraction(match["digits"].replace(",", "")) + half
    if match["han"]:
        import cn2an

        try:
            return Fraction(str(cn2an.cn2an(match["han"], "normal"))) + half
        except ValueError:
            return None
    total = 1 if match["one"] else 0
    for word in re.split("[ -]", (match["words"] or "").lower()):
        total = total * {"hundred": 100, "thousand": 1000}.get(word, 1) + _WORDS.get(word, 0)
    return total + half


def _unit(text: str, at: int) -> tuple[str | None, int]:
    if repeats := _REPEATS.match(text, at):
        return COUNT, repeats.end()
    if text.startswith("倍", at):
        return "倍", at + 1
    if match := _UNIT.match(text, at):
        word = match[1]
        # Chinese has no space after a unit, and `degrees for` is no unit.
        han = "\u4e00" <= word[0] <= "\u9fff"
        for spelt in [word[:n] for n in range(len(word), 0, -1)] if han else [word, word.split()[0]]:
            unit = _SPOKEN.get(spelt.lower(), spelt)
            if spelt not in ("in", "a", "am", "as") and _is_unit(unit):
                return unit, match.start(1) + len(spelt)
    return None, at


@lru_cache(maxsize=1024)
def _is_unit(spelt: str) -> bool:
    return any(Quantity(0, 0, Fraction(1), spelt).within(kind) for kind in _KINDS)


def _joined(text: str, found: list[Quantity]) -> list[Quantity]:
    """`25, 30 and 35 °C` share their unit, `25 to 60 °C` is a range, and `1 h 30 min` is one time."""
    joined: list[Quantity] = []
    for each in reversed(found):
        if joined and joined[-1].unit and (unit := each.unit or joined[-1].unit):
            following, gap = joined[-1], text[each.end : joined[-1].start]
            between = gap == " and " and text[: each.start].lower().endswith("between ")
            same_kind = following.up_to is None and following.measures(unit)
            if same_kind and (between or _TO.fullmatch(gap)):
                end = units.convert(following.number, str(following.unit), unit)
                joined[-1] = Quantity(each.start, following.end, each.number, unit, end)
                continue
            if same_kind and each.measures("s") and not gap.strip():
                total = each.number + units.convert(following.number, str(following.unit), unit)
                joined[-1] = Quantity(each.start, following.end, total, unit)
                continue
            if _LISTED.fullmatch(gap) and not _BEFORE_STEP.search(text[: each.start].lower()):
                each = replace(each, unit=unit)
        joined.append(each)
    return joined[::-1]


def _with_steps(text: str, found: list[Quantity]) -> list[Quantity]:
    """`in steps of 5` belongs to the range of temperatures before it."""
    kept: list[Quantity] = []
    for each in found:
        ranges = [n for n, other in enumerate(kept) if other.up_to is not None and other.measures("degC")]
        is_step = _BEFORE_STEP.search(text[: each.start].lower()) or _AFTER_STEP.match(text, each.end)
        if ranges and is_step and each.number > 0 and each.within("degC") and not kept[ranges[-1]].step:
            kept[ranges[-1]] = replace(kept[ranges[-1]], step=each.number, end=each.end)
        else:
            kept.append(each)
    return kept
