"""Everything that differs between Windows and POSIX. What is slow to import is imported when used."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TextIO

from hardware_mcp.model import layout

if TYPE_CHECKING:
    import subprocess
    from pathlib import Path


def spawn_detached(
    argv: Sequence[str],
    log: Path | None,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    umask: int = -1,
) -> subprocess.Popen[bytes]:
    """Start a process that outlives this one and its terminal, with its output appended to `log`.

    With no `log`, it has pipes for `converse`.
    A thread reaps it, so the caller may drop the result. `returncode` is set once it has ended.
    """
    import subprocess

    def spawn(flags: int) -> subprocess.Popen[bytes]:
        with log.open("ab") if log else contextlib.nullcontext() as output:
            return subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL if log else subprocess.PIPE,
                stdout=output or subprocess.PIPE,
                stderr=subprocess.STDOUT if log else subprocess.DEVNULL,
                cwd=cwd,
                env=env,
                umask=umask,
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


def converse(process: subprocess.Popen[bytes], request: bytes, timeout_s: float) -> bytes:
    """Its first line of output, for which it need not end. A thread reads: Windows cannot poll a pipe."""
    lines: list[bytes] = []

    def exchange() -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        with contextlib.suppress(OSError), process.stdout:
            with process.stdin:
                process.stdin.write(request)
            lines.append(process.stdout.readline())

    reader = threading.Thread(target=exchange, daemon=True)
    reader.start()
    reader.join(timeout_s)
    if not any(lines):
        raise ChildProcessError("the process gave no answer")
    return lines[0]


def resume(pid: int) -> None:
    """Let a process go on that Ctrl-Z or SIGSTOP has suspended. Any other notices nothing."""
    if sys.platform != "win32":
        import signal

        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGCONT)


def use_utf8() -> None:
    """Under the C locale, start this program again in Python's UTF-8 mode: no Chinese name is ASCII."""
    if sys.getfilesystemencoding() == "ascii":
        argv = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, argv, os.environ | {"PYTHONUTF8": "1"})


def spare_folder(lab: str | os.PathLike[str], *, make: bool = False) -> str:
    """A private folder outside every lab, which no TMPDIR or HOME moves. Root uses the lab's owner's."""
    if sys.platform == "win32":
        folder = os.path.expanduser("~\\AppData\\Local\\hardware-mcp")
        if make:
            os.makedirs(folder, exist_ok=True)
        return folder
    user = os.geteuid()
    for path in (os.path.join(lab, layout.STATE), lab) if user == 0 else ():
        if os.path.exists(path):
            user = os.stat(path).st_uid
            break
    folder = f"/tmp/hardware-mcp-{user}"
    if make and not os.path.lexists(folder):
        os.mkdir(folder, 0o700)
        os.lchown(folder, user, -1)
    found = os.lstat(folder)
    if found.st_uid != user or found.st_mode & 0o077 or os.path.islink(folder):
        raise PermissionError(f"{folder} is not private")
    return folder


def private_dir(path: Path) -> None:
    """Make a folder that only this user can enter. An existing one keeps the access that it was given."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def write_private(path: Path, text: str) -> None:
    """Replace a file atomically and durably with one that only this user can read.

    Root's goes to the owner of the folder, who could not reach a daemon that root started otherwise.
    On Windows the file takes the access rules of its folder.
    """
    import tempfile
    from pathlib import Path

    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=path.name, suffix=".tmp")
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="\n") as file:
            if sys.platform != "win32" and os.geteuid() == 0 and (owner := path.parent.stat()).st_uid:
                with contextlib.suppress(PermissionError):
                    os.fchown(descriptor, owner.st_uid, owner.st_gid)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        _replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    if sys.platform == "win32":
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
