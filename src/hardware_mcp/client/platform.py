"""Everything that differs between Windows and POSIX. Standard library only, imported when used."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import subprocess
    from collections.abc import Mapping, Sequence
    from pathlib import Path
    from typing import TextIO


def spawn_detached(
    argv: Sequence[str], log: Path, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    """Start a process that outlives this one and its terminal, with its output appended to `log`.

    A thread reaps it, so the caller may drop the result. `returncode` is set once it has ended.
    """
    import subprocess
    import threading

    def spawn(flags: int) -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            return subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env=env,
                start_new_session=True,
                creationflags=flags,
            )

    if sys.platform == "win32":
        detached = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            # MCP clients put their servers in a job, and kill the whole job when they exit.
            process = spawn(detached | subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:
            process = spawn(detached)
    else:
        process = spawn(0)
    threading.Thread(target=process.wait, name="hwmcp-reaper", daemon=True).start()
    return process


def private_dir(path: Path) -> None:
    """Make a folder that only this user can enter. An existing one keeps the access that it was given."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def write_private(path: Path, text: str) -> None:
    """Replace a file atomically and durably with one that only this user can read.

    On Windows the file takes the access rules of its folder.
    """
    import tempfile
    from pathlib import Path

    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=path.name, suffix=".tmp")
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        _replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    if sys.platform == "win32":
        import contextlib
        import time

        # Windows refuses to replace a file while a reader has it open.
        for _ in range(50):
            with contextlib.suppress(PermissionError):
                source.replace(target)
                return
            time.sleep(0.02)
        source.replace(target)
    else:
        source.replace(target)
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def end_group(pid: int) -> None:
    """Kill a child that was started in a session of its own, with whatever it has started."""
    import contextlib
    import signal

    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


def user_name() -> str:
    """The OS user, who is the default agent. A container may run under an id that has no name."""
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):
        return "local-user"


def is_alive(pid: int) -> bool:
    if sys.platform == "win32":
        import _winapi

        # On Windows `os.kill(pid, 0)` would send Ctrl-C.
        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return isinstance(error, PermissionError)
        try:
            return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
        finally:
            _winapi.CloseHandle(handle)
    else:
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, PermissionError)
        return True


def has_ended(pid: int) -> bool:
    """Also true of a process that only waits for its parent to reap it, which may be never."""
    if not is_alive(pid):
        return True
    if sys.platform == "win32":
        return False
    if sys.platform == "linux":
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                fields = stat.read().rpartition(b") ")[2].split()
            # Its files and sockets stay open until the last of its threads has gone.
            return fields[:1] == [b"Z"] and int(fields[17]) <= 1
        except OSError:
            return False
    else:
        import subprocess

        state = subprocess.run(["/bin/ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
        return state.stdout.strip().startswith(b"Z")


def is_terminal(stream: TextIO | None) -> bool:
    """Whether a person can type into it. On Windows `isatty` is true of NUL too."""
    if stream is None or not stream.isatty():
        return False
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        handle = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))
        return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_ulong())))
    return True


def serial_port_trouble(port: str) -> tuple[str, str] | None:
    """What keeps this user from a serial port, and what to do about it. The port is not opened."""
    from pathlib import Path

    missing = f"There is no serial port {port}.", "Plug the unit in, or correct `port` in connection.yaml."
    if sys.platform == "win32":
        import ctypes

        target = ctypes.create_unicode_buffer(1024)
        return None if ctypes.windll.kernel32.QueryDosDeviceW(port, target, len(target)) else missing
    if not Path(port).exists():
        return missing
    if os.access(port, os.R_OK | os.W_OK):
        return None
    try:
        group = Path(port).group()
    except KeyError:
        group = str(Path(port).stat().st_gid)
    return f"This user may not use {port}.", f"Add the daemon's user to the group {group}, and log in again."
