"""A request model as a flat schema that every client can take, in few bytes."""

from typing import Any

from hardware_mcp.api.operation import Request
from hardware_mcp.model.errors import Json

# Clients drop bounds, and every byte is paid for in each conversation. A refusal gives the valid range.
_KEPT = ("type", "enum", "description", "default")
_SCALARS = ["number", "boolean", "string"]


def one_line(text: str) -> str:
    return " ".join(text.split())


def input_schema(request: type[Request]) -> Json:
    schema = request.model_json_schema()
    flat = _flat(schema, schema.get("$defs", {}))
    flat.pop("description", None)
    return {**flat, "properties": flat.get("properties", {}), "additionalProperties": False}


def _flat(schema: Json, definitions: Json) -> Json:
    if "$ref" in schema:
        schema = {**definitions[schema["$ref"].rpartition("/")[2]], **schema}
    flat: Json = {}
    if "anyOf" in schema:
        flat = _one_of([_flat(each, definitions) for each in schema["anyOf"] if each.get("type") != "null"])
    flat |= {key: schema[key] for key in _KEPT if _says_something(schema.get(key))}
    flat.setdefault("type", _SCALARS)
    if "const" in schema:
        flat["enum"] = [schema["const"]]
    if "description" in flat:
        flat["description"] = one_line(flat["description"])
    if flat["type"] == "array":
        flat.setdefault("items", _flat(schema.get("items", {}), definitions))
    if schema.get("properties"):
        flat["properties"] = {name: _flat(each, definitions) for name, each in schema["properties"].items()}
    if "required" in schema:
        flat["required"] = schema["required"]
    return flat


def _says_something(value: Any) -> bool:
    return value is not False and value not in (None, "", [], {})


def _one_of(options: list[Json]) -> Json:
    """Where a structure may also come as text, agents are shown the structure."""
    for option in options:
        if option["type"] in ("object", "array") or len(options) == 1:
            return option
    types = list(dict.fromkeys("number" if each["type"] == "integer" else each["type"] for each in options))
    return {"type": types if len(types) > 1 else types[0]}
