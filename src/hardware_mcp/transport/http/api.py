"""`POST /api/{operation}`, and its OpenAPI description."""

import asyncio
import inspect
from collections.abc import Iterable
from importlib.metadata import version

from pydantic.json_schema import models_json_schema
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from hardware_mcp.api.messages import decode, encode_in_turns
from hardware_mcp.api.operation import AnyOperation
from hardware_mcp.api.service import Service
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.transport.http.guard import Rejected, identify, read_body, respond

_REFUSALS = {
    "invalid_argument": 400,
    "not_permitted": 403,
    "not_found": 404,
    "limit_exceeded": 422,
    "rate_limited": 429,
    "unavailable": 503,
}
_CONFLICT = 409


def status_of(answer: Json) -> int:
    """An action that failed is a 200: on a 5xx, proxies and clients send a request again by themselves."""
    if answer.get("status") == "refused":
        return _REFUSALS.get(answer["error"]["code"], _CONFLICT)
    return 202 if answer.get("status") in ("running", "awaiting_approval") else 200


async def call(service: Service, request: Request) -> Response:
    caller = identify(service, request, "sdk")
    try:
        params = decode((await read_body(request)).strip() or b"{}")
    except Refused as refusal:
        raise Rejected(400, refusal) from None
    # A caller that has gone must not stay in the queue for a lease. Its action goes on regardless.
    answer = asyncio.create_task(service.call(caller, request.path_params["operation"], params))
    gone = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return respond(status_of(answer.result()), await encode_in_turns(answer.result()))
    finally:
        answer.cancel()
        gone.cancel()


async def describe(service: Service, request: Request) -> Response:
    identify(service, request, "sdk")
    return respond(200, openapi(service.operations.values()))


def _json(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


_TEXT = {"type": "string"}
_ERROR = {"code": _TEXT, "origin": _TEXT, "message": _TEXT, "hint": _TEXT}
_REFUSAL = {
    "type": "object",
    "required": ["status", "error"],
    "properties": {
        "status": {"const": "refused"},
        "error": {"type": "object", "required": list(_ERROR), "properties": _ERROR},
    },
}
_REFUSED = {"description": "Refused: nothing was sent.", **_json({"$ref": "#/components/schemas/Refusal"})}
_RESPONSES = {
    "200": {
        "description": "The result. In a record, `status` says how it ended.",
        **_json({"type": "object"}),
    },
    "202": {"description": "Running, or awaiting approval: call `wait`.", **_json({"type": "object"})},
    "4XX": _REFUSED,
    "503": _REFUSED,
}
_ARTIFACTS = {
    "/artifacts": {
        "post": {
            "operationId": "artifact_put",
            "description": "Store the body as an artifact.\n\nLeast role: agent.",
            "parameters": [
                {"name": "name", "in": "query", "required": True, "schema": _TEXT},
                {"name": "media_type", "in": "query", "schema": _TEXT},
            ],
            "requestBody": {"content": {"application/octet-stream": {}}},
            "responses": {
                "200": {"description": "Its `id`, `name` and `size`.", **_json({"type": "object"})},
                "4XX": _REFUSED,
                "503": _REFUSED,
            },
        }
    },
    "/artifacts/{id}": {
        "get": {
            "operationId": "artifact_get",
            "description": "A whole artifact.\n\nLeast role: viewer.",
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": _TEXT}],
            "responses": {
                "200": {"description": "Its bytes, under its own media type.", "content": {"*/*": {}}},
                "4XX": _REFUSED,
                "503": _REFUSED,
            },
        }
    },
}


def openapi(operations: Iterable[AnyOperation]) -> Json:
    operations = list(operations)
    references, schemas = models_json_schema(
        [(each.request, "validation") for each in operations], ref_template="#/components/schemas/{model}"
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Hardware MCP", "version": version("hardware-mcp")},
        "security": [{"token": []}],
        "paths": {
            f"/api/{each.name}": {
                "post": {
                    "operationId": each.name,
                    "description": f"{inspect.getdoc(each.request)}\n\nLeast role: {each.role}.",
                    "requestBody": _json(references[each.request, "validation"]),
                    "responses": _RESPONSES,
                }
            }
            for each in operations
        }
        | _ARTIFACTS,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {**schemas["$defs"], "Refusal": _REFUSAL},
        },
    }
