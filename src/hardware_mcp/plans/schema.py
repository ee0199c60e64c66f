"""The published JSON Schema of a plan. Agents read it in a tool result, so it is kept short."""

from collections.abc import Collection
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from hardware_mcp.model.errors import Json
from hardware_mcp.plans.campaign import Campaign
from hardware_mcp.plans.language import STEPS, Heading, Operation, Written

_FREE: Json = {"patternProperties": {"^x-": {}}}


class _Lean(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def str_schema(self, schema: Any) -> Json:
        return {"type": "string"}

    def default_schema(self, schema: Any) -> Json:
        said = schema.get("default") not in (None, "", [], {})
        return super().default_schema(schema) if said else self.generate_inner(schema["schema"])


@cache
def plan_schema() -> Json:
    plan, common = _of(Heading), _of(Written)["properties"]
    kinds = []
    for name, model in STEPS.items():
        schema = _of(model)
        plan["$defs"] |= schema.get("$defs", {})
        own = {key: each for key, each in schema["properties"].items() if key not in common}
        if issubclass(model, Operation):
            own |= {key: {"$ref": f"#/$defs/{key}"} for key in ("device", "args")}
        kinds.append(
            {
                "description": schema["description"],
                "properties": {"step": {"const": name}, **own},
                "required": ["step", *schema.get("required", ())],
            }
        )
    step = {"type": "object", "properties": common, **_FREE, "oneOf": kinds, "unevaluatedProperties": False}
    plan["$defs"] |= {key: _of(Operation)["properties"][key] for key in ("device", "args")}
    plan["properties"]["operation_sequence"] = {"type": "array", "minItems": 1, "items": step}
    plan["properties"]["cleanup"] = {
        "description": "Steps that run however the run ends, unless a stop is latched.",
        "type": "array",
        "items": {"$ref": "#/properties/operation_sequence/items"},
    }
    plan["properties"]["campaign"] = campaign = _of(Campaign)
    plan["$defs"] |= campaign.pop("$defs")
    plan["required"].append("operation_sequence")
    return {"$schema": _Lean.schema_dialect, **plan, "title": "Plan"}


def operations(classes: Collection[str]) -> list[Json]:
    """The named operations, and whether a lab with devices of these classes has one for each."""
    return [
        {"name": name, "classes": list(model.classes), "available": any(c in classes for c in model.classes)}
        for name, model in STEPS.items()
        if issubclass(model, Operation)
    ]


def _of(model: type[BaseModel]) -> Json:
    return model.model_json_schema(schema_generator=_Lean)
