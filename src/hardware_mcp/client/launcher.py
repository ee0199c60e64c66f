"""Starting a lab's daemon, and knowing when it has gone."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import filelock

from hardware_mcp.client import environment, platform
from hardware_mcp.client.record import Record, parse, refusal, unless_refused
from hardware_mcp.model import layout

T = TypeVar("T")

_TIMEOUT_S = 90
_POLL_S = 0.02


def start_daemon(root: Path, attach: Callable[[], T | None]) -> T:
    """Gives what `attach` gives once a daemon listens. Of many clients, one at a time tries to start it."""
    if not layout.tokens_file(root).exists():
        raise refusal("not_found", f"The lab {root} has not been initialised.", hint="Run `hwmcp init`.")
    log = layout.daemon_log(root)
    deadline = time.monotonic() + _TIMEOUT_S
    try:
        with filelock.FileLock(layout.state_dir(root) / "start.lock", timeout=_TIMEOUT_S):
            process, offset = None, 0
            while time.monotonic() < deadline:
                if (found := attach()) is not None:
                    return found
                if process is None:
                    offset = log.stat().st_size if log.exists() else 0
                    process = spawn_daemon(root)
                elif process.returncode is not None:
                    _raise_unless_already_running(log, offset)
                    process = None
                time.sleep(_POLL_S)
    except filelock.Timeout:
        pass
    except OSError as error:
        message = f"The daemon cannot be started: {error}"
        raise refusal("unavailable", message, hint="Run `hwmcp doctor`.") from None
    raise refusal("unavailable", f"The daemon did not start within {_TIMEOUT_S} s.", hint=f"See {log}.")


def spawn_daemon(root: Path) -> subprocess.Popen[bytes]:
    # -P: a folder of the lab must not pass for a Python package.
    argv = [sys.executable, "-P", "-m", "hardware_mcp.daemon", "--lab", str(root), "--for-client"]
    env, umask = environment.of_lab(root)
    return platform.spawn_detached(argv, layout.daemon_log(root), cwd=root, env=env, umask=umask)


def _raise_unless_already_running(log: Path, offset: int) -> None:
    """Another daemon that held the lock is either about to listen or about to leave."""
    with log.open("rb") as file:
        file.seek(offset)
        lines = file.read().strip().splitlines()
    for line in reversed(lines):
        with contextlib.suppress(ValueError):
            answer = parse(line)
            if answer.get("error", Record()).get("code") == "already_running":
                return
            unless_refused(answer)
    last = lines[-1].decode(errors="replace")[:300] if lines else "it said nothing"
    raise refusal("unavailable", f"The daemon ended as it started: {last}", hint=f"See {log}.")


def wait_until_gone(root: Path, pid: int) -> None:
    deadline = time.monotonic() + _TIMEOUT_S
    while not platform.has_ended(pid):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The daemon (process {pid}) is still ending; see {layout.daemon_log(root)}.")
        time.sleep(_POLL_S)
