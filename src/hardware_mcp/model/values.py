"""Turns what a caller sent into the value that would reach the wire, or refuses it."""

import math
import re
import sys
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

from hardware_mcp.model import units
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import invalid, quoted, suggest
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.text import NARROW

MAX_INTEGER = 2**53
"""Beyond this, JSON readers and limits no longer tell neighbouring integers apart."""
MAX_NUMBER_TEXT = 100
_MAX_NUMBER = int(sys.float_info.max) // 4
_QUANTITY = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?)(.*)", re.DOTALL)
_MAGNIFICATION = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?[x×倍]")
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_TRUTH = dict.fromkeys(("true", "on", "yes", "1", "是"), True) | dict.fromkeys(
    ("false", "off", "no", "0", "否"), False
)


def convert(name: str, spec: ValueSpec, raw: object, allowed: Iterable[Scalar] | None = None) -> Scalar:
    """The value of the declared kind and unit that `raw` clearly means. Nothing is clipped or guessed.

    Another spelling of a text that the `enum` lists, or that a hard limit has `allowed`, is that text.
    """
    try:
        if spec.type == "string":
            raw = _as_listed(raw, {each for each in spec.enum or allowed or () if isinstance(each, str)})
        if spec.type == "boolean":
            return _listed(spec, _boolean(raw))
        return _listed(spec, _number(spec, raw) if spec.numeric else _string(spec, raw))
    except ValueError as cause:
        message = f"{name} cannot be {_shown(raw)}: {cause}."
        raise invalid(message, _hint(spec, raw)) from None


def _boolean(raw: object) -> bool:
    value = _TRUTH.get(raw.translate(NARROW).strip().lower()) if isinstance(raw, str) else raw
    if not isinstance(value, bool):
        raise ValueError("it is neither true nor false")
    return value


def _string(spec: ValueSpec, raw: object) -> str:
    if not isinstance(raw, str):
        raise ValueError("it is not text")
    if len(raw) > spec.max_length:
        raise ValueError(f"it has {len(raw)} characters, and at most {spec.max_length} are allowed")
    if unsafe := _UNSAFE.search(raw):
        raise ValueError(f"it holds a line break or control character (U+{ord(unsafe[0]):04X})")
    return raw


def _number(spec: ValueSpec, raw: object) -> int | float:
    """It is worked out exactly, as `above / below`."""
    if isinstance(raw, str):
        above, below = _parse(raw, spec.unit).as_integer_ratio()
    elif isinstance(raw, bool) or not isinstance(raw, int | float):
        raise ValueError("it is not a number")
    elif isinstance(raw, int):
        above, below = raw, 1
    elif math.isfinite(raw):
        above, below = _as_written(raw)
    else:
        raise ValueError("it is not finite")
    if spec.resolution is not None:
        step, per = _as_written(spec.resolution)
        steps = (2 * abs(above) * per + step * below) // (2 * step * below)
        above, below = step * (steps if above > 0 else -steps), per
    if abs(above) > below * (MAX_INTEGER if spec.type == "integer" or isinstance(raw, int) else _MAX_NUMBER):
        raise ValueError("it is too large")
    if spec.type == "number":
        # Adding zero turns -0.0, which an instrument would be sent as "-0", into 0.0.
        return above / below + 0.0
    if above % below:
        raise ValueError("it is not a whole number" + (f" of {spec.unit}" if spec.unit else ""))
    return above // below


def _as_written(number: float) -> tuple[int, int]:
    return Decimal(str(number)).as_integer_ratio()


def _parse(text: str, declared: str | None) -> Fraction:
    if len(text) > MAX_NUMBER_TEXT:
        raise ValueError(f"a number with its unit has at most {MAX_NUMBER_TEXT} characters")
    match = _QUANTITY.fullmatch(text.translate(NARROW).strip())
    if match is None:
        raise ValueError("it does not start with a finite number in digits")
    number, rest = Fraction(match[1]), match[2]
    if re.match(r",\s*\d", rest):
        raise ValueError("a comma is ambiguous; use a point for decimals and do not group digits")
    if re.match(r"[\s_'’.]+\d", rest):
        raise ValueError("separated digits are ambiguous; write one number and do not group its digits")
    if not rest:
        return number
    if not declared:
        raise ValueError(f"it takes a plain number, without {quoted(rest.strip())}")
    return units.convert(number, rest.strip(), declared)


def _listed(spec: ValueSpec, value: Scalar) -> Scalar:
    if spec.enum is None or value in spec.enum:
        return value
    raise ValueError("it is not one of " + ", ".join(map(str, spec.enum)))


def _as_listed(raw: object, listed: set[str]) -> object:
    if not listed:
        return raw
    if isinstance(raw, int | float) and not isinstance(raw, bool) and abs(raw) <= MAX_INTEGER:
        raw = str(raw) if str(raw) in listed else str(raw).removesuffix(".0")
    if not isinstance(raw, str) or raw in listed or _UNSAFE.search(raw):
        return raw
    given = _folded(raw)
    alike = {each for each in listed if _folded(each) == given}
    if not alike and _MAGNIFICATION.fullmatch(given + "x"):
        alike = {each for each in listed if _folded(each) == given + "x"}
    if len(alike) > 1:
        raise ValueError(f"only letter case or spelling tells {' from '.join(sorted(alike))}")
    return alike.pop() if alike else raw


def _folded(text: str) -> str:
    text = text.translate(NARROW).strip().casefold()
    return f"{match[1]}x" if (match := _MAGNIFICATION.fullmatch(text)) else text


def _shown(raw: object) -> str:
    if isinstance(raw, int) and raw.bit_length() > 256:
        return "an integer of over 75 digits"
    if raw is None or isinstance(raw, bool):
        return "null" if raw is None else str(raw).lower()
    return quoted(raw) if isinstance(raw, int | float | str) else f"a {type(raw).__name__}"


def _hint(spec: ValueSpec, raw: object) -> str:
    if spec.enum is not None:
        return suggest(raw if isinstance(raw, str) else "", map(str, spec.enum))
    if spec.type == "boolean":
        return "Give true or false."
    if spec.type == "file":
        return "Give an artifact's id, or a path in an allowed folder."
    if spec.type == "string":
        return f"Give one line of text, of at most {spec.max_length} characters."
    kind = "a whole number" if spec.type == "integer" else "a number"
    return f'Give {kind} in {spec.unit}, or text such as "12 {spec.unit}".' if spec.unit else f"Give {kind}."
