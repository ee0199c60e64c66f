"""What any source says about an instrument, and where it says so."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.schema import Scalar
from hardware_mcp.onboarding.generator.names import free_name, one_line

MAX_CAPABILITIES = 500


@dataclass(frozen=True)
class DraftSource:
    location: str
    """A file's path, or a server's address."""
    lab: Path
    parts: Sequence[str]
    keys: Mapping[str, object]
    """Further keys of a server's connection.yaml."""

    @property
    def part(self) -> str | None:
        return self.parts[0] if self.parts else None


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
    transport: dict[str, Scalar] = field(default_factory=dict)
    options: dict[str, bool | dict[str, str]] = field(default_factory=dict)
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
    ) -> Question | None:
        """Gives the question, unless it has been asked already."""
        question = Question(text=one_line(text, 4000), origin=origin, choices=choices or {})
        if any(each.text == question.text and each == question for each in self.questions.values()):
            return None
        self.questions[free_name(self.questions, key)] = question
        return question

    def ask_about_reads(self, why: str, reads: list[str]) -> None:
        if reads:
            self.ask(
                "reads",
                f"Any agent may send these at any time, since {why}: {', '.join(dict.fromkeys(reads))}. "
                "Does any change something? Then remove its property from the files.",
            )

    def keep(self, name: str, content: bytes) -> None:
        """The source goes into references/, under a name that every system takes."""
        self.files["references/source-" + re.sub(r"[^\w.-]", "_", name)[-80:]] = content

    def keep_text(self, name: str, pages: Sequence[str]) -> None:
        """`search` reads PDF and plain text."""
        if name.lower().endswith((".html", ".htm")):
            self.keep(f"{name}.txt", "\f".join(pages).encode(errors="replace"))

    def writable(self) -> Iterator[tuple[str, Value, Origin]]:
        """Each value that a caller can give, under the key of its limit."""
        for name, each in self.properties.items():
            if each.set is not None:
                yield name, each.value, each.set_origin or each.origin
        for name, action in self.actions.items():
            yield from ((f"{name}.{key}", value, action.origin) for key, value in action.parameters.items())
