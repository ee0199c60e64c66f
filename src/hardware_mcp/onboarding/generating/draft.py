"""What any source says about an instrument, and where it says so."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from hardware_mcp.catalog.declarations import OPTIONS
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.schema import Scalar

MAX_CAPABILITIES = 500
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


class Origin(BaseModel):
    where: Annotated[str, AfterValidator(one_line)]
    quote: Annotated[str, AfterValidator(one_line)]


class Edit(BaseModel):
    """A change to the type's files. It is not made where somebody has changed that value by hand."""

    path: list[str | int]
    """Starts with `protocol`, `capabilities` or `safety`."""
    was: Any = None
    value: Any


class Question(BaseModel):
    text: str
    origin: Origin | None = None
    choices: dict[str, list[Edit]] = {}
    """What each answer changes. With none, the answer is free text."""


@dataclass
class Value:
    """A property's value or a parameter. It has a bound only if the source gives one, at `origin`."""

    type: str
    unit: str | None = None
    description: str = ""
    resolution: float | None = None
    enum: list[Scalar] | None = None
    max_length: int | None = None
    default: Scalar | None = None
    optional: bool = False
    min: float | None = None
    max: float | None = None
    allowed: list[Scalar] | None = None
    origin: Origin | None = None

    @property
    def numeric(self) -> bool:
        return self.type in ("number", "integer")

    def bound(self, end: str, number: float, *, exclusive: bool = False) -> None:
        """Of two bounds on one `end`, min or max, the tighter holds."""
        if exclusive and self.type == "integer" and number == int(number):
            number += 1 if end == "min" else -1
        known = getattr(self, end)
        setattr(self, end, number if known is None else (max if end == "min" else min)(known, number))


@dataclass
class Property:
    value: Value
    origin: Origin
    get: Json
    """This and `set` are entries of the driver's section in protocol.yaml."""
    set: Json | None = None
    set_origin: Origin | None = None


@dataclass
class Action:
    wire: Json
    origin: Origin
    description: str = ""
    parameters: dict[str, Value] = field(default_factory=dict)
    followed: bool = False
    """The driver sees when it has physically finished."""


@dataclass
class Draft:
    driver: str
    source: str
    vendor: str = ""
    transport: Json = field(default_factory=dict)
    options: Json = field(default_factory=dict)
    """The keys of the driver's section, apart from its mapping."""
    properties: dict[str, Property] = field(default_factory=dict)
    actions: dict[str, Action] = field(default_factory=dict)
    halt: Action | None = None
    notes: list[Origin] = field(default_factory=list)
    questions: dict[str, Question] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    """Further files of the type, such as the source under references/."""

    def free_name(self, *texts: str) -> str:
        """A name for one more property or action, from the first of `texts` that gives a free one."""
        taken = self.properties.keys() | self.actions.keys()
        if len(taken) >= MAX_CAPABILITIES:
            message = f"{self.source} has more than {MAX_CAPABILITIES} properties and actions."
            raise Refused("limit_exceeded", message, hint="Choose a part of it with --part, or split it.")
        return free_name(taken, *texts)

    def ask(
        self, key: str, text: str, origin: Origin | None = None, choices: dict[str, list[Edit]] | None = None
    ) -> None:
        question = Question(text=one_line(text, 4000), origin=origin, choices=choices or {})
        if not any(each.text == question.text and each == question for each in self.questions.values()):
            self.questions[free_name(self.questions, key)] = question

    def writable(self) -> Iterator[tuple[str, Value, Origin]]:
        """Each value that a caller can give, under the key of its limit."""
        for name, each in self.properties.items():
            if each.set is not None:
                yield name, each.value, each.set_origin or each.origin
        for name, action in self.actions.items():
            yield from ((f"{name}.{key}", value, action.origin) for key, value in action.parameters.items())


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
    unit = unicodedata.normalize("NFKC", one_line(text, 30)).replace("μ", "u").replace("º", "°")
    return None if unit.strip("-–—/") in ("", "无", "N/A", "n/a", "none") else _UNITS.get(unit, unit)


def unit_in_name(name: str) -> str | None:
    """`volume_ul` is in microlitres. A rate such as `flow_ul_s` is not in seconds, and gets no unit."""
    *before, last = snake(name).split("_")
    return _SUFFIXES.get(last) if before and before[-1] not in (*_SUFFIXES, "per") else None


def unusable(message: str, hint: str) -> Refused:
    return Refused("invalid_argument", message, hint=hint)
