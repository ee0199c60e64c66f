"""One process at a time holds a port, whichever lab or user it belongs to."""

import asyncio
import contextlib
import hashlib
import ipaddress
import os
import re
import socket
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from hardware_mcp.driver.interface import LinkError

_held: dict[str, BaseFileLock] = {}
_guard = threading.Lock()
_ON_A_HOST = (
    re.compile(r"(tcp:|opcua:|sila2:)([^/]+):0*(\d+)((?:/.*)?)"),
    re.compile(r"(visa:TCPIP)\d*::(\[.+\]|[^:]+)(?:::HISLIP0?$)?()(.*)"),
)
_ON_USB = re.compile(r"visa:USB\d*::(0X[0-9A-F]+|\d+)::(0X[0-9A-F]+|\d+)::([^:]+).*")


@contextlib.asynccontextmanager
async def claim_however_named(endpoint: str) -> AsyncIterator[None]:
    """Also against a process that has another name for it."""
    with contextlib.ExitStack() as stack:
        for each in (endpoint, *await standard_names(endpoint)):
            stack.enter_context(claim(each))
        yield


async def is_claimed(endpoint: str) -> bool:
    """Whether another process holds it, under any name."""
    with contextlib.suppress(OSError):
        return any(is_locked(_file(each), 0o666) for each in (endpoint, *await standard_names(endpoint)))
    return False


def is_locked(file: Path, mode: int = 0o644) -> bool:
    try:
        with FileLock(file, mode=mode, blocking=False):
            return False
    except OSError as error:
        return isinstance(error, Timeout)


async def standard_names(endpoint: str) -> list[str]:
    """Sorted. Any two spellings of one endpoint have at least one of these in common."""
    for form in _ON_A_HOST:
        if found := form.fullmatch(endpoint):
            kind, host, port, rest = found.groups()
            return sorted({f"{kind}{each}:{port}{rest}" for each in await _addresses(host.strip("[]"))})
    if found := _ON_USB.fullmatch(endpoint):
        # One VISA library writes the ids in hexadecimal, and another in decimal.
        vendor, product = (int(each, 16 if "X" in each else 10) for each in found.group(1, 2))
        return [f"visa:USB::{vendor}::{product}::{found[3]}"]
    # macOS has two files for each serial port.
    return [re.sub(r"^serial:/dev/cu\.", "serial:/dev/tty.", endpoint)]


async def _addresses(host: str) -> list[str]:
    try:
        found = [ipaddress.ip_address(host)]
    except ValueError:
        try:
            answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            return [host]  # The driver says what is wrong with it.
        found = [ipaddress.ip_address(each[4][0]) for each in answers]
    plain = (str(getattr(each, "ipv4_mapped", None) or each) for each in found)
    return ["127.0.0.1" if each in ("::1", "::", "0.0.0.0") else each for each in plain]


@contextlib.contextmanager
def claim(endpoint: str) -> Iterator[None]:
    """Hold `endpoint` against every other process. The OS frees it if this one dies."""
    with _guard:
        try:
            lock = _held.get(endpoint) or FileLock(_file(endpoint), mode=0o666, thread_local=False)
            lock.acquire(blocking=False)
        except Timeout:
            message = f"Another process holds {endpoint}: perhaps the daemon of another lab."
            raise LinkError.unreachable(message) from None
        except OSError as error:
            raise LinkError.unreachable(f"Cannot lock {endpoint}: {error}.") from None
        _held[endpoint] = lock
    try:
        yield
    finally:
        with _guard:
            lock.release()
            if not lock.is_locked:
                del _held[endpoint]


def _file(endpoint: str) -> Path:
    # Not the temporary folder, which differs from user to user on Windows and macOS.
    # An MCP client on Windows starts the daemon without PROGRAMDATA.
    shared = os.environ.get("PROGRAMDATA") or os.environ.get("SYSTEMDRIVE", "C:") + "\\ProgramData"
    folder = Path(shared if sys.platform == "win32" else "/tmp") / "hardware-mcp-locks"
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o777)
    return folder / f"{hashlib.sha256(endpoint.encode()).hexdigest()[:32]}.lock"
