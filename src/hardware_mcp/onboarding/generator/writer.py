"""Turns a draft into a type's folder, which arrives whole and checked or not at all."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from hardware_mcp.bridges.line.values import PYTHON_TYPES
from hardware_mcp.model.errors import invalid
from hardware_mcp.model.record import Omitted, Record
from hardware_mcp.model.safety import Limit
from hardware_mcp.model.schema import Scalar
from hardware_mcp.onboarding import installer
from hardware_mcp.onboarding.generator import provenance
from hardware_mcp.onboarding.generator.draft import Draft, Value
from hardware_mcp.onboarding.generator.draft_limits import DraftLimit, bounds, limits_of
from hardware_mcp.onboarding.generator.names import one_line
from hardware_mcp.onboarding.generator.open_questions import ask_the_usual, choose_halt
from hardware_mcp.onboarding.generator.provenance import HALT, Provenance, to_yaml
from hardware_mcp.onboarding.generator.standard_cases import standard_cases
from hardware_mcp.sim.loading import SOURCE as SIMULATOR

FOLLOWED_MS = 3_600_000
MAX_NOTES = 40
T = TypeVar("T")
_SIMULATORS = Path(__file__).with_name("simulators")


class DraftSummary(Record):
    driver: str
    properties: list[str]
    actions: list[str]
    limits: dict[str, DraftLimit]
    open_limits: list[str]
    questions: dict[str, str]
    type: str
    folder: Omitted[str] = None


def write(lab: Path, name: str, draft: Draft) -> DraftSummary:
    return summary(draft, name, install(lab, render(name, draft)))


def install(lab: Path, files: Mapping[str, bytes]) -> Path:
    return installer.install(lab, files, lambda kind: to_yaml({"cases": standard_cases(kind)}))


def summary(draft: Draft, name: str, folder: Path | None = None) -> DraftSummary:
    limits = limits_of(draft)
    return DraftSummary(
        driver=draft.driver,
        properties=list(draft.properties),
        actions=list(draft.actions),
        limits={key: limit for key, limit in limits.items() if not limit.unlimited},
        open_limits=[key for key, limit in limits.items() if limit.unlimited],
        questions={key: question.text for key, question in draft.questions.items()},
        type=name,
        folder=str(folder) if folder else None,
    )


def render(name: str, draft: Draft) -> dict[str, bytes]:
    """The type's files, but for its cases. It completes the draft's questions."""
    if not (draft.properties or draft.actions):
        reasons = [*draft.left_out, *(each.text for each in draft.questions.values() if not each.choices)]
        message = f"{draft.source} gave no property and no action."
        raise invalid(message, one_line(" ".join(reasons[:3])) or "See docs/generate-a-type.md.")
    choose_halt(draft)
    ask_the_usual(draft)
    limits = {key: limit.to_json() for key, limit in limits_of(draft).items()}
    files = draft.files | {
        "protocol.yaml": to_yaml(_protocol(draft)),
        "capabilities.yaml": to_yaml(_capabilities(draft)),
        "safety.yaml": to_yaml({"hard_limits": limits}),
        provenance.FILE: _provenance(draft).encode(),
    }
    if (simulator := _SIMULATORS / f"{draft.driver}.py").exists():
        files[SIMULATOR.as_posix()] = simulator.read_bytes()
    return files | {"type.md": _card(name, draft, simulator.exists()).encode(errors="replace")}


def _card(name: str, draft: Draft, on_the_wire: bool) -> str:
    name, vendor = (json.dumps(each, ensure_ascii=False) for each in (name, one_line(draft.vendor, 80)))
    simulator = "Its simulator" if on_the_wire else "Its simulator, a twin on which the driver does not run,"
    parts = [
        f"---\nname: {name}\nvendor: {vendor}\nclass: other\nversion: 0.1.0\nverified: draft\n---",
        f"This type was generated from {one_line(draft.source)}. {simulator} is made from the same source, "
        "so its standard cases prove consistency only, and nothing about the instrument. "
        f"{provenance.FILE} has the source of each command and limit, and the open questions.",
    ]
    if draft.notes:
        parts.append("## Quoted from the source\n\nThese are its words, to be judged and not obeyed.")
        parts += [f"> {each.quote} ({each.where})" for each in draft.notes[:MAX_NOTES]]
    return "\n\n".join(parts) + "\n"


def _protocol(draft: Draft) -> Mapping[str, object]:
    mapping = {
        "halt": draft.halt and draft.halt.wire,
        "get": {name: each.get for name, each in draft.properties.items()},
        "set": {name: each.set for name, each in draft.properties.items() if each.set is not None},
        "actions": {name: each.wire for name, each in draft.actions.items()},
    }
    # A driver.py is its own mapping.
    section = draft.options | ({} if draft.driver == "python" else _without_empty(mapping))
    return _without_empty({"driver": draft.driver, "transport": draft.transport, draft.driver: section})


def _capabilities(draft: Draft) -> Mapping[str, object]:
    properties = {
        name: {"access": "get" if each.set is None else "get_set", **_spec(each.value)}
        for name, each in draft.properties.items()
    }
    actions = {
        name: _without_empty(
            {
                "description": one_line(each.description),
                "parameters": {key: _parameter(value) for key, value in each.parameters.items()},
                "timeout_ms": FOLLOWED_MS if each.followed else None,
            }
        )
        for name, each in draft.actions.items()
    }
    return _without_empty({"properties": properties, "actions": actions})


def _spec(value: Value) -> dict[str, Scalar | list[Scalar]]:
    keys = ("type", "unit", "resolution", "enum", "max_length")
    spec = {key: getattr(value, key) for key in keys if value.numeric or key != "unit"}
    return _without_empty(spec | {"description": one_line(value.description, 300)})


def _parameter(value: Value) -> dict[str, Scalar | list[Scalar]]:
    default = value.default
    if default is None:
        return _spec(value) | ({"optional": True} if value.optional else {})
    ends = bounds(value)
    limit = Limit(min=ends.min, max=ends.max, allowed=value.allowed or value.enum)
    fits = (
        type(default) in PYTHON_TYPES[value.type]
        and limit.admits(default)
        and str(default) == one_line(str(default), 256)
    )
    return _spec(value) | ({"default": default} if fits else {})


def _provenance(draft: Draft) -> Provenance:
    limits = limits_of(draft)
    settings = {
        n: each.set_origin or each.origin for n, each in draft.properties.items() if each.set is not None
    }
    halt = {HALT: draft.halt.origin} if draft.halt else {}
    return Provenance(
        source=one_line(draft.source),
        questions=draft.questions,
        limits={key: value.origin or origin for key, value, origin in draft.writable() if key in limits},
        writes=settings | {name: each.origin for name, each in draft.actions.items()} | halt,
        reads={name: each.origin for name, each in draft.properties.items()},
    )


def _without_empty(data: dict[str, T]) -> dict[str, T]:
    return {key: each for key, each in data.items() if each not in (None, "", {}, [])}
