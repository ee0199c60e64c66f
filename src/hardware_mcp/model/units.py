"""Units: a strict front to pint.

Pint never sees what a caller wrote. A spelling is looked up here, among the units of the declared kind, and
pint does the arithmetic in exact fractions on a registry that holds only these units.
"""

import re
import unicodedata
from collections import defaultdict
from fractions import Fraction
from functools import cache
from itertools import product
from typing import Any

from hardware_mcp.model.errors import quoted

_PREFIXES = {
    "p": ("1e-12", "pico", "皮"),
    "n": ("1e-9", "nano", "纳"),
    "u": ("1e-6", "micro", "微"),
    "m": ("1e-3", "milli", "毫"),
    "c": ("1e-2", "centi", "厘"),
    "h": ("1e2", "hecto", "百"),
    "k": ("1e3", "kilo", "千"),
    "M": ("1e6", "mega", "兆"),
    "G": ("1e9", "giga", "吉"),
}
# Name: its definition, the prefixes that it takes, its symbols, its words.
_UNITS = {
    "meter": ("[length]", "pnumck", "m", "meter metre 米"),
    "micron": ("1e-6 * meter", "", "", "micron"),
    "angstrom": ("1e-10 * meter", "", "Å", "angstrom 埃"),
    "inch": ("0.0254 * meter", "", "in", "inch inches 英寸"),
    "liter": ("1e-3 * meter ** 3", "pnumc", "L l", "liter litre 升"),
    "cc": ("1e-6 * meter ** 3", "", "cc", ""),
    "gram": ("[mass]", "pnumk", "g", "gram 克"),
    "second": ("[time]", "pnum", "s", "sec second 秒 秒钟"),
    "minute": ("60 * second", "", "min", "min minute 分 分钟"),
    "hour": ("60 * minute", "", "h", "hr hour 小时"),
    "day": ("24 * hour", "", "d", "day 天"),
    "hertz": ("1 / second", "mkMG", "Hz", "hertz 赫 赫兹"),
    "kelvin": ("[temperature]", "m", "K", "kelvin 开尔文"),
    "degC": ("kelvin; offset: 273.15", "", "degC °C", "celsius degreeC degreesC °celsius degreecelsius "
             "degreescelsius 摄氏度 度"),
    "degF": ("5 / 9 * kelvin; offset: 233.15 + 200 / 9", "", "degF °F", "fahrenheit degreeF degreesF "
             "°fahrenheit degreefahrenheit degreesfahrenheit 华氏度"),
    "mole": ("[substance]", "pnum", "mol", "mole 摩尔"),
    "molar": ("mole / liter", "pnum", "M", "molar"),
    "newton": ("1e3 * gram * meter / second ** 2", "umk", "N", "newton 牛 牛顿"),
    "pascal": ("newton / meter ** 2", "mhkM", "Pa", "pascal 帕 帕斯卡"),
    "bar": ("1e5 * pascal", "m", "bar", "bar 巴"),
    "atm": ("101325 * pascal", "", "atm", ""),
    "torr": ("atm / 760", "m", "Torr", "torr 托"),
    "psi": ("4.4482216152605 * newton / inch ** 2", "", "psi", ""),
    "joule": ("newton * meter", "pnumkM", "J", "joule 焦 焦耳"),
    "watt": ("joule / second", "pnumkM", "W", "watt 瓦"),
    "ampere": ("[current]", "pnumk", "A", "amp ampere 安 安培"),
    "volt": ("watt / ampere", "numkM", "V", "volt 伏 伏特"),
    "ohm": ("volt / ampere", "mkMG", "Ω ohm Ohm", "ohm 欧 欧姆"),
    "siemens": ("1 / ohm", "num", "S", "siemens"),
    # Angles, turns and centrifugal force are kinds of their own, so that 60 rpm is never 6.28 Hz.
    "degree": ("[angle]", "m", "deg °", "degree 度"),
    "radian": ("57.29577951308232 * degree", "um", "rad", "radian 弧度"),
    "turn": ("[turns]", "", "r rev", "revolution 转"),
    "rpm": ("turn / minute", "", "rpm", "转 转每分 转每分钟"),
    "rps": ("turn / second", "", "rps", ""),
    "rcf": ("[rcf]", "", "xg ×g *g g rcf", ""),
    "percent": ("[share]", "", "%", "percent"),
    "ppm": ("1e-4 * percent", "", "ppm", ""),
}  # fmt: skip
_SCALES = ("degC", "degF")
_LOOK_ALIKES = str.maketrans({"º": "°", "˚": "°"})
_POWER = re.compile(r"(.*?)(?:\^|\*\*)?([23]?)", re.DOTALL)
_BARE = {"C": "degC", "F": "degF", "c": "degC", "f": "degF"}


