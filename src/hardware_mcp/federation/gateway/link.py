"""The link to one bench: its public HTTP API, called with the gateway's token for a named caller."""

import asyncio
import json
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, cast

import aiohttp
import pydantic_core
from pydantic import TypeAdapter, ValidationError

from hardware_mcp.api.messages import refusal_of
from hardware_mcp.api.operation import Operation, RequestT, ResultT
from hardware_mcp.model.access import CALLER_HEADER, Caller, Grant
from hardware_mcp.model.errors import Json, Refused, quoted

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


@dataclass(frozen=True)
class Call(Generic[RequestT, ResultT]):
    """One caller's request of one operation."""

    operation: Operation[RequestT, ResultT]
    caller: Caller
    request: RequestT

    @property
    def params(self) -> Json:
        """Only what was given, so that a bench of another release applies its own defaults."""
        return self.request.model_dump(exclude_unset=True, by_alias=True, warnings=False)


_adapter: Callable[[object], TypeAdapter[Any]] = cache(TypeAdapter)


def parse_result(result: type[ResultT], answer: object) -> ResultT:
    """`result` may be a union."""
    return cast(ResultT, _adapter(result).validate_python(answer))


def _grant_on(bench: str, grant: Grant) -> Grant:
    """A gateway's grants name a bench's devices as BENCH/NAME, and its own by their plain names."""
    if grant.devices is None:
        return grant
    prefix, names = f"{bench.casefold()}/", map(str.casefold, grant.devices)
    there = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
    return grant.model_copy(update={"devices": there})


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

    async def call(self, call: Call[RequestT, ResultT], timeout_s: float) -> ResultT:
        """`timeout_s` counts beyond the request's own `wait_s`."""
        operation, params = call.operation, call.params
        answer = await self.post(operation.name, call.caller, params, timeout_s + params.get("wait_s", 0))
        return self.parse(operation.result, answer)

    async def ping(self, caller: Caller, timeout_s: float) -> None:
        await self.post("ping", caller, {}, timeout_s)

    def parse(self, result: type[ResultT], answer: object) -> ResultT:
        """A malformed answer is this bench's failure, so it spoils no other's."""
        try:
            return parse_result(result, answer)
        except ValidationError as invalid:
            error = invalid.errors(include_input=False)[0]
            why = quoted(f"{'.'.join(map(str, error['loc']))}: {error['msg']}", 150)
            raise Lost(self._bench, f"sent an answer that cannot be understood: {why}") from None

    async def post(self, operation: str, caller: Caller, params: object, timeout_s: float) -> Json:
        """An action's record is returned whatever its status. Any other refusal is raised."""
        session, url = self._open(), f"{self.address.url}/api/{operation}"
        data = json.dumps(params, ensure_ascii=False, separators=(",", ":")).encode()
        headers, body = {CALLER_HEADER: self._delegation(caller)}, bytearray()
        try:
            async with asyncio.timeout(timeout_s) as deadline:
                self._deadlines.add(deadline)
                try:
                    async with session.post(url, data=data, headers=headers, allow_redirects=False) as answer:
                        while piece := await answer.content.readany():
                            body += piece
                            if len(body) > MAX_ANSWER_BYTES:
                                raise Lost(self._bench, f"answered with more than {MAX_ANSWER_BYTES} bytes")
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
        return self._decode(answer.status, body)

    def _decode(self, status: int, body: bytearray) -> Json:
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
            reason = f"{error['message']} {error['hint']}"[:500].rstrip(".")
            raise Unreached(self._bench, f"does not let this gateway in: {reason}")
        raise refusal_of(error)

    def abort_calls(self) -> None:
        """End every call that waits for an answer."""
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    async def aclose(self) -> None:
        self.abort_calls()
        if self._session:
            await self._session.close()

    def _delegation(self, caller: Caller) -> str:
        grants = [_grant_on(self._bench, grant) for grant in caller.grants]
        claim = {
            "name": caller.name,
            "role": caller.role,
            "via": caller.via,
            "grants": [grant.model_dump(exclude_defaults=True) for grant in grants],
            "allow": None if caller.allow is None else sorted(caller.allow),
            "has_token": caller.token_id is not None,
            "stdio": caller.stdio,
        }
        claim |= {"rules": [rule.model_dump() for rule in caller.rules]} if caller.rules else {}
        return json.dumps(claim, separators=(",", ":"))

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            token = self.address.token
            if not (token.isascii() and token.isprintable()):
                raise Unreached(self._bench, "has a token that is not one")
            try:
                trust = _trusting(self.address.ca) if self.address.url.startswith("https") else True
            except (ssl.SSLError, TypeError, ValueError):
                raise Unreached(self._bench, "has a `ca` that is not a certificate in PEM") from None
            self._session = aiohttp.ClientSession(
                # With no limit, a stop never waits for a connection. `RemoteClient` bounds the other calls.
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
