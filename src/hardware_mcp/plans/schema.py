"""The published JSON Schema of a plan. Agents read it in a tool result, so it is kept short."""

from collections.abc import Collection
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from hardware_mcp.analysis.method import AnalysisMethod
from hardware_mcp.model.errors import Json
from hardware_mcp.model.record import Record
from hardware_mcp.plans.campaign import Campaign
from hardware_mcp.plans.design import PlanKeys
from hardware_mcp.plans.language import OperationKeys, StepKeys
from hardware_mcp.plans.parser import heading_with
from hardware_mcp.plans.registry import ANALYSES, STEPS
from hardware_mcp.plans.step import Operation, PlanStep


class _Lean(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "string"}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        shown = schema.get("default") not in (None, "", [], {})
        return super().default_schema(schema) if shown else self.generate_inner(schema["schema"])


class OperationSummary(Record):
    name: str
    classes: list[str]
    available: bool
    """Whether the lab has a device of one of them."""


@cache
def plan_schema() -> Json:
    """It imports every plugin, as `operations` does."""
    extensions = tuple(dict.fromkeys(STEPS.all(PlanKeys).values()))
    plan, common = _of(heading_with(extensions)), _of(StepKeys)["properties"]

    def kind(key: str, name: str, model: type[BaseModel], is_shipped: bool) -> Json:
        # A plugin's definitions get a prefix, so that none takes the place of another.
        schema = _of(model, "" if is_shipped else f"{name}.")
        plan["$defs"] |= schema.get("$defs", {})
        own = {key: each for key, each in schema["properties"].items() if key not in common}
        if issubclass(model, Operation):
            own |= {key: {"$ref": f"#/$defs/{key}"} for key in ("device", "args")}
        return {
            "description": schema.get("description", ""),
            "properties": {key: {"const": name}, **own},
            "required": [key, *schema.get("required", ())],
        }

    kinds = {name: kind("step", name, model, STEPS.is_shipped(name)) for name, model in _steps().items()}
    if methods := ANALYSES.all(AnalysisMethod):
        kinds["analyze"]["oneOf"] = [kind("method", name, each, False) for name, each in methods.items()]
    step = {"type": "object", "properties": common, "patternProperties": plan["patternProperties"]}
    step |= {"oneOf": list(kinds.values()), "unevaluatedProperties": False}
    plan["$defs"] |= {key: _of(OperationKeys)["properties"][key] for key in ("device", "args")}
    plan["properties"]["operation_sequence"] = {"type": "array", "minItems": 1, "items": step}
    plan["properties"]["cleanup"] = {
        "description": "Steps that run however the run ends, unless a stop is latched.",
        "type": "array",
        "items": {"$ref": "#/properties/operation_sequence/items"},
    }
    plan["properties"]["campaign"] = campaign = _of(Campaign)
    plan["$defs"] |= campaign.pop("$defs")
    plan["required"].append("operation_sequence")
    if problems := STEPS.problems() + ANALYSES.problems():
        plan["$comment"] = " ".join(problems)
    return {"$schema": _Lean.schema_dialect, **plan, "title": "Plan"}


def operations(classes: Collection[str]) -> list[OperationSummary]:
    """The named operations, for a lab with devices of these classes."""
    return [
        OperationSummary(
            name=name, classes=list(each.classes), available=any(c in classes for c in each.classes)
        )
        for name, each in _steps().items()
        if issubclass(each, Operation)
    ]


def _steps() -> dict[str, type[PlanStep]]:
    return dict(sorted(STEPS.all(PlanStep).items(), key=lambda each: (each[1].position, each[0])))


def _of(model: type[BaseModel], prefix: str = "") -> JsonSchemaValue:
    schema = model.model_json_schema(schema_generator=_Lean, ref_template=f"#/$defs/{prefix}{{model}}")
    if "$defs" in schema:
        schema["$defs"] = {prefix + name: each for name, each in schema["$defs"].items()}
    return schema
