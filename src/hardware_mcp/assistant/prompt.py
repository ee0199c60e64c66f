"""What a model is told about the lab, and the form that it must reply in."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from hardware_mcp.assistant.substances import stands_in
from hardware_mcp.kernel.inventory.results import InventoryOverview, LabwareSummary, WellContents
from hardware_mcp.kernel.results import DeviceDescription, DeviceSummary
from hardware_mcp.model.errors import Json
from hardware_mcp.plans.schema import plan_schema

Ask = Callable[..., Json]
"""An operation of the daemon, by name and with its parameters. A refusal is raised."""

_MAX_DEVICES, _MAX_LABWARE, _MAX_SUBSTANCES = 8, 40, 12
_PLAIN = ("set", "invoke", "wait")
_NAMING = ("device", "args")
"""Offered only where the model is told of a device."""
_TEXT = {"type": "string"}
_RULES = """\
You turn a request, in English or Chinese, into a plan for a laboratory. Reply with JSON only.
Use only the steps, substances and numbers that the request asks for. Copy each quantity with its unit.
Leave out every key that the request does not settle. List what you had to assume in "assumptions".
If you cannot write the plan, make "plan" null and put a question in "question".
"temperatures" is a list, or {"from", "to", "step"}: the steps from heat_equilibrate on repeat for each.
"""
_EXAMPLE = (
    "Solubility of 80 mg of urea in 3 mL of toluene and of hexane, in duplicate, "
    "from 20 to 32 °C in steps of 4. Hold 12 min.",
    {
        "plan": {
            "operation_sequence": [
                {"step": "prepare_vials", "solvents": ["toluene", "hexane"], "volume_ul": "3 mL",
                 "replicates": 2},
                {"step": "add_compound", "compound": "urea", "mass_mg": "80 mg"},
                {"step": "heat_equilibrate", "duration_s": "12 min"},
                {"step": "sample"},
                {"step": "inject"},
            ],
            "temperatures": {"from": 20, "to": 32, "step": 4},
        },
        "assumptions": [],
        "question": "",
    },
)  # fmt: skip


@dataclass(frozen=True)
class Briefing:
    instructions: str
    example: tuple[str, str]
    schema: Json
    substances: frozenset[str]
    """Those in stock."""
    units: dict[tuple[str, ...], str]
    """Of (device, property) and (device, action, parameter), in lower case."""


class _Abilities(TypedDict):
    """What a model is told of a device. Properties and parameters have their unit, or else their type."""

    properties: dict[str, str]
    settable: list[str]
    actions: list[str]
    parameters: dict[str, str]


def brief(ask: Ask, request: str) -> Briefing:
    lab = ask("describe")
    available = [each for each in lab["operations"] if each["available"]]
    devices = _devices(ask, request, {name for each in available for name in each["classes"]})
    names = [each["name"] for each in available] + list(_PLAIN if devices else _PLAIN[-1:])
    steps = _steps(names, with_device=bool(devices))
    stock = _stock(ask)
    lines = [_RULES, "Steps:"]
    lines += [
        f"{name}({', '.join(list(s['properties'])[1:])}): {s['description']}" for name, s in steps.items()
    ]
    lines += [f"Device {name}: {json.dumps(each, ensure_ascii=False)}" for name, each in devices.items()]
    lines += ["Labware: " + "; ".join(_labware(*each) for each in stock)] if stock else []
    lines += [f"Rule: {each['require']}" for each in lab["plan_rules"]]
    return Briefing(
        "\n".join(lines),
        (_EXAMPLE[0], json.dumps(_EXAMPLE[1])),
        _schema(list(steps.values())),
        frozenset(name for _, held in stock for name in held),
        {
            tuple(part.casefold() for part in (device, *name.split("."))): unit
            for device, each in devices.items()
            for name, unit in (each["properties"] | each["parameters"]).items()
        },
    )


def _devices(ask: Ask, request: str, served: set[str]) -> dict[str, _Abilities]:
    """Those that the request names, then those that no operation can use."""
    found, page = list[DeviceSummary](), 1
    while page:
        listed = ask("discover", page=page)
        found += map(DeviceSummary.model_validate, listed["devices"])
        page = listed["next_page"]
    named = [each.name for each in found if stands_in(each.name, request)]
    others = [each.name for each in found if each.class_ not in served]
    described = {
        name: ask("describe", device=name) for name in [*dict.fromkeys(named + others)][:_MAX_DEVICES]
    }
    # A gateway cannot say what the devices of a bench that is away can do.
    return {
        name: _abilities(DeviceDescription.model_validate(each))
        for name, each in described.items()
        if "actions" in each
    }


def _abilities(device: DeviceDescription) -> _Abilities:
    return _Abilities(
        properties={name: each.unit or each.type for name, each in device.properties.items()},
        settable=[name for name, each in device.properties.items() if each.access == "get_set"],
        actions=list(device.actions),
        parameters={
            f"{action}.{name}": each.unit or each.type
            for action, declared in device.actions.items()
            for name, each in declared.parameters.items()
        },
    )


def _stock(ask: Ask) -> list[tuple[LabwareSummary, dict[str, str]]]:
    """Each piece of labware, with the first well of each substance in it."""
    stock, listed = [], InventoryOverview.model_validate(ask("inventory")).labware
    for labware in [each for each in listed if each.tips_left is None][:_MAX_LABWARE]:
        held: dict[str, str] = {}
        for well in map(
            WellContents.model_validate, ask("inventory", labware=labware.barcode).get("wells", ())
        ):
            for name in filter(None, (each.substance for each in well.contents)):
                held.setdefault(name, well.well)
        stock.append((labware, held))
    return stock


def _labware(labware: LabwareSummary, held: dict[str, str]) -> str:
    contents = [f"{well} {name}" for name, well in held.items()][:_MAX_SUBSTANCES]
    return f"{labware.barcode} ({', '.join([labware.kind, *contents])})"


def _closed(properties: Mapping[str, object], required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _steps(names: list[str], *, with_device: bool) -> dict[str, Json]:
    """The published schema, without what providers and local servers cannot hold a model to."""
    steps = {}
    for kind in plan_schema()["properties"]["operation_sequence"]["items"]["oneOf"]:
        if (name := kind["properties"]["step"]["const"]) in names:
            own = {key: _lean(each) for key, each in kind["properties"].items() if key not in _NAMING}
            own |= {"args": {"type": "object", "additionalProperties": True}} if name == "invoke" else {}
            own |= {"step": {"type": "string", "enum": [name]}} | ({"device": _TEXT} if with_device else {})
            steps[name] = _closed(own, kind["required"]) | {"description": kind["description"]}
    return steps


def _lean(schema: Json) -> Json:
    """A quantity is text, so that the model copies it and code converts it."""
    if "$ref" in schema:
        inner = plan_schema()["$defs"][schema["$ref"].rpartition("/")[2]]
        return _closed(
            {k: _lean(v) for k, v in inner.get("properties", {}).items()}, inner.get("required", [])
        )
    if schema.get("type") == ["number", "string"]:
        return _TEXT
    if "array" in schema.get("type", ()):
        return {"type": "array", "items": _TEXT}
    return {key: schema[key] for key in ("type", "anyOf", "additionalProperties") if key in schema}


def _schema(steps: Sequence[object]) -> Json:
    number = {"type": "number"}
    span = _closed(dict.fromkeys(("from", "to", "step"), number), ["from", "to", "step"])
    sample = _closed(dict.fromkeys(("solvent", "compound", "volume_ul", "mass_mg"), _TEXT), ["solvent"])
    plan = {
        "operation_sequence": {"type": "array", "items": {"anyOf": steps}},
        "temperatures": {"anyOf": [span, {"type": "array", "items": number}]},
        "samples": {"type": "array", "items": sample},
    }
    reply = {
        "plan": {"anyOf": [_closed(plan, ["operation_sequence"]), {"type": "null"}]},
        "assumptions": {"type": "array", "items": _TEXT},
        "question": _TEXT,
    }
    return _closed(reply, list(reply))
