"""One caller's link to one daemon. Each call in progress has a connection to itself, so none queues."""

from __future__ import annotations

import contextlib
import json
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from hardware_mcp.client import emergency_stop, folder, local, platform
from hardware_mcp.client.local import Greeting
from hardware_mcp.client.record import Record, refusal, unless_refused, with_record
from hardware_mcp.client.result_types import typed_by_operation
from hardware_mcp.model.errors import LabError, OutcomeUnknown

_READS = {"ping", "discover", "describe", "get", "history", "approvals", "search", "token_list", "wait"}
_READS |= {"view", "artifact_read"}
_SLACK_S = 120
_MAX_IDLE = 4


class Channel(Protocol):
    socket: socket.socket

    def exchange(self, operation: str, params: bytes) -> Record:
        """Raises OSError or ValueError if no answer came."""

    def reusable(self) -> bool: ...

    def close(self) -> None: ...


class Interruption:
    """Lets another thread end the calls and pauses of this one."""

    def __init__(self) -> None:
        self._fired = threading.Event()
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None

    def fire(self) -> None:
        with self._lock:
            self._fired.set()
            if self._socket:
                local.hang_up(self._socket)

    def pause(self, duration_s: float) -> None:
        if self._fired.wait(duration_s):
            raise InterruptedError("The call was cancelled.")

    @contextlib.contextmanager
    def watching(self, connection: socket.socket) -> Iterator[None]:
        with self._lock:
            self.pause(0)
            self._socket = connection
        try:
            yield
        finally:
            with self._lock:
                self._socket = None


INTERRUPTION: ContextVar[Interruption | None] = ContextVar("interruption", default=None)


def pause(duration_s: float) -> None:
    (INTERRUPTION.get() or Interruption()).pause(duration_s)


class Link:
    def __init__(
        self, address: str, agent: str, dial: Callable[[str, bool], Channel], caller: Greeting | None = None
    ) -> None:
        """With a `caller`, the address is a folder on this computer."""
        self.address = address
        self.agent = agent
        self._dial = dial
        self._caller = caller
        self._idle: list[Channel] = []
        self._lock = threading.Lock()
        self._closed = False

    def named(self, agent: str) -> Link:
        return Link(self.address, agent, self._dial, self._caller)

    @typed_by_operation
    def ask(self, operation: str, /, **params: object) -> Record:
        return self.call(operation, params)

    @typed_by_operation
    def ask_if_running(self, operation: str, /, **params: object) -> Record:
        """Starts no daemon: an operator may just have shut it down."""
        return self.call(operation, params, start=False)

    def call(self, operation: str, params: Mapping[str, Any], *, start: bool = True) -> Record:
        """Sends once. Raises Refused if nothing was done, and OutcomeUnknown if that cannot be known."""
        params = {name: value for name, value in params.items() if value is not None}
        arguments = emergency_stop.arguments(params) if operation == "stop" else None
        if self._caller and arguments is not None:
            return self._stop(self._caller | {"agent": self.agent}, arguments)
        body = _encode(params)
        wait_s = params.get("wait_s")
        timeout_s = _SLACK_S + (min(max(0, wait_s), 1e6) if isinstance(wait_s, int | float) else 0)
        channel = self._take_idle() or self._dial(self.agent, start)
        try:
            channel.socket.settimeout(timeout_s)
            interruption = INTERRUPTION.get()
            with interruption.watching(channel.socket) if interruption else contextlib.nullcontext():
                answer = channel.exchange(operation, body)
        except BaseException as error:
            channel.close()
            if isinstance(error, OSError | ValueError):
                raise _lost(operation, params, error) from None
            raise
        self._put_back(channel)
        return unless_refused(answer)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()

    def _stop(self, caller: Greeting, arguments: dict[str, str]) -> Record:
        body = _encode(arguments)
        channel, answered = self._take_idle(), False
        if not isinstance(channel, local.Lines):
            return emergency_stop.stop(self.address, caller, arguments)

        def sent(wait_s: float) -> Record | None:
            nonlocal answered
            line = channel.read_within(wait_s)
            answer = None if line is None else local.result_in(line)
            answered = answer is not None
            return answer

        try:
            with contextlib.suppress(OSError):
                channel.send("stop", body)
            return emergency_stop.stop(self.address, caller, arguments, sent)
        finally:
            if answered:
                self._put_back(channel)
            else:
                channel.close()

    def _take_idle(self) -> Channel | None:
        with self._lock:
            while self._idle:
                channel = self._idle.pop()
                if channel.reusable():
                    return channel
                channel.close()
        return None

    def _put_back(self, channel: Channel) -> None:
        with self._lock:
            if self._closed or len(self._idle) >= _MAX_IDLE:
                channel.close()
            else:
                self._idle.append(channel)


def link_to(
    where: folder.Where, agent: str | None, token: str | None, *, via: str, for_stop: bool = False
) -> Link:
    """Nothing is connected until the first call. For a stop, the folder need no longer be there."""
    agent = local.named_agent(agent)
    agent = platform.user_name() if agent is None else agent
    token = local.presented_token(token)
    name = folder.named(where)
    if name and folder.is_url(name):
        from hardware_mcp.client.remote import dialler

        return Link(name, agent, dialler(name, token))
    root = emergency_stop.find(where) if for_stop else folder.find(where)
    caller: Greeting = {"protocol": "api", "via": via, "token": token}

    def dial(agent: str, start: bool) -> Channel:
        return local.dial(root, caller | {"agent": agent}, start=start)

    return Link(root, agent, dial, caller)


def _encode(params: Mapping[str, Any]) -> bytes:
    try:
        body = json.dumps(params, ensure_ascii=False, allow_nan=False, default=_as_text).encode()
    except (TypeError, ValueError, RecursionError) as error:
        hint = "Give finite numbers, booleans and valid text."
        raise refusal("invalid_argument", f"A value cannot be sent: {error}.", hint=hint) from None
    # The rest is room for the envelope.
    if len(body) > local.MAX_REQUEST_BYTES - 256:
        message = f"The request has {len(body)} bytes; the limit is 1 MiB."
        raise refusal("invalid_argument", message, hint="Send less at a time.")
    return body


def _as_text(value: object) -> str:
    """For what JSON lacks but text says exactly: a Decimal, a NumPy number, a time."""
    import datetime
    import numbers

    if isinstance(value, numbers.Number):
        return str(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} is not a JSON type")


def _lost(operation: str, params: Mapping[str, Any], cause: Exception) -> LabError:
    message = f"The daemon was lost during `{operation}`: {cause}."
    if action_id := params.get("action_id"):
        if not params.get("dry_run"):
            return unknown_outcome(message, action_id, device=params.get("device"))
    elif operation not in _READS:
        hint = "It may have been carried out. Look before you repeat it."
        return with_record(OutcomeUnknown(message, hint=hint), "unknown")
    return refusal("unavailable", message, hint="Try again.")


def unknown_outcome(message: str, action_id: str, **known: object) -> OutcomeUnknown:
    """An action that may be under way, and about which the daemon cannot be asked now."""
    hint = f"Wait for action_id {action_id!r}, or repeat the call with that id; never with a new one."
    return with_record(OutcomeUnknown(message, hint=hint), "unknown", **known, action_id=action_id)
