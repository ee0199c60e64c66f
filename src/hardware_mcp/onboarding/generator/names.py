"""Names, units and single lines, made from a source's text."""

import re
import unicodedata
from collections.abc import Collection

from hardware_mcp.catalog.declarations import OPTIONS
from hardware_mcp.model.text import with_exponents

MAX_QUOTE = 600
_RESERVED = {*OPTIONS, "args", "none", "self", "ctx", "in", "true", "false", "null"}
_UNITS = {
    "°C": "degC",
    "°F": "degF",
    "摄氏度": "degC",
    "r/min": "rpm",
    "RPM": "rpm",
    "U/min": "rpm",
    "秒": "s",
    "分钟": "min",
}
_SUFFIXES = {"c": "degC", "ul": "uL", "ml": "mL", "hz": "Hz", "percent": "%"} | {
    each: each for each in ("rpm", "mm", "um", "nm", "s", "ms", "mg", "bar", "mbar")
}


def one_line(text: object, most: int = MAX_QUOTE) -> str:
    """Text from a source as it may stand in a file or on a terminal."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text or "")[: 20 * most]).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def snake(text: str) -> str:
    """`SetLEDPower` gives `set_led_power`. Text with no Latin letters gives nothing."""
    text = unicodedata.normalize("NFKD", text[:200].replace("ß", "ss"))
    text = "".join(each for each in text if not unicodedata.combining(each))
    words = re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*|[0-9]+", text)
    return "_".join(words).lower().lstrip("0123456789_")[:58].rstrip("_")


def free_name(taken: Collection[str], *texts: str) -> str:
    names = [f"{name}_" if name in _RESERVED else name for name in map(snake, texts) if name] or ["unnamed"]
    numbered = (f"{names[-1]}_{number}" for number in range(2, len(taken) + 3))
    return next(name for group in (names, numbered) for name in group if name not in taken)


def unit_of(text: str | None) -> str | None:
    unit = (
        unicodedata.normalize("NFKC", with_exponents(one_line(text, 30))).replace("μ", "u").replace("º", "°")
    )
    return None if unit.strip("-–—/") in ("", "无", "N/A", "n/a", "none") else _UNITS.get(unit, unit)


def unit_in_name(name: str) -> str | None:
    """`volume_ul` is in microlitres. A rate such as `flow_ul_s` is not in seconds, and gets no unit."""
    *before, last = snake(name).split("_")
    return _SUFFIXES.get(last) if before and before[-1] not in (*_SUFFIXES, "per") else None
