"""Reads a plan from its data or text. What is wrong is reported with its step, and the rest is kept."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, cast, get_args, get_origin

from pydantic import BaseModel, create_model

from hardware_mcp.analysis.method import AnalysisMethod
from hardware_mcp.catalog import yaml_reader
from hardware_mcp.catalog.diagnostics import InvalidLab, Mistake, Node
from hardware_mcp.catalog.validation import validate
from hardware_mcp.model.errors import Json, Refused, invalid, quoted
from hardware_mcp.model.text import folded
from hardware_mcp.plans.analyze import Analyze, with_options
from hardware_mcp.plans.compiled import MAX_STEPS
from hardware_mcp.plans.design import PlanKeys
from hardware_mcp.plans.language import Heading, WrittenPlan, WrittenStep
from hardware_mcp.plans.registry import ANALYSES, STEPS, plugin_code
from hardware_mcp.plans.report import Report
from hardware_mcp.plans.step import PlanStep
from hardware_mcp.plans.sweep import Sweep

SEQUENCE, CLEANUP = "operation_sequence", "cleanup"
SEE_SCHEMA = "`describe` with no device, or `hwmcp plan schema`, gives the plan's schema."
PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_UNIT_IN_KEY = re.compile(r"(.+)_(s|c|ul|mg|rpm|nm)")
_SCALES = {"c": "degC", "f": "degF"}


def read(source: object, report: Report) -> WrittenPlan | None:
    root = _root(source, report)
    return _plan(root, report) if root else None


def _plan(root: Node, report: Report) -> WrittenPlan | None:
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
    swept = None
    with report.catching(None), plugin_code("Reading the plan's sweep"):
        swept = _swept_step(root, nodes)
    steps = [_step(*each, report) for each in enumerate([*nodes, *cleanup], 1)]
    plan = WrittenPlan(Heading(experiment_id="?"), steps[: len(nodes)], steps[len(nodes) :])
    _read_heading(plan, root, report)
    plan.swept = plan.steps[swept - 1] if swept and plan.heading.sweep else None
    return plan


def _read_heading(plan: WrittenPlan, root: Node, report: Report) -> None:
    extensions = tuple(dict.fromkeys(STEPS.all(PlanKeys, among=root.value).values()))
    model = heading_with(extensions)
    for key, field in model.model_fields.items():
        item = get_args(field.annotation)[0] if get_origin(field.annotation) is list else None
        if key in root.value and isinstance(item, type) and issubclass(item, BaseModel):
            for _, node in root.value[key].children():
                _with_declared_units(item, node)
    mistakes: list[Mistake] = []
    with report.catching(None), plugin_code("Reading the plan's keys"):
        heading = validate(model, root, mistakes, also=(SEQUENCE, CLEANUP))
        if heading is None:
            root.value["experiment_id"] = Node("", 1, "?")
            heading = validate(model, root, mistakes)
        plan.heading = heading or plan.heading
    owners = {key: plan.first(name) for each in extensions for key, name in each.listed_under.items()}
    for mistake in mistakes:
        owner = owners.get(re.split(r"\W", mistake.message)[0])
        report.refuse(owner.number if owner else None, as_refusal(mistake, "The plan"))


@cache
def heading_with(extensions: tuple[type[PlanKeys], ...]) -> type[Heading]:
    bases: tuple[type[BaseModel], ...] = (*extensions, Heading)
    return cast(type[Heading], create_model("Heading", __base__=bases, __doc__=Heading.__doc__))


def _swept_step(root: Node, nodes: list[Node]) -> int | None:
    """Its number. The step may leave the parameter out, so it is given the first value here."""
    written = root.value.get("sweep")
    sweep = validate(Sweep, written.copy(), []) if written and isinstance(written.value, dict) else None
    if sweep is None:
        return None
    found: dict[int, tuple[Node, str]] = {}
    for number, node in enumerate(nodes, 1):
        keys = node.data() if isinstance(node.value, dict) else {}
        model = STEPS.find(_step_name(keys.get("step")), PlanStep)
        if model and sweep.of in (None, number, keys.get("id")):
            key = model.sweep_key(sweep.parameter, keys, named=sweep.of is not None)
            found |= {number: (_with_declared_units(model, node), key)} if key else {}
    if len(found) == 1:
        number, (node, key) = found.popitem()
        if key != "args":
            first = sweep.values[0] if isinstance(sweep.values, list) else sweep.values.from_
            node.value.setdefault(key, Node(node.file, node.line, _whole(first)))
        return number
    if found:
        message = f"sweep: Several steps have {sweep.parameter}: {', '.join(map(str, list(found)[:20]))}."
        raise invalid(message, "Give sweep `of`: that step's id or number.")
    where = "No step has" if sweep.of is None else f"There is no step {quoted(sweep.of)} with"
    hint = "Name a numeric key of a step, a property that it sets, or an argument that it invokes."
    raise Refused("not_found", f"sweep: {where} a number called {sweep.parameter}.", hint=hint)


def data(source: object) -> Json | None:
    """A copy of the plan as plain data, or None if it cannot be read."""
    report = Report()
    root = _root(source, report)
    return as_meant(root) if root and not report.errors else None


def as_meant(root: Node) -> Json:
    """As plain data, in which a name such as `007` is the text that was typed."""
    # Reading puts such scalars right where they stand, and takes apart only this copy of what holds them.
    _plan(_around_the_same_scalars(root), Report())
    return dict(root.data())


def filled(node: Any, values: Mapping[str, object]) -> Any:
    """A value takes the place of `${name}` whole, so none can become another part of the plan."""
    if isinstance(node, dict):
        return {key: filled(each, values) for key, each in node.items()}
    if isinstance(node, list):
        return [filled(each, values) for each in node]
    found = PLACEHOLDER.fullmatch(node) if isinstance(node, str) else None
    return _whole(values.get(found[1], node)) if found else node


def _whole(value: object) -> object:
    """A count, such as replicates, is not taken as 2.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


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
            root = (
                yaml_reader.from_text(text, "", mistakes)
                if source is None
                else yaml_reader.from_data(source, "")
            )
        else:
            root = yaml_reader.from_data(source, "")
        if _is_too_deep(root):
            raise RecursionError
    except InvalidLab as error:
        mistakes, root = mistakes + error.mistakes, None
    except RecursionError:
        message = f"It is nested more than {yaml_reader.MAX_DEPTH} deep."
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
    for _ in range(yaml_reader.MAX_DEPTH + 1):
        level = [each for node in level for _, each in node.children()]
    return bool(level)


