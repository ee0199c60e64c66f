"""The daemon's HTTP API."""

import http.client
import ipaddress
import select
import socket
import time
from collections.abc import Callable
from urllib.parse import quote, urlsplit

from hardware_mcp.client.record import Record, parse, refusal

_CONNECT_TIMEOUT_S = 10
# A server drops an idle connection after some seconds, and a write that crosses that would be unknown.
_FRESH_S = 1


class HttpChannel:
    """Uses no proxy and follows no redirect, so the token goes to this host alone."""

    def __init__(self, connection: http.client.HTTPConnection, prefix: str, headers: dict[str, str]) -> None:
        connection.connect()
        self.socket: socket.socket = connection.sock
        self._connection = connection
        self._prefix = prefix
        self._headers = headers
        self._used_at = time.monotonic()

    def exchange(self, operation: str, params: bytes) -> Record:
        try:
            path = f"{self._prefix}/api/{quote(operation, safe='')}"
            self._connection.request("POST", path, params, self._headers)
            with self._connection.getresponse() as response:
                body = response.read()
        except http.client.HTTPException as error:
            raise ValueError(f"a broken HTTP answer ({type(error).__name__})") from None
        self._used_at = time.monotonic()
        try:
            answer = parse(body)
            # A lab's only error is a refusal. A proxy's may be JSON with a `status` too.
            if response.status < 300 or answer.get("status") == "refused":
                return answer
        except ValueError:
            pass
        if 300 <= response.status < 500:
            message = f"The server answered HTTP {response.status}, and not as a lab does."
            raise refusal("unavailable", message, hint="Give the URL that `hwmcp status` shows.")
        raise ValueError(f"HTTP {response.status} without a result")

    def reusable(self) -> bool:
        if self._connection.sock is None or time.monotonic() - self._used_at > _FRESH_S:
            return False
        try:
            return not select.select([self.socket], [], [], 0)[0]
        except ValueError:
            return False

    def close(self) -> None:
        self._connection.close()


def dialler(url: str, token: str | None) -> Callable[[str, bool], HttpChannel]:
    secure, host, port, prefix = _split(url)
    if token is None or not (token.isascii() and token.isprintable()):
        hint = "An operator makes one with `hwmcp token create`; put it in HWMCP_TOKEN."
        raise refusal("not_permitted", "A lab's URL needs a valid token.", hint=hint)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection

    def dial(agent: str, start: bool) -> HttpChannel:
        try:
            named = {**headers, "X-HWMCP-Agent": quote(agent, safe="")}
            return HttpChannel(kind(host, port, timeout=_CONNECT_TIMEOUT_S), prefix, named)
        except (OSError, ValueError, http.client.InvalidURL) as error:
            hint = "Check the URL, and that `hwmcp serve` runs there."
            raise refusal("unavailable", f"{host}:{port} cannot be reached: {error}.", hint=hint) from None

    return dial


def _split(url: str) -> tuple[bool, str, int, str]:
    try:
        parts = urlsplit(url)
        port = parts.port
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError
    except ValueError:
        hint = "Write it as https://host:port, and put the token in HWMCP_TOKEN."
        raise refusal("invalid_argument", "That is not a lab's URL.", hint=hint) from None
    secure = parts.scheme == "https"
    if not secure and not _is_loopback(parts.hostname):
        message = "Plain http would show the token to the network."
        raise refusal("not_permitted", message, hint="Use https; http is for this computer only.")
    prefix = quote(parts.path.rstrip("/").removesuffix("/mcp"), safe="/%")
    return secure, parts.hostname, port or (443 if secure else 80), prefix


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
