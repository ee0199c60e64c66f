"""Reads a plan from its data or text. What is wrong is reported with its step, and the rest is kept."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from hardware_mcp.catalog import reading
from hardware_mcp.catalog.mistakes import InvalidLab, Mistake
from hardware_mcp.catalog.nodes import Node
from hardware_mcp.catalog.validation import validate
from hardware_mcp.model.errors import Json, quoted, suggest
from hardware_mcp.model.text import folded
from hardware_mcp.plans.language import MAX_STEPS, STEPS, Heading, Sample, Written
from hardware_mcp.plans.report import Report

SEQUENCE, CLEANUP = "operation_sequence", "cleanup"
SEE_SCHEMA = "`describe` with no device, or `hwmcp plan schema`, gives the plan's schema."
PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_UNIT_IN_KEY = re.compile(r"(.+)_(s|c|ul|mg|rpm|nm)")
_SCALES = {"c": "degC", "f": "degF"}
_OWNERS = {"samples": "prepare_vials", "replicates": "prepare_vials", "temperatures": "heat_equilibrate"}
"""The step under which a mistake in that key of the plan is listed."""


@dataclass(frozen=True)
class Entry:
    number: int
    name: str
    step: Written | None
    """None if too little of it is right."""
    id: str | None = None


@dataclass
class Plan:
    heading: Heading
    entries: list[Entry] = field(default_factory=list)
    cleanup: list[Entry] = field(default_factory=list)
    """They are numbered on from `entries`."""

    def first(self, name: str) -> Entry | None:
        return next((each for each in self.entries if each.name == name), None)


def read(source: object, report: Report) -> Plan | None:
    root = _root(source, report)
    return _plan(root, report) if root else None


def _plan(root: Node, report: Report) -> Plan | None:
    sequence = root.value.pop(SEQUENCE, None)
    root.value.pop("$schema", None)
    nodes = sequence.value if sequence and isinstance(sequence.value, list) else []
    if not nodes:
        report.error(None, "invalid_argument", f"The plan needs {SEQUENCE}: a list of steps.", SEE_SCHEMA)
    last = root.value.pop(CLEANUP, None)
    cleanup = last.value if last and isinstance(last.value, list) else []
    if last and last.value is not None and not isinstance(last.value, list):
        report.error(None, "invalid_argument", f"{CLEANUP} must be a list of steps.", SEE_SCHEMA)
    if len(nodes) + len(cleanup) > MAX_STEPS:
        report.error(None, "limit_exceeded", f"A plan has at most {MAX_STEPS} steps.", "Split it up.")
        return None
    plan = Plan(Heading(experiment_id="?"), [_entry(*each, report) for each in enumerate(nodes, 1)])
    plan.cleanup = [_entry(*each, report) for each in enumerate(cleanup, len(nodes) + 1)]
    for _, sample in root.at("samples").children() if "samples" in root.value else ():
        _with_declared_units(Sample, sample)
    mistakes: list[Mistake] = []
    heading = validate(Heading, root, mistakes, also=(SEQUENCE, CLEANUP))
    if heading is None:
        root.value["experiment_id"] = Node("", 1, "?")
        heading = validate(Heading, root, mistakes)
    owners = {key: plan.first(name) for key, name in _OWNERS.items()}
    for each in mistakes:
        owner = owners.get(re.split(r"\W", each.message)[0])
        report.error(owner.number if owner else None, "invalid_argument", _said(each, "The plan"), SEE_SCHEMA)
    plan.heading = heading or plan.heading
    return plan


def data(source: object) -> dict[str, Any] | None:
    """A copy of the plan as plain data, or None if it cannot be read."""
    report = Report()
    root = _root(source, report)
    return as_meant(root) if root and not report.errors else None


def as_meant(root: Node) -> dict[str, Any]:
    """As plain data, in which a name such as `007` is the text that was typed."""
    # Reading puts such scalars right where they stand, and takes apart only this copy of what holds them.
    _plan(_around_the_same_scalars(root), Report())
    return dict(root.data())


def filled(node: Any, values: Json) -> Any:
    """A value takes the place of `${name}` whole, so none can become another part of the plan."""
    if isinstance(node, dict):
        return {key: filled(each, values) for key, each in node.items()}
    if isinstance(node, list):
        return [filled(each, values) for each in node]
    found = PLACEHOLDER.fullmatch(node) if isinstance(node, str) else None
    value = values.get(found[1], node) if found else node
    # A count, such as replicates, is not taken as 2.0.
    return int(value) if found and isinstance(value, float) and value.is_integer() else value


def _around_the_same_scalars(node: Node) -> Node:
    if not isinstance(node.value, dict | list):
        return node
    inner = {key: _around_the_same_scalars(each) for key, each in node.children()}
    return Node(node.file, node.line, inner if isinstance(node.value, dict) else list(inner.values()))


def _root(source: object, report: Report) -> Node | None:
    mistakes: list[Mistake] = []
    try:
        if isinstance(source, str):
            text = source.removeprefix("\ufeff")
            if text.lstrip().startswith("```"):  # As it is copied from a chat.
                text = re.sub(r"(?m)^```\w*[ \t]*\r?$", "", text)
            source = _json(text)
            root = reading.from_text(text, "", mistakes) if source is None else reading.from_data(source, "")
        else:
            root = reading.from_data(source, "")
        if _is_too_deep(root):
            raise RecursionError
    except InvalidLab as error:
        mistakes, root = mistakes + error.mistakes, None
    except RecursionError:
        message = f"It is nested more than {reading.MAX_DEPTH} deep."
        mistakes, root = [Mistake("", 1, "too_large", message)], None
    if root and not isinstance(root.value, dict):
        mistakes, root = [Mistake("", 1, "syntax", f"It must hold experiment_id and {SEQUENCE}.")], None
    for each in mistakes:
        code = "limit_exceeded" if each.code == "too_large" else "invalid_argument"
        report.error(None, code, f"Line {each.line} of the plan: {each.message}", SEE_SCHEMA)
    return root


def _is_too_deep(root: Node) -> bool:
    """JSON is held to YAML's limit."""
    level = [root]
    for _ in range(reading.MAX_DEPTH + 1):
        level = [each for node in level for _, each in node.children()]
    return bool(level)