def _json(text: str) -> Any:
    """None leaves it to YAML, which is slower but gives the line of a mistake."""

    def unique(pairs: list[tuple[str, object]]) -> object:
        if len(mapping := dict(pairs)) < len(pairs):
            raise ValueError
        return mapping

    try:
        return json.loads(text, object_pairs_hook=unique)
    except ValueError:
        return None


def _step_name(written: object) -> str:
    return re.sub(r"[ -]", "_", folded(written)) if isinstance(written, str) else ""


def _step(number: int, node: Node, report: Report) -> WrittenStep:
    keys = node.value if isinstance(node.value, dict) else {}
    written = keys.pop("step").data() if "step" in keys else None
    label = keys["id"].value if "id" in keys and isinstance(keys["id"].value, str) else None
    name, step, mistakes = _step_name(written), None, list[Mistake]()
    try:
        model = STEPS.require(name, PlanStep, written)
        if shadowed := STEPS.shadowed(name):
            report.warn(number, "plugin_ignored", shadowed, "That package must give it another name.")
        if model is Analyze and "method" in keys:
            model = with_options(ANALYSES.require(str(keys["method"].data()).strip(), AnalysisMethod))
        with plugin_code(STEPS.title(name)):
            step = validate(model, _with_declared_units(model, node), mistakes)
    except Refused as refusal:
        message = "It needs the key step." if written is None else refusal.message
        report.error(number, refusal.code if name else "invalid_argument", message, refusal.hint)
    for each in mistakes:
        report.refuse(number, as_refusal(each, name))
    # With a key dropped, a default would stand in for what was meant.
    return WrittenStep(number, name, None if mistakes else step, label)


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
        # A bare temperature is in degC. A bare duration could be anything.
        if unit or not number or stem == "temperature":
            with_unit = f"{value} {_SCALES.get(unit.lower(), unit)}" if unit else value
            node.value[stems[stem]] = replace(node.value.pop(key), value=with_unit)
    return node


def as_refusal(mistake: Mistake, whole: str, prefix: str = "") -> Refused:
    return invalid(prefix + mistake.message.replace("This file", whole, 1), SEE_SCHEMA)
