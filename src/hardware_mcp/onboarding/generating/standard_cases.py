"""The standard cases that follow from a type's own declarations."""

from typing import Any

from hardware_mcp.bridges.line.values import Template
from hardware_mcp.model.errors import Json

MARK = "x-generated"
"""On a case that a review writes anew."""


def standard_cases(protocol: Json, capabilities: Json, safety: Json) -> list[Json]:
    limits, line = safety.get("hard_limits") or {}, protocol.get("line")
    settings, actions = [], []
    for name, spec in (capabilities.get("properties") or {}).items():
        if spec["access"] == "get_set":
            value = _sample(spec, limits.get(name, {}))
            expect = _received(line["set"][name], {"value": value}) if line else {}
            settings.append({"set": name, "value": value, "expect": expect | {"readings": {name: value}}})
    for name, spec in (capabilities.get("actions") or {}).items():
        parameters = (spec.get("parameters") or {}).items()
        args = {key: _sample(each, limits.get(f"{name}.{key}", {})) for key, each in parameters}
        expect = _received(line["actions"][name], args) if line else {}
        actions.append({"invoke": name, "args": args, "expect": expect or {"status": "succeeded"}})
    refused = [step | {"expect": {"error": "stopped"}} for step in (settings + actions)[:1]]
    cases = {
        "Each setting is read back": settings,
        "Each action is carried out": actions,
        "Nothing is written after a stop": refused and [{"operator": "stop"}, *refused],
    }
    return [{"name": name, MARK: True, "steps": steps} for name, steps in cases.items() if steps]


def _sample(spec: Json, limit: Json) -> Any:
    """An allowed value, and where possible not the one that a simulator starts with."""
    if choices := limit.get("allowed") or spec.get("enum"):
        return choices[-1]
    if spec["type"] in ("boolean", "string"):
        return True if spec["type"] == "boolean" else "1"
    step = spec.get("resolution") or (1 if spec["type"] == "integer" else None)
    number: float = limit["max"] if "max" in limit else max(limit.get("min", 0), step or 1)
    if step:
        steps = round(number / step, 6)
        number = round((steps // 1 if "max" in limit else -(-steps // 1)) * step, 12)
    return int(number) if spec["type"] == "integer" else float(number)


def _received(command: Json, args: Json) -> Json:
    if command.get("expect") is None:
        return {}  # Without a reply, the step may end before the simulator has read the line.
    maps = command.get("maps") or {"value": command.get("map") or {}}
    return {"received": [Template(command["send"]).fill(args, maps)]}
