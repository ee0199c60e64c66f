"""`POST /api/{operation}`, and the HTTP status of each answer."""

import asyncio

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from hardware_mcp.api.messages import decode, encode_in_chunks
from hardware_mcp.api.service import Service
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.transport.http.guard import Rejected, identify, read_body, respond
from hardware_mcp.transport.http.openapi import openapi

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
        return respond(status_of(answer.result()), await encode_in_chunks(answer.result()))
    finally:
        answer.cancel()
        gone.cancel()


async def describe(service: Service, request: Request) -> Response:
    identify(service, request, "sdk")
    return respond(200, await asyncio.to_thread(openapi))
