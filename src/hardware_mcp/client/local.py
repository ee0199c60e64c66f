"""The daemon's local socket: finding it, and presenting the caller."""

import contextlib
import json
import os
import socket
from collections.abc import Mapping
from typing import TypedDict

from hardware_mcp.client.addresses import Root
from hardware_mcp.client.addresses import running as running
from hardware_mcp.client.record import Record, parse, refusal, unless_refused
from hardware_mcp.model import layout

MAX_REQUEST_BYTES = 1024 * 1024
_GREETING_TIMEOUT_S = 30


class Greeting(TypedDict, total=False):
    """Who calls, and through which interface. It is the first line on a connection."""

    protocol: str
    via: str
    agent: str
    token: str | None
    read_only: bool
    allow: list[str] | None


class Lines:
    """A connection that carries one JSON object per line."""

    def __init__(self, port: int, timeout_s: float = _GREETING_TIMEOUT_S) -> None:
        self.socket = socket.socket()
        self._reader = self.socket.makefile("rb")
        try:
            self.socket.settimeout(timeout_s)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket.connect(("127.0.0.1", port))
        except BaseException:
            self.close()
            raise

    def write(self, message: Mapping[str, object]) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def read(self) -> bytes:
        line = self._reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the daemon closed the connection")
        return line

    def read_within(self, wait_s: float) -> bytes | None:
        """For a connection with one request under way. After None it can be read again."""
        self.socket.settimeout(wait_s)
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except TimeoutError:
            return None
        finally:
            self.socket.settimeout(_GREETING_TIMEOUT_S)
        return self.read()

    def send(self, operation: str, params: bytes) -> None:
        name = json.dumps(operation).encode()
        self.socket.sendall(b'{"id":1,"operation":%s,"params":%s}\n' % (name, params))

    def exchange(self, operation: str, params: bytes) -> Record:
        self.send(operation, params)
        return result_in(self.read())

    def reusable(self) -> bool:
        """An idle connection has nothing to read, unless the daemon has gone."""
        self.socket.settimeout(0)
        try:
            self.socket.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        hang_up(self.socket)
        self._reader.close()
        self.socket.close()


def result_in(line: bytes) -> Record:
    result = parse(line).get("result")
    if not isinstance(result, Record):
        raise ValueError("the answer has no result")
    return result


def hang_up(connection: socket.socket) -> None:
    """Unlike `close`, this wakes a thread that is reading."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def attach(root: Root, caller: Greeting) -> Lines | None:
    """A connection on which `caller` has been accepted, or None if no daemon runs."""
    daemon = running(root)
    if daemon is None:
        return None
    try:
        with contextlib.ExitStack() as on_failure:
            lines = Lines(daemon["port"])
            on_failure.callback(lines.close)
            lines.write({**caller, "secret": daemon["secret"]})
            unless_refused(parse(lines.read()))
            lines.socket.settimeout(None)
            on_failure.pop_all()
            return lines
    except TimeoutError:
        from pathlib import Path

        raise refusal(
            "unavailable",
            f"The daemon (process {daemon['pid']}) does not answer.",
            hint=f"See {layout.daemon_log(Path(root))}. `hwmcp stop` works without it.",
        ) from None
    except (OSError, ValueError):
        return None


def dial(root: Root, caller: Greeting, *, start: bool) -> Lines:
    if lines := attach(root, caller):
        return lines
    if not start:
        raise refusal("unavailable", "The lab's daemon is not running.", hint="`hwmcp serve` starts it.")
    from pathlib import Path

    from hardware_mcp.client.launcher import start_daemon

    return start_daemon(Path(root), lambda: attach(root, caller))


def named_agent(given: str | None) -> str | None:
    return given if given is not None else os.environ.get("HWMCP_AGENT") or None


def presented_token(given: str | None = None) -> str | None:
    return given if given is not None else os.environ.get("HWMCP_TOKEN", "").strip() or None
