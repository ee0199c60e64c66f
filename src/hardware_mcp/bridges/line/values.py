"""Values to wire text and back."""

import math
import re
from decimal import Decimal

from hardware_mcp.bridges.line.options import ValueMap
from hardware_mcp.driver import Args, Refused, Value
from hardware_mcp.driver.pattern import Pattern, number, split_template
from hardware_mcp.model.errors import quoted

FORMAT = re.compile(r"(\+?0?\d{0,2}(?:[dxX]|(?:\.\d{1,2})?[feEg]))?")
PYTHON_TYPES = {"number": (int, float), "integer": (int,), "boolean": (bool,), "string": (str,)}
"""What a value of each declared type can be."""
_TRUTHS = {"0": False, "1": True, "false": False, "true": True, "off": False, "on": True}


class Template:
    """A command such as `SP {value:.1f}`. It writes exactly the value that it was given, or refuses."""

    def __init__(self, text: str) -> None:
        self._fixed, self.fields = split_template(text)
        for name, spec in self.fields:
            if not name:
                raise ValueError("Each field of a command needs a name, as in {value}.")
            if not FORMAT.fullmatch(spec):
                raise ValueError(f"{quoted(spec)} is not a format such as d, 04d, .1f, +07.2f, .3e or 02X.")

    def fill(self, args: Args, maps: dict[str, ValueMap], reserved: str = "") -> str:
        command = self._fixed[0]
        for (name, spec), fixed in zip(self.fields, self._fixed[1:], strict=True):
            value = args[name]
            text = wire_text(value, spec, maps.get(name))
            if text is None:
                problem = "cannot be written to this instrument unaltered"
            elif isinstance(value, str) and not maps.get(name) and set(text) & set(reserved):
                problem = f"must hold none of the characters {reserved}"
            else:
                command += text + fixed
                continue
            raise Refused(
                "invalid_argument", f"{name} = {quoted(value)} {problem}.", hint="Give another value."
            )
        return command


def wire_text(value: bool | int | float | str, spec: str, mapping: ValueMap | None = None) -> str | None:
    """None if the text would mean another value."""
    if mapping:
        same = (wire for wire, meant in mapping.items() if meant == value)
        return next(map(str, same), None)
    if isinstance(value, str):
        return None if spec else value
    if not abs(value) < 1e300:  # Also NaN, and whole numbers that no float can hold.
        return None
    kind = spec[-1:].lower()
    value += 0  # True becomes 1, and -0.0 becomes 0.0.
    if kind in ("d", "x"):
        text = format(round(value), spec)
    else:
        text = format(value, spec) if spec else format(Decimal(str(value)), "f")
    meant = number(text, kind if kind in ("d", "x") else "f")
    if isinstance(value, int):
        return text if (meant if kind in ("d", "x") else Decimal(text)) == value else None
    # Binary arithmetic leaves a residue in the last digits: 3 × 0.1 is still 0.3.
    return text if meant is not None and math.isclose(meant, value, rel_tol=1e-15) else None


def parse_value(expect: Pattern, line: str, type_: str, mapping: ValueMap) -> Value:
    """The reading in a reply, if it has one."""
    texts = expect.match(line)
    return None if texts is None else reading(texts["value"], expect.kinds["value"], type_, mapping)


def parse_fields(expect: Pattern, line: str, maps: dict[str, ValueMap]) -> dict[str, Value] | None:
    """The result in a reply. None if it has another shape, or a field of it means nothing."""
    texts = expect.match(line)
    if texts is None:
        return None
    values = {name: reading(text, expect.kinds[name], None, maps.get(name)) for name, text in texts.items()}
    return None if None in values.values() else values


def reading(text: str, kind: str, type_: str | None, mapping: ValueMap | None = None) -> Value:
    """What a field of a reply means, by its format and the declared type. None if it means nothing."""
    for wire, meant in (mapping or {}).items():
        if str(wire) == text:
            return meant
    if "\ufffd" in text or (mapping and type_ not in ("number", "integer") and any(mapping.values())):
        return None
    if type_ == "string" or (type_ is None and not kind):
        return text
    if type_ == "boolean" and not kind:
        return _TRUTHS.get(text.lower())
    value = number(text, kind or ("d" if text.lstrip("+-").isdigit() else "f"))
    if value is None or type_ is None:
        return value
    if type_ == "boolean":
        return bool(value) if value in (0, 1) else None
    if type_ == "integer":
        return int(value) if value == int(value) else None
    return float(value)