def convert(number: Fraction, given: str, declared: str) -> Fraction:
    """`number` of the unit `given`, in the unit `declared`. Raises ValueError with the cause."""
    source, target = _tidy(given), _tidy(declared)
    if source == target:
        return number
    difference = target.startswith("delta_")
    targets = _meanings(target.removeprefix("delta_"), difference)
    # A short declared symbol counts as spelt: Nm is not nm, and H is not an hour.
    if not targets or (len(target) < 3 and target not in _spellings()[0]):
        raise ValueError(f"only {declared} is understood here, not {quoted(given)}")
    wanted = targets[0]
    if wanted in _SCALES and source in _BARE:
        raise ValueError(f"{source} alone is ambiguous; write {_BARE[source]} or °{source.upper()}")
    if source == "度" and wanted in ("degF", "kelvin"):
        raise ValueError("度 alone is ambiguous; write 摄氏度 or 华氏度")
    known = _meanings(source.removeprefix("delta_") if difference else source, difference)
    if not known:
        raise ValueError(f"{quoted(given)} is not a known unit")
    if known == [wanted]:
        return number
    registry = _registry()
    kind = registry.get_dimensionality(wanted)
    fitting = [each for each in known if registry.get_dimensionality(each) == kind]
    # A temperature on a scale is no quotient of temperature differences.
    fitting = [each for each in fitting if not ({each, wanted} & {*_SCALES} and "/" in each + wanted)]
    if not fitting:
        raise ValueError(f"{quoted(given)} does not measure the same thing as {declared}")
    if len(fitting) > 1:
        raise ValueError(f"{quoted(given)} is ambiguous; letter case tells milli (m) from mega (M)")
    return Fraction(registry.Quantity(number, fitting[0]).to(wanted).magnitude)


def celsius(number: float, unit: str) -> float | None:
    """None unless the unit is a scale of temperature."""
    names = _named("degC" if unit == "C" else _tidy(unit))
    if "degC" in names:
        return number
    if "degF" in names:
        return (number - 32) * 5 / 9
    return number - 273.15 if "kelvin" in names else None


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.translate(_LOOK_ALIKES)).replace("μ", "u")
    text = re.sub(r"\sper\s|每", "/", text).strip()
    # A space between letters may mean a product: `m s` must not become `ms`.
    return re.sub(r"\s*([/°×*])\s*|^(x|deg|degrees?)\s+", lambda match: match[1] or match[2], text)


def _meanings(text: str, difference: bool) -> list[str]:
    """Each pint expression that a spelling may stand for."""
    parts = text.split("/")
    if len(parts) > 3:
        return []
    choices = []
    for part in parts:
        match = _POWER.fullmatch(part)
        assert match is not None
        names = _named(match[1])
        if difference or len(parts) > 1 or match[2]:
            names = [f"delta_{name}" if name in _SCALES else name for name in names]
        if len(parts) > 1:
            names = [name for name in names if name != "rpm"] or names
        choices.append([f"{name} ** {match[2]}" if match[2] else name for name in names])
    return [" / ".join(each) for each in product(*choices)]


def _named(spelling: str) -> list[str]:
    exact, folded = _spellings()
    return exact.get(spelling) or folded.get(spelling.lower(), [])


@cache
def _spellings() -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    exact: dict[str, list[str]] = defaultdict(list)
    folded: dict[str, list[str]] = defaultdict(list)
    for unit, (_, prefixes, symbols, words) in _UNITS.items():
        for prefix in ("", *prefixes):
            _, english, chinese = _PREFIXES.get(prefix, ("", "", ""))
            spellings = [prefix + symbol for symbol in symbols.split()]
            for word in words.split():
                spellings += [english + word, english + word + "s"] if word.isascii() else [chinese + word]
            if unit == "second":
                spellings.append(prefix + "sec")
            for spelling in spellings:
                for names in (exact[spelling], folded[spelling.lower()]):
                    if english + unit not in names:
                        names.append(english + unit)
    return dict(exact), dict(folded)


@cache
def _registry() -> Any:
    import pint

    lines = [f"{english}- = {factor}" for factor, english, _ in _PREFIXES.values()]
    lines += [f"{name} = {definition}" for name, (definition, *_) in _UNITS.items()]
    registry: Any = pint.UnitRegistry(None, non_int_type=Fraction)
    registry.load_definitions(lines)
    return registry
