"""Turns a draft into a type's folder, which arrives whole and checked or not at all."""

import json
from pathlib import Path

from hardware_mcp.model.errors import Json
from hardware_mcp.model.safety import Limit
from hardware_mcp.onboarding import cases, folders
from hardware_mcp.onboarding.generating import provenance
from hardware_mcp.onboarding.generating.draft import Draft, Value, one_line, unusable
from hardware_mcp.onboarding.generating.provenance import HALT, OPEN_LIMIT, Provenance, to_yaml
from hardware_mcp.onboarding.generating.questions import ask_the_usual, choose_halt
from hardware_mcp.onboarding.generating.standard_cases import standard_cases
from hardware_mcp.sim.loading import SOURCE as SIMULATOR

FOLLOWED_MS = 3_600_000
MAX_NOTES = 40
_SIMULATORS = Path(__file__).with_name("simulators")


def write(lab: Path, name: str, draft: Draft) -> Json:
    files = render(name, draft)
    return summary(draft) | {"type": name, "folder": str(folders.install(lab, files))}


def summary(draft: Draft) -> Json:
    limits = _limits(draft)
    return {
        "driver": draft.driver,
        "properties": list(draft.properties),
        "actions": list(draft.actions),
        "limits": {key: limit for key, limit in limits.items() if "unlimited" not in limit},
        "open_limits": [key for key, limit in limits.items() if "unlimited" in limit],
        "questions": {key: each.text for key, each in draft.questions.items()},
    }


def render(name: str, draft: Draft) -> dict[str, bytes]:
    """The type's files. It completes the draft's questions."""
    if not (draft.properties or draft.actions):
        reasons = [*draft.left_out, *(each.text for each in draft.questions.values() if not each.choices)]
        message = f"{draft.source} gave no property and no action."
        raise unusable(message, one_line(" ".join(reasons[:3])) or "See docs/how-to/generate-a-type.md.")
    choose_halt(draft)
    ask_the_usual(draft)
    protocol, capabilities = _protocol(draft), _capabilities(draft)
    safety = {"hard_limits": _limits(draft)}
    files = draft.files | {
        "protocol.yaml": to_yaml(protocol),
        "capabilities.yaml": to_yaml(capabilities),
        "safety.yaml": to_yaml(safety),
        cases.SOURCE: to_yaml({"cases": standard_cases(protocol, capabilities, safety)}),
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


def _protocol(draft: Draft) -> Json:
    mapping = {
        "halt": draft.halt and draft.halt.wire,
        "get": {name: each.get for name, each in draft.properties.items()},
        "set": {name: each.set for name, each in draft.properties.items() if each.set is not None},
        "actions": {name: each.wire for name, each in draft.actions.items()},
    }
    # A driver.py is its own mapping.
    section = draft.options | ({} if draft.driver == "python" else _given(mapping))
    return _given({"driver": draft.driver, "transport": draft.transport, draft.driver: section})


def _capabilities(draft: Draft) -> Json:
    properties = {
        name: {"access": "get" if each.set is None else "get_set", **_spec(each.value)}
        for name, each in draft.properties.items()
    }
    actions = {
        name: _given(
            {
                "description": one_line(each.description),
                "parameters": {key: _parameter(value) for key, value in each.parameters.items()},
                "timeout_ms": FOLLOWED_MS if each.followed else None,
            }
        )
        for name, each in draft.actions.items()
    }
    return _given({"properties": properties, "actions": actions})


def _spec(value: Value) -> Json:
    keys = ("type", "unit", "resolution", "enum", "max_length")
    spec = {key: getattr(value, key) for key in keys if value.numeric or key != "unit"}
    return _given(spec | {"description": one_line(value.description, 300)})


def _parameter(value: Value) -> Json:
    kinds = {"number": (int, float), "integer": (int,), "boolean": (bool,), "string": (str,)}[value.type]
    default = value.default
    if default is None:
        return _spec(value) | ({"optional": True} if value.optional else {})
    limit = Limit(**_bounds(value), allowed=value.allowed or value.enum)
    fits = type(default) in kinds and limit.admits(default) and str(default) == one_line(str(default), 256)
    return _spec(value) | ({"default": default} if fits else {})


def _bounds(value: Value) -> Json:
    ends = _given({"min": value.min, "max": value.max})
    if len(ends) == 2 and ends["min"] > ends["max"]:
        return {}
    return {key: int(each) if abs(each) < 1e15 and each == int(each) else each for key, each in ends.items()}


def _limits(draft: Draft) -> Json:
    limits: Json = {}
    for key, value, _ in draft.writable():
        if value.allowed:
            limits[key] = {"allowed": value.allowed}
        elif value.numeric and not value.enum:
            bounds = _bounds(value)
            lacking = " or ".join(end for end in ("min", "max") if end not in bounds)
            limits[key] = bounds | ({"unlimited": f"{OPEN_LIMIT} {lacking}."} if lacking else {})
    return limits


def _provenance(draft: Draft) -> Provenance:
    limits = _limits(draft)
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


def _given(data: Json) -> Json:
    return {key: each for key, each in data.items() if each not in (None, "", {}, [])}
