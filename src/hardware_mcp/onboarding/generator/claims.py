"""What a model or an agent says that a manual says. Only what the manual bears out is taken."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hardware_mcp.driver.pattern import Pattern, split_template
from hardware_mcp.model.errors import quoted
from hardware_mcp.onboarding.generator.draft import Action, Draft, Edit, Origin, Property, Value
from hardware_mcp.onboarding.generator.names import free_name, snake, unit_of
from hardware_mcp.onboarding.generator.quotations import Manual, Passage, Unfounded, same_unit

MAX_CLAIMS = 1000
"""Of each kind."""
COMMANDS = """\
commands: each text command that is sent to the instrument.
- quote: the line that gives the command, copied exactly. page: its page.
- send: the command, with {value} in place of its argument. Several arguments each get a name, as in {x},{y}.
- kind: read (asks for a value), set (changes a setting), stop (stops everything) or action.
- name: short, in English. The read and the set of one setting have the same name.
- reply: the answer, with {value} in place of the reading, or "" if the manual gives none.
- type and unit: of the value.
notes: quotations with warnings or advice for whoever operates it."""
LIMITS = """\
limits: the range that the manual allows for a value that is sent.
- quote: the line that gives the range, copied exactly. page: its page.
- name: of the setting, or ACTION.ARGUMENT.
- min, max and unit: as they are written there. Give null for an end that it does not state. Never guess."""
_SPELLINGS = {"degC": ["°C", "℃", "ºC", "摄氏度", "degC"], "rpm": ["rpm", "RPM", "r/min", "转"]}
_FORMAT = re.compile(r"(\+?0?\d{0,2}(?:d|\.(\d)f))?")


class Note(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, str_max_length=2000)

    quote: str
    page: int = 1


class Command(Note):
    send: str = Field(max_length=200)
    kind: Literal["read", "set", "action", "stop"]
    name: str
    reply: str | None = Field(default="", max_length=200)
    type: Literal["number", "integer", "boolean", "string"] = "number"
    unit: str | None = ""


class Range(Note):
    name: str
    min: float | None = None
    max: float | None = None
    unit: str | None = ""


class Claims:
    """Takes commands, then `settle`, then limits. What fails a check becomes an open question."""

    def __init__(self, manual: Manual, source: str) -> None:
        self.draft, self._manual = Draft("line", source), manual
        self._commands: dict[str, tuple[Command, Origin]] = {}
        self._counts: Counter[str] = Counter()
        self.rejections: list[str] = []
        """Why each claim that failed a check was not taken."""
        self._noted: set[tuple[str, str]] = set()

    def add_commands(self, claims: Iterable[Any]) -> None:
        self._judge("command", Command, claims, self._command)

    def add_notes(self, claims: Iterable[Any]) -> None:
        self._judge("note", Note, claims, self._note)

    def add_limits(self, claims: Iterable[Any]) -> None:
        self._judge("limit", Range, claims, self._limit)

    def _judge(
        self, what: str, kind: type[Note], claims: Iterable[Any], take: Callable[[Any, Passage], None]
    ) -> None:
        for raw in claims:
            self._counts[what] += 1
            if self._counts[what] > MAX_CLAIMS:
                self.draft.ask("too_many", f"Only the first {MAX_CLAIMS} claims of a {what} were looked at.")
                return
            origin = None
            try:
                claim = kind.model_validate(raw)
                origin = (passage := self._manual.find(claim.quote, claim.page)).origin
                take(claim, passage)
                continue
            except ValidationError as failure:
                error = failure.errors()[0]
                why = " ".join([*map(str, error["loc"]), error["msg"]])
            except (Unfounded, ValueError) as error:
                why = str(error).rstrip(".")
            text = f"A {what} was not taken: {why}. It was {quoted(raw, 300)}"
            if question := self.draft.ask(f"unchecked {what}", text, origin):
                self.rejections.append(question.text)

    def _note(self, claim: Note, passage: Passage) -> None:
        origin = passage.origin
        if (origin.where, origin.quote) not in self._noted:
            self._noted.add((origin.where, origin.quote))
            self.draft.notes.append(origin)

    def _command(self, claim: Command, passage: Passage) -> None:
        send = re.sub(r"<(\w+)>", r"{\1}", claim.send.strip())
        fixed, fields = split_template(send)
        if not (send.isascii() and send.isprintable() and re.search("[A-Za-z0-9]", "".join(fixed))):
            raise Unfounded("it is no line of ASCII text")
        if len(fields) > 4 or not all(fixed[1:-1]) or not all(_FORMAT.fullmatch(each) for _, each in fields):
            raise Unfounded("its arguments cannot be written")
        if fields and claim.kind in ("read", "stop"):
            raise Unfounded(f"a {claim.kind} takes no argument")
        passage.require_command(send)
        reply = re.sub(r"<(\w+)>", r"{\1}", (claim.reply or "").strip())
        if reply:
            self._require_reply(reply, claim)
        unit = self._unit(claim.unit, passage)
        known = claim.model_copy(update={"send": send, "reply": reply, "unit": unit})
        self._commands.setdefault(re.sub(r"\{[^{}]*\}", "{}", send), (known, passage.origin))

    def _unit(self, written: str | None, passage: Passage) -> str | None:
        """Only one that stands on the same page, as it may in a table's heading."""
        if (unit := unit_of(written)) is None:
            return None
        spellings = _SPELLINGS.get(unit) or [str(written).strip(), *(unit.replace("u", mu) for mu in "uµμ")]
        return unit if any(each in self._manual.pages[passage.page - 1] for each in spellings) else None

    def _require_reply(self, reply: str, claim: Command) -> None:
        pattern = Pattern(reply)
        if claim.kind == "read" and "value" not in pattern.kinds:
            raise Unfounded("its reply has no {value}")
        words = " ".join(split_template(reply)[0]).split()
        if not any(all(word in page for word in words) for page in self._manual.pages):
            raise Unfounded(f"its reply {quoted(reply)} is not in the manual")

    def settle(self) -> list[str]:
        """Make the properties and actions. Gives the keys that can take a limit."""
        draft, reads = self.draft, dict[str, Property]()
        for claim, origin in self._commands.values():
            if claim.kind == "read":
                get = {"send": claim.send, "expect": claim.reply or "{value}"}
                found = Property(Value(claim.type, claim.unit, origin.quote), origin, get)
                draft.properties[draft.free_name(_subject(claim), claim.send)] = found
                reads.setdefault(_subject(claim), found)
        for claim, origin in self._commands.values():
            if claim.kind != "read":
                self._write(claim, origin, reads.get(_subject(claim)) if claim.kind == "set" else None)
        return [key for key, value, _ in draft.writable() if value.numeric]

    def _write(self, claim: Command, origin: Origin, target: Property | None) -> None:
        fixed, fields = split_template(claim.send)
        values: dict[str, Value] = {}
        send = _escaped(fixed[0])
        for (field, spec), text in zip(fields, fixed[1:], strict=True):
            name = free_name(values, "value" if len(fields) == 1 else field)
            # One unit cannot hold for several arguments. Each takes that of its limit.
            values[name] = Value(claim.type, claim.unit if len(fields) == 1 else None)
            if spec := spec if values[name].numeric else "":
                digits = int(spec[-2]) if spec.endswith("f") else 0
                values[name].resolution = None if claim.type == "integer" else float(f"1e-{digits}")
            send += f"{{{name}{':' * bool(spec)}{spec}}}{_escaped(text)}"
        wire = {"send": send, "expect": claim.reply or None}
        if target and len(fields) == 1 and _can_set(claim, target):
            target.value.unit = target.value.unit or claim.unit
            target.value.resolution = values["value"].resolution
            target.set, target.set_origin = wire, origin
            return
        action = Action(wire, origin, origin.quote, values)
        name = f"set {_subject(claim)}" if claim.kind == "set" and fields else claim.name
        self.draft.actions[self.draft.free_name(name, claim.send)] = action
        if claim.kind == "stop" and self.draft.halt:
            self.draft.ask(
                "stop", f"{send} may be needed to stop it too. The halt sends only one command.", origin
            )
        elif claim.kind == "stop":
            self.draft.halt = action

    def _limit(self, claim: Range, passage: Passage) -> None:
        values = {key: value for key, value, _ in self.draft.writable() if value.numeric}
        name = ".".join(map(snake, claim.name.split(".")))
        key = next((k for k in (name, f"{name}.value", f"set_{name}.value") if k in values), None)
        ends = {end: n for end, n in (("min", claim.min), ("max", claim.max)) if n is not None}
        if key is None or not ends:
            raise Unfounded("it has no number" if key else f"no command takes a number {quoted(claim.name)}")
        value = values[key]
        if ends.get("min", float("-inf")) >= ends.get("max", float("inf")):
            raise Unfounded("its min is not below its max")
        unit = unit_of(claim.unit)
        if unit and value.unit and not same_unit(unit, value.unit):
            raise Unfounded(f"it is in {unit}, and its command in {value.unit}")
        unit = self._unit(claim.unit, passage)
        for number in ends.values():
            passage.require_number(number, value.unit or unit)
        if any(getattr(value, end) not in (None, number) for end, number in ends.items()):
            text = f"The manual gives two limits for {key}. The draft has the tighter ends. Which holds?"
            self.draft.ask(f"conflict {key}", text, passage.origin)
        value.unit = value.unit or unit
        for end, number in ends.items():
            value.bound(end, number)
        origins = [each for each in (value.origin, passage.origin) if each]
        where, quote = (" … ".join(dict.fromkeys(getattr(o, k) for o in origins)) for k in ("where", "quote"))
        value.origin = Origin(where=where, quote=quote)

    def finish(self) -> Draft:
        draft = self.draft
        if not (draft.properties or draft.actions):
            return draft
        if blank := [str(n) for n, page in enumerate(self._manual.pages, 1) if not page.strip()]:
            draft.ask(
                "scanned", f"These pages have no text, and may be scans: {', '.join(blank)}. What is on them?"
            )
        draft.ask_about_reads(
            "the model took them for readings", [p.get["send"] for p in draft.properties.values()]
        )
        wires = [*(each.set for each in draft.properties.values()), *(a.wire for a in draft.actions.values())]
        if silent := [each["send"] for each in wires if each and each["expect"] is None]:
            draft.ask(
                "replies", f"No reply is expected to {', '.join(silent)}. If one comes, give it as `expect`."
            )
        ends = {"CRLF": "\r\n", "CR": "\r", "LF": "\n"}
        choices = {k: [Edit(path=["protocol", "line", "terminator"], value=v)] for k, v in ends.items()}
        draft.ask("terminator", "What ends a command? The draft sends CRLF.", None, choices)
        draft.ask("link", "What are the port's settings, the error replies, and a `discovery` question?")
        return draft


def _can_set(claim: Command, target: Property) -> bool:
    value = target.value
    units_agree = not (value.unit and claim.unit) or same_unit(value.unit, claim.unit)
    return target.set is None and value.type == claim.type and units_agree


def _subject(claim: Command) -> str:
    return re.sub("^(get|set|read|query)_", "", snake(claim.name)) or snake(claim.send.partition("{")[0])


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
