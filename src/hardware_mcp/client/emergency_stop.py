"""A stop from the lab's own computer: through the daemon while that answers, and otherwise without it."""
# Every agent's process imports this, and `pathlib` costs too much.
# ruff: noqa: PTH111, PTH117, PTH118

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from hardware_mcp.client import addresses, folder, local, platform
from hardware_mcp.client.local import Greeting
from hardware_mcp.client.record import Record, parse, refusal, unless_refused
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Refused

if TYPE_CHECKING:
    from subprocess import Popen

Answer = Callable[[float], Record | None]
"""Waits that long for the answer to a stop that has been sent. Raises OSError if none will come."""

ANSWER_S = 4.0
"""When a direct stop reports, counted from the call. The rest of the 5 s is for the command to start."""
_QUICK_S, _SILENCE_S = 0.25, 1.5
_DIRECT_S, _DAEMON_S = 20.0, 120.0
_MAX_REASON = 2000
_OWN_STOP = "Use the instrument's own stop."


def arguments(given: Mapping[str, object]) -> dict[str, str] | None:
    """None for a stop that is the daemon's alone: a twin's, or one with arguments that it will refuse."""
    device, reason = given.get("device"), given.get("reason")
    if not (given.keys() <= {"device", "reason"} and isinstance(device, str | None)):
        return None
    if device and device.casefold().endswith(layout.TWIN_SUFFIX):
        return None
    params = {} if device is None else {"device": device}
    if reason is not None:
        # No reason is so long or so badly encoded that its stop would be refused.
        params["reason"] = str(reason)[:_MAX_REASON].encode(errors="backslashreplace").decode()
    return params


def find(given: folder.Where) -> str:
    """The lab's folder, or where it was when its daemon started."""
    try:
        return folder.find(given)
    except (Refused, OSError):
        name = folder.named(given)
        place = os.path.expanduser(name or os.curdir)
        if not os.path.isabs(place):
            # Only the shell still knows the name of a working directory that has been deleted.
            place = os.path.join(os.environ.get("PWD", os.sep), place)
        if daemon := addresses.orphaned(os.path.realpath(place)):
            return addresses.path_of(daemon)
        raise


def stop(root: str, caller: Greeting, params: dict[str, str], sent: Answer | None = None) -> Record:
    """Gives the report, or raises Refused. `sent` stands for this stop on a connection that was open."""
    callers = _callers(caller)
    direct = _DirectStop(root, {"callers": callers, "params": params, "report_at": time.time() + ANSWER_S})
    daemon = None
    try:
        daemon = addresses.running(root) or addresses.orphaned(root)
    except Refused:
        if not os.access(os.path.join(root, layout.STATE), os.R_OK | os.X_OK):
            raise
    refusals = []
    with contextlib.ExitStack() as connections, contextlib.closing(direct):
        for each in callers:
            try:
                sent = sent or _send(connections, daemon, each, params)
                answer = _follow(sent, daemon, direct.prepare)
            except (OSError, ValueError):
                return direct.stop(sent)
            if "error" not in answer:
                return answer
            if answer["error"]["code"] == "unavailable":
                return direct.stop(None)
            if answer["error"]["code"] not in ("not_permitted", "invalid_argument"):
                return unless_refused(answer)
            refusals.append(answer)
            sent = None
    return unless_refused(refusals[0])


def _callers(caller: Greeting) -> list[Greeting]:
    """The caller as it is, then as anybody at this computer may call: with no token, and no token's name."""
    first = caller | {"protocol": "api"}
    if caller.get("read_only"):
        return [first]
    name = caller["agent"]
    plain: Greeting = {"protocol": "api", "via": caller["via"]}
    names = [name] if caller.get("token") is not None else []
    names += [f"unverified {name}", "unverified caller"]
    return [first, *(plain | {"agent": each} for each in names)]


def _send(
    connections: contextlib.ExitStack, daemon: Record | None, caller: Greeting, params: dict[str, str]
) -> Answer:
    lines = _greet(connections, daemon, caller)
    accepted = False

    def answer(wait_s: float) -> Record | None:
        nonlocal accepted
        while (line := lines.read_within(wait_s)) is not None:
            reply = parse(line)
            if accepted:
                return Record(reply["result"])
            if reply.get("status") == "refused":
                return reply
            accepted = True
            lines.send("stop", json.dumps(params).encode())
        return None

    return answer


def _greet(connections: contextlib.ExitStack, daemon: Record | None, caller: Greeting) -> local.Lines:
    if daemon is None:
        raise ConnectionRefusedError
    lines = local.Lines(daemon["port"], _SILENCE_S)
    connections.callback(lines.close)
    lines.write({**caller, "secret": daemon["secret"]})
    return lines


def _follow(sent: Answer, daemon: Record | None, on_silence: Callable[[], object]) -> Record:
    """Making devices safe takes a while, so the daemon is waited for as long as it shows signs of life."""
    deadline = time.monotonic() + _DAEMON_S
    while (answer := sent(_QUICK_S if daemon else _SILENCE_S)) is None:
        if daemon is None or time.monotonic() > deadline:
            raise TimeoutError
        # Only the daemon can end its work and use its open ports, so one that was suspended goes on.
        platform.resume(daemon["pid"])
        with contextlib.ExitStack() as probe:
            lines = _greet(probe, daemon, {"protocol": "api"})
            if lines.read_within(_QUICK_S) is None:
                with contextlib.suppress(OSError):
                    on_silence()
                if lines.read_within(_SILENCE_S - _QUICK_S) is None:
                    raise TimeoutError
    return answer


class _DirectStop:
    """The stop without a daemon. It has its own process, which goes on if the caller leaves."""

    def __init__(self, root: str, request: Mapping[str, object]) -> None:
        self._root, self._request = root, request
        self._process: Popen[bytes] | None = None

    def prepare(self) -> Popen[bytes]:
        """It takes a second to load, and does nothing until it is asked."""
        from pathlib import Path

        from hardware_mcp.client import environment

        if self._process is None:
            env, umask = environment.of_lab(root := Path(self._root))
            argv = [sys.executable, "-P", "-m", "hardware_mcp.daemon.direct_stop", self._root]
            self._process = platform.spawn_detached(argv, None, cwd=root, env=env, umask=umask)
        return self._process

    def stop(self, sent: Answer | None) -> Record:
        try:
            process, self._process = self.prepare(), None
            report = parse(platform.converse(process, json.dumps(self._request).encode(), _DIRECT_S))
        except (OSError, ValueError) as error:
            message = f"No daemon answers, and the instruments could not be stopped without one: {error}."
            report = Record(refusal("unavailable", message, hint=_OWN_STOP).record)
        if sent and not report.get("confirmed"):
            # A daemon that was only slow holds the ports, and knows better.
            with contextlib.suppress(OSError, ValueError):
                if (late := sent(0.01)) and "devices" in late:
                    return late
        return unless_refused(report)

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
