"""The OpenAPI description of the HTTP API, made from the operations' declarations."""

import inspect
from functools import cache
from importlib.metadata import version
from typing import Literal

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import core_schema

from hardware_mcp.api.operation import declared_operations
from hardware_mcp.model.actions import Artifact, ErrorInfo
from hardware_mcp.model.errors import Json
from hardware_mcp.model.record import Record


class Refusal(Record):
    """Nothing was sent. The refusal of a `set` or an `invoke` is a whole `ActionRecord`."""

    status: Literal["refused"]
    error: ErrorInfo


class _Schemas(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_field_schema(self, schema: core_schema.ModelField) -> Json:
        """A key that is `Omitted` is never null."""
        match schema["schema"]:
            case {"default": None, "schema": {"type": "nullable", "schema": inner}}:
                if "serialization_exclude_if" in schema:
                    return self.generate_inner(inner)
        return super().model_field_schema(schema)


@cache
def openapi() -> Json:
    operations = declared_operations().values()
    types: set[tuple[type, JsonSchemaMode]] = {(Refusal, "serialization"), (Artifact, "serialization")}
    for operation in operations:
        types |= {(operation.request, "validation"), (operation.result, "serialization")}
    schemas, definitions = TypeAdapter.json_schemas(
        [(kind, mode, TypeAdapter(kind)) for kind, mode in types],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Schemas,
    )

    def responses(result: type) -> Json:
        refused = _body(schemas[Refusal, "serialization"], description="Refused: nothing was sent.")
        schema = schemas[result, "serialization"]
        return {
            "200": _body(schema, description="The result. In a record, `status` says how it ended."),
            "202": _body(schema, description="Running, or awaiting approval: call `wait`."),
            "4XX": refused,
            "503": refused,
        }

    paths: Json = {
        f"/api/{operation.name}": {
            "post": {
                "operationId": operation.name,
                "description": f"{inspect.getdoc(operation.request)}\n\nLeast role: {operation.role}.",
                "requestBody": _body(schemas[operation.request, "validation"]),
                "responses": responses(operation.result),
            }
        }
        for operation in operations
    }
    text, of_artifact = {"type": "string"}, responses(Artifact)
    del of_artifact["202"]
    paths["/artifacts"] = {
        "post": {
            "operationId": "artifact_put",
            "description": "Store the body as an artifact.\n\nLeast role: agent.",
            "parameters": [
                {"name": "name", "in": "query", "required": True, "schema": text},
                {"name": "media_type", "in": "query", "schema": text},
            ],
            "requestBody": {"content": {"application/octet-stream": {}}},
            "responses": of_artifact,
        }
    }
    content = {"description": "Its bytes, under its own media type.", "content": {"*/*": {}}}
    paths["/artifacts/{id}"] = {
        "get": {
            "operationId": "artifact_get",
            "description": "A whole artifact.\n\nLeast role: viewer.",
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": text}],
            "responses": of_artifact | {"200": content},
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Hardware MCP", "version": version("hardware-mcp")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": definitions["$defs"],
        },
    }


def _body(schema: Json, **more: str) -> Json:
    return {**more, "content": {"application/json": {"schema": schema}}}
