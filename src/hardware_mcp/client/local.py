"""The daemon's local socket: finding it, and presenting the caller."""

import contextlib
import json
import os
import socket

from hardware_mcp.client import platform
from hardware_mcp.client.record import Record, parse, refusal, unless_refused
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Json

Root = str | os.PathLike[str]
MAX_REQUEST_BYTES = 1024 * 1024
_GREETING_TIMEOUT_S = 30


class Lines:
    """A connection that carries one JSON object per line."""

    def __init__(self, port: int) -> None:
        self.socket = socket.socket()
        self._reader = self.socket.makefile("rb")
        try:
            self.socket.settimeout(_GREETING_TIMEOUT_S)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket.connect(("127.0.0.1", port))
        except BaseException:
            self.close()
            raise

    def read(self) -> bytes:
        line = self._reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the daemon closed the connection")
        return line

    def close(self) -> None:
        hang_up(self.socket)
        self._reader.close()
        self.socket.close()


def hang_up(connection: socket.socket) -> None:
    """Unlike `close`, this wakes a thread that is reading."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def running(root: Root) -> Record | None:
    """What this lab's daemon wrote about itself, unless it was killed or the folder is a copy."""
    file = os.path.join(root, layout.STATE, layout.DAEMON)
    try:
        with open(file, "rb") as published:
            daemon = parse(published.read())
        ours = os.path.samefile(root, daemon.get("lab", root))
        return daemon if ours and platform.is_alive(daemon["pid"]) else None
    except PermissionError:
        raise refusal(
            "not_permitted",
            f"This user may not read {file}.",
            hint="The daemon runs as another user. Give its URL as the lab, and a token in HWMCP_TOKEN.",
        ) from None
    except (OSError, ValueError, KeyError):
        return None


def attach(root: Root, caller: Json) -> Lines | None:
    """A connection on which `caller` has been accepted, or None if no daemon runs."""
    daemon = running(root)
    if daemon is None:
        return None
    try:
        with contextlib.ExitStack() as on_failure:
            lines = Lines(daemon["port"])
            on_failure.callback(lines.close)
            lines.socket.sendall(json.dumps({**caller, "secret": daemon["secret"]}).encode() + b"\n")
            unless_refused(parse(lines.read()))
            lines.socket.settimeout(None)
            on_failure.pop_all()
            return lines
    except TimeoutError:
        from pathlib import Path

        raise refusal(
            "unavailable",
            f"The daemon (process {daemon['pid']}) does not answer.",
            hint=f"See {layout.daemon_log(Path(root))}. In an emergency, use the instrument's own stop.",
        ) from None
    except (OSError, ValueError):
        return None


def dial(root: Root, caller: Json, *, start: bool) -> Lines:
    if lines := attach(root, caller):
        return lines
    if not start:
        raise refusal("unavailable", "The lab's daemon is not running.", hint="`hwmcp serve` starts it.")
    from pathlib import Path

    from hardware_mcp.client.starting import start_daemon

    return start_daemon(Path(root), lambda: attach(root, caller))


def named_agent(given: str | None) -> str | None:
    return given if given is not None else os.environ.get("HWMCP_AGENT") or None


def presented_token(given: str | None = None) -> str | None:
    return given if given is not None else os.environ.get("HWMCP_TOKEN", "").strip() or None
