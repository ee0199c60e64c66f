"""Signing in: a browser trades a token for a session, and its requests then count as that token's.

A session has two halves. The cookie is out of every script's reach. The key is kept by the page and sent as a
header, which no other site can do. The cookie alone would not be enough: browsers also send it to every other
port of the same host.
"""

import hashlib
import secrets
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from hardware_mcp.api.service import Service
from hardware_mcp.model.clock import uptime_s
from hardware_mcp.model.errors import Refused
from hardware_mcp.transport.http.guard import Rejected, identify, respond

KEY_HEADER = "x-hwmcp-session"
IDLE_S, LONGEST_S = 12 * 3600, 7 * 24 * 3600
MAX_SESSIONS = 64
"""Of one token. Its oldest makes room."""


@dataclass
class _Session:
    authorization: str = field(repr=False)
    key: str = field(repr=False)
    began: float
    used: float

    def is_over(self, now: float) -> bool:
        return now - self.used > IDLE_S or now - self.began > LONGEST_S


class Sessions:
    """They are kept in memory only, so a restart of the daemon ends them."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._open: dict[str, _Session] = {}

    async def sign_in(self, request: Request) -> Response:
        _require_own_page(request)
        caller = identify(self._service, request, "sdk")
        now = uptime_s()
        authorization = f"Bearer {request.headers['authorization'].partition(' ')[2].strip()}"
        self._open.pop(request.cookies.get(_cookie_name(request), ""), None)
        self._open = {name: each for name, each in self._open.items() if not each.is_over(now)}
        own = [name for name, each in self._open.items() if each.authorization == authorization]
        for name in own[: 1 - MAX_SESSIONS]:
            del self._open[name]
        cookie, key = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self._open[cookie] = _Session(authorization, key, now, now)
        response = respond(200, {"agent": caller.name, "role": caller.role, "key": key})
        # Behind a proxy, only the Origin tells that the browser's side has TLS.
        secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            _cookie_name(request), cookie, LONGEST_S, secure=secure, httponly=True, samesite="strict"
        )
        return response

    async def sign_out(self, request: Request) -> Response:
        _require_own_page(request)
        self._open.pop(request.cookies.get(_cookie_name(request), ""), None)
        response = respond(200, {"signed_out": True})
        response.delete_cookie(_cookie_name(request), httponly=True, samesite="strict")
        return response

    def around(self, app: ASGIApp) -> ASGIApp:
        """`app`, to which a signed-in browser's requests come with their session's bearer token."""

        async def with_token(scope: Scope, receive: Receive, send: Send) -> None:
            if session := self._presented(Request(scope)):
                scope["headers"] = [*scope["headers"], (b"authorization", session.authorization.encode())]
            await app(scope, receive, send)

        return with_token

    def _presented(self, request: Request) -> _Session | None:
        headers, path, now = request.headers, request.scope["path"], uptime_s()
        if "cookie" not in headers or "authorization" in headers or _is_foreign(request):
            return None
        session = self._open.get(request.cookies.get(_cookie_name(request), ""))
        if session is None or session.is_over(now):
            return None
        # A link cannot send a header. It only reads, and needs the hash of what it reads.
        download = request.method == "GET" and path.startswith("/artifacts/")
        keyed = secrets.compare_digest(headers.get(KEY_HEADER, "").encode(), session.key.encode())
        if not (download or (keyed and path.startswith(("/api/", "/artifacts")))):
            return None
        session.used = now
        return session


def _cookie_name(request: Request) -> str:
    """Two labs on one computer differ by their port, which cookies ignore."""
    return "hwmcp_" + hashlib.sha256(request.headers.get("host", "").encode()).hexdigest()[:8]


def _is_foreign(request: Request) -> bool:
    return request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")


def _require_own_page(request: Request) -> None:
    if _is_foreign(request):
        refusal = Refused("not_permitted", "Another site sent this.", hint="Use the console's own page.")
        raise Rejected(403, refusal)