def _json(text: str) -> Any:
    """None leaves it to YAML, which is slower but gives the line of a mistake."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            raise ValueError
        return mapping

    try:
        return json.loads(text, object_pairs_hook=unique)
    except ValueError:
        return None


def _entry(number: int, node: Node, report: Report) -> Entry:
    keys = node.value if isinstance(node.value, dict) else {}
    given = keys.pop("step").data() if "step" in keys else None
    label = keys["id"].value if "id" in keys and isinstance(keys["id"].value, str) else None
    name = re.sub(r"[ -]", "_", folded(given)) if isinstance(given, str) else ""
    if name not in STEPS:
        message = "It needs the key step." if given is None else f"There is no step {quoted(given)}."
        report.error(number, "not_found" if name else "invalid_argument", message, suggest(name, STEPS))
        return Entry(number, name, None, label)
    mistakes: list[Mistake] = []
    step = validate(STEPS[name], _with_declared_units(STEPS[name], node), mistakes)
    for each in mistakes:
        report.error(number, "invalid_argument", _said(each, name), SEE_SCHEMA)
    # With a key dropped, a default would stand in for what was meant.
    return Entry(number, name, None if mistakes else step, label)


def _with_declared_units(model: type[BaseModel], node: Node) -> Node:
    """`duration_min: 20` and `duration: 20 min` both mean `duration_s: 20 min`."""
    fields = model.model_fields
    for key in [each for each in node.value if each not in fields] if isinstance(node.value, dict) else ():
        stems = {match[1]: name for name in fields if (match := _UNIT_IN_KEY.fullmatch(name))}
        stem, _, unit = (key, "", "") if key in stems else str(key).rpartition("_")
        value = node.value[key].value
        number = type(value) in (int, float) or (isinstance(value, str) and value.strip()[-1:].isdigit())
        if stem not in stems or stems[stem] in node.value or (unit and not number):
            continue
        # A bare temperature is in degC, as in `temperatures`. A bare duration could be anything.
        if unit or not number or stem == "temperature":
            with_unit = f"{value} {_SCALES.get(unit.lower(), unit)}" if unit else value
            node.value[stems[stem]] = replace(node.value.pop(key), value=with_unit)
    return node


def _said(mistake: Mistake, whole: str) -> str:
    return mistake.message.replace("This file", whole, 1)
