"""What every HTTP request must pass: its Host, its Origin, its token and its size."""

import ipaddress
from urllib.parse import unquote, urlsplit

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from hardware_mcp.api.messages import MAX_REQUEST_BYTES, encode, too_large
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import CALLER_HEADER, Caller, Credentials, Delegation
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.lab import is_loopback
from hardware_mcp.model.protocol import Via


class Rejected(Exception):
    """Ends a request with an HTTP status and a refusal."""

    def __init__(self, status: int, refusal: Refused, headers: dict[str, str] | None = None) -> None:
        super().__init__(refusal.message)
        self.response = respond(status, refusal.answer(), headers)


def respond(status: int, body: Json | bytes, headers: dict[str, str] | None = None) -> Response:
    always = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(
        body if isinstance(body, bytes) else encode(body),
        status,
        always | (headers or {}),
        "application/json",
    )


def _name(authority: str) -> str:
    """The host in `name`, `name:port` or `scheme://name:port`; empty if it is anything else."""
    try:
        return str(ipaddress.ip_address(authority))
    except ValueError:
        pass
    try:
        parts = urlsplit(authority if "://" in authority else f"//{authority}")
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""


class KnownHostsOnly:
    """Keeps other sites' pages out, also when their name has been pointed at this machine."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Request(scope).headers
        claims = [("Host", each) for each in headers.getlist("host") or [""]]
        claims += [("Origin", each) for each in headers.getlist("origin")]
        for header, value in claims:
            if not self._known(_name(value)):
                refusal = Refused(
                    "not_permitted",
                    f"The {header} {quoted(value)} is not one of this lab's.",
                    hint="An operator can add the name to http.allowed_hosts in lab.yaml and apply it.",
                )
                return await respond(403, refusal.answer())(scope, receive, send)
        return await self._app(scope, receive, send)

    def _known(self, name: str) -> bool:
        settings = self._service.policy.settings.http
        named = {_name(each) for each in (settings.host, *settings.allowed_hosts)} - {"", "0.0.0.0", "::"}
        return is_loopback(name) or name in named


def identify(service: Service, request: Request, via: Via) -> Caller:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    try:
        if scheme.lower() != "bearer" or not token.strip():
            raise Refused(
                "not_permitted",
                "HTTP needs a token.",
                hint="Send `Authorization: Bearer TOKEN`. An operator makes one with `hwmcp token create`.",
            )
        agent = unquote(request.headers.get("x-hwmcp-agent", "")) or None
        delegation = _delegation(request) if via == "sdk" else None
        return service.identify(Credentials(via=via, token=token.strip(), agent=agent, delegation=delegation))
    except Refused as refusal:
        raise Rejected(401, refusal, {"WWW-Authenticate": "Bearer"}) from None


def _delegation(request: Request) -> Delegation | None:
    claim = request.headers.get(CALLER_HEADER)
    try:
        return None if claim is None else Delegation.model_validate_json(claim)
    except ValidationError:
        hint = "Run the same release on the gateway and on the bench."
        raise Refused("not_permitted", f"{CALLER_HEADER} cannot be understood.", hint=hint) from None


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise Rejected(413, too_large())
    return bytes(body)
