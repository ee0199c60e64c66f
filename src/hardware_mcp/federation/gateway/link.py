"""The way to one bench: its public HTTP API, called with the gateway's token for a named caller."""

import asyncio
import json
import ssl
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pydantic_core

from hardware_mcp.api.messages import refusal_of
from hardware_mcp.model.access import CALLER_HEADER, Caller, Grant
from hardware_mcp.model.errors import Json, Refused

if TYPE_CHECKING:
    import aiohttp

MAX_ANSWER_BYTES = 8 * 1024 * 1024
_CONNECT_S = 3.0
# A bench drops a connection that has been idle for 5 s, and a write that crossed that would be unknown.
_KEEP_ALIVE_S = 3.0
_HINT = "Its devices are OFFLINE here until it is back. `hwmcp bench list` shows each bench."


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(repr=False)
    ca: str | None = field(default=None, repr=False)
    """In PEM."""


class LinkError(Refused):
    def __init__(self, bench: str, problem: str) -> None:
        super().__init__("device_offline", f"The bench {bench} {problem}.", hint=_HINT)


class Unreached(LinkError):
    """The bench did not get the request, or did not let it in."""


class Lost(LinkError):
    """The request may have been carried out, and no usable answer came."""


def grants_on(bench: str, grants: tuple[Grant, ...]) -> list[Json]:
    """A gateway's grants name a bench's devices as BENCH/NAME, and its own by their plain names."""
    prefix = f"{bench.casefold()}/"

    def there(grant: Grant) -> Json:
        if grant.devices is None:
            return {}
        names = map(str.casefold, grant.devices)
        return {"devices": [name.removeprefix(prefix) for name in names if name.startswith(prefix)]}

    return [grant.model_dump(exclude_defaults=True) | there(grant) for grant in grants]


class Link:
    """It uses no proxy and follows no redirect, so the token goes to this host alone. It repeats nothing."""

    def __init__(self, bench: str, address: Address) -> None:
        self.address = address
        self.last_size = 0
        """Of the answer that ended last, whole or not."""
        self._bench = bench
        self._session: aiohttp.ClientSession | None = None
        self._deadlines: set[asyncio.Timeout] = set()

    @property
    def in_flight(self) -> int:
        return len(self._deadlines)

    async def call(self, caller: Caller, operation: str, params: Json, timeout_s: float) -> Json:
        """As the operation itself: a record is returned whatever its status, and another refusal raised."""
        return self._parse(*await self._exchange(caller, operation, params, timeout_s))

    async def _exchange(
        self, caller: Caller, operation: str, params: Json, timeout_s: float
    ) -> tuple[int, bytearray]:
        import aiohttp

        session, url = self._open(), f"{self.address.url}/api/{operation}"
        data = json.dumps(params, ensure_ascii=False, separators=(",", ":")).encode()
        headers, body = {CALLER_HEADER: self._claim(caller)}, bytearray()
        try:
            async with asyncio.timeout(timeout_s) as deadline:
                self._deadlines.add(deadline)
                try:
                    async with session.post(url, data=data, headers=headers, allow_redirects=False) as answer:
                        while piece := await answer.content.readany():
                            body += piece
                            if len(body) > MAX_ANSWER_BYTES:
                                raise Lost(self._bench, f"answered with more than {MAX_ANSWER_BYTES} bytes")
                        return answer.status, body
                finally:
                    self._deadlines.discard(deadline)
                    self.last_size = len(body)
        except aiohttp.ClientConnectorCertificateError as error:
            raise Unreached(self._bench, f"is not trusted: {error.certificate_error}") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            why = getattr(error, "strerror", None) or "it does not accept a connection"
            raise Unreached(self._bench, f"cannot be reached at {self.address.url}: {why}") from None
        except TimeoutError:
            raise Lost(self._bench, "did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Lost(self._bench, f"broke off its answer ({type(error).__name__})") from None

    def _parse(self, status: int, body: bytearray) -> Json:
        try:
            answer = pydantic_core.from_json(body, allow_inf_nan=False)
        except ValueError:
            answer = None
        refused = isinstance(answer, dict) and answer.get("status") == "refused"
        if not isinstance(answer, dict) or not (_is_error(answer.get("error")) if refused else status < 300):
            raise Lost(self._bench, f"answered HTTP {status}, and not as a lab does")
        if not refused or "action_id" in answer:
            return answer
        error = answer["error"]
        if status == 401:
            said = f"{error['message']} {error['hint']}"[:500].rstrip(".")
            raise Unreached(self._bench, f"does not let this gateway in: {said}")
        raise refusal_of(error)

    def give_up(self) -> None:
        """End every call that waits for an answer."""
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    async def close(self) -> None:
        self.give_up()
        if self._session:
            await self._session.close()

    def _claim(self, caller: Caller) -> str:
        claim = {
            "name": caller.name,
            "role": caller.role,
            "via": caller.via,
            "grants": grants_on(self._bench, caller.grants),
            "allow": None if caller.allow is None else sorted(caller.allow),
            "has_token": caller.token_id is not None,
            "stdio": caller.stdio,
        }
        claim |= {"rules": [each.model_dump() for each in caller.rules]} if caller.rules else {}
        return json.dumps(claim, separators=(",", ":"))

    def _open(self) -> "aiohttp.ClientSession":
        import aiohttp

        if self._session is None:
            token = self.address.token
            if not (token.isascii() and token.isprintable()):
                raise Unreached(self._bench, "has a token that is not one")
            try:
                trust = _trusting(self.address.ca) if self.address.url.startswith("https") else True
            except (ssl.SSLError, TypeError, ValueError):
                raise Unreached(self._bench, "has a `ca` that is not a certificate in PEM") from None
            self._session = aiohttp.ClientSession(
                # With no limit, a stop never waits for a connection. `Bench` bounds the other calls.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S, ssl=trust),
                headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
                skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
                timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_S),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
            )
        if self._session.closed:
            raise Unreached(self._bench, "is no longer linked")
        return self._session


def _trusting(ca: str | None) -> ssl.SSLContext:
    if ca == "":
        raise ValueError("Python would take an empty file for none, and trust the system's.")
    context = ssl.create_default_context(cadata=ca)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The bench's own certificate is enough.
    return context


def _is_error(error: object) -> bool:
    keys = ("code", "origin", "message", "hint")
    return isinstance(error, dict) and all(isinstance(error.get(key), str) for key in keys)
