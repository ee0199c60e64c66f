"""One process at a time holds a port, whichever lab or user it belongs to."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from hardware_mcp.driver.interface import LinkError

_held: dict[str, BaseFileLock] = {}
_guard = threading.Lock()


@contextlib.contextmanager
def claim(endpoint: str) -> Iterator[None]:
    """Hold `endpoint` against every other process. The OS frees it if this one dies."""
    with _guard:
        try:
            lock = _held.get(endpoint) or FileLock(_file(endpoint), mode=0o666, thread_local=False)
            lock.acquire(blocking=False)
        except Timeout:
            message = f"Another process holds {endpoint}: perhaps the daemon of another lab."
            raise LinkError(message, sent=False, lost=True) from None
        except OSError as error:
            raise LinkError(f"Cannot lock {endpoint}: {error}.", sent=False, lost=True) from None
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
    folder = Path(os.environ.get("PROGRAMDATA", "/tmp")) / "hardware-mcp-locks"
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o777)
    return folder / f"{hashlib.sha256(endpoint.encode()).hexdigest()[:32]}.lock"
