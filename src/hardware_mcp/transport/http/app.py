"""The routes."""

from codecs import BOM_UTF8
from functools import partial

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hardware_mcp.api.messages import decode
from hardware_mcp.api.service import Service
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.transport.console import files
from hardware_mcp.transport.http import api, artifacts, monitoring, registration
from hardware_mcp.transport.http.guard import KnownHostsOnly, Rejected, identify, read_body, respond
from hardware_mcp.transport.http.sessions import Sessions
from hardware_mcp.transport.mcp.stream import unreadable


def application(service: Service, sessions: StreamableHTTPSessionManager) -> ASGIApp:
    browsers, mcp = Sessions(service), _Mcp(service, sessions)
    app = Starlette(
        routes=[
            Route("/api/{operation}", partial(api.call, service), methods=["POST"]),
            Route("/artifacts", partial(artifacts.put, service), methods=["POST"]),
            Route("/artifacts/{id}", partial(artifacts.get, service)),
            Route("/openapi.json", partial(api.describe, service)),
            Route("/join", partial(registration.join, service), methods=["POST"]),
            Route("/health", partial(monitoring.health, service)),
            Route("/metrics", monitoring.Metrics(service).serve),
            Route("/mcp", mcp),
            Route("/mcp/", mcp),
            Route("/", files.serve),
            Route("/console/{file:path}", files.serve),
            Route("/sign-in", browsers.sign_in, methods=["POST"]),
            Route("/sign-out", browsers.sign_out, methods=["POST"]),
        ],
        exception_handlers={Rejected: _rejected, HTTPException: _no_route, ClientDisconnect: _gone},
    )
    # Behind a TLS proxy, its redirect would send the request again in clear text.
    app.router.redirect_slashes = False
    return KnownHostsOnly(browsers.around(app), service)


class _Mcp:
    def __init__(self, service: Service, sessions: StreamableHTTPSessionManager) -> None:
        self._service = service
        self._sessions = sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        caller = request.state.caller = identify(self._service, request, "mcp")
        # The SDK lets only the user that opened a session use it.
        scope["user"] = AuthenticatedUser(
            AccessToken(token="", client_id=caller.name, subject=caller.token_id, scopes=[])
        )
        body = await read_body(request)
        if request.method == "POST":
            try:
                decode(body)
            except Refused as refusal:
                return await respond(400, unreadable(body, refusal))(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body.removeprefix(BOM_UTF8)}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._sessions.handle_request(scope, receive_again, send)


async def _rejected(request: Request, error: Exception) -> Response:
    assert isinstance(error, Rejected)
    return error.response


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    refusal = Refused(
        "not_found",
        f"There is no {request.method} {quoted(request.scope['path'])}.",
        hint="Use POST /api/OPERATION, GET /openapi.json, or MCP at /mcp.",
    )
    return respond(error.status_code, refusal.answer(), dict(error.headers or {}))


async def _gone(request: Request, error: Exception) -> Response:
    return Response(status_code=400)
