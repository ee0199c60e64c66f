"""Keeps everything that a console says, also while a strategy's drivers are reading it."""

import contextlib
import threading
import time
from pathlib import Path
from typing import Any

from labgrid.driver import SerialDriver
from pexpect import TIMEOUT

from hardware_mcp.bridges.labgrid.worker import MAX_CONSOLE_BYTES

_CHUNK_BYTES, _BACKLOG_BYTES = 1 << 16, 1 << 20
_READ_S, _RETRY_S = 0.02, 0.2


class Recorder:
    """The only reader of the port. labgrid's own reads are served from what it has taken in."""

    def __init__(self, driver: Any, file: Path) -> None:
        self.driver, self._file = driver, file
        self._backlog = bytearray()
        self._arrived, self._ended = threading.Condition(), threading.Event()
        self._port, self._closed = threading.Lock(), False
        self._read_port, driver._read = driver._read, self._read
        self._close_port, driver.on_deactivate = driver.on_deactivate, self._deactivate
        self._open_port, driver.on_activate = driver.on_activate, self._activate
        self._thread = threading.Thread(target=self._record, daemon=True)
        self._thread.start()

    def forget(self) -> None:
        """An old prompt must not pass for a new one."""
        with self._arrived:
            self._backlog.clear()

    def close(self) -> None:
        self._ended.set()
        self._thread.join(2)
        self.driver._read = self._read_port
        self.driver.on_deactivate, self.driver.on_activate = self._close_port, self._open_port

    def _deactivate(self) -> None:
        """Strategies close and open the port. That must not look like a port that broke."""
        self._closed = True
        with self._port:
            self._close_port()
        self.forget()

    def _activate(self) -> None:
        self._open_port()
        self._closed = False

    def _read(self, size: int = 1, timeout: float = 0.0, max_size: int | None = None) -> bytes:
        with self._arrived:
            if not self._arrived.wait_for(lambda: self._backlog, timeout):
                raise TIMEOUT(f"Nothing came within {timeout:.2f} s")
            data = bytes(self._backlog[:max_size])
            del self._backlog[: len(data)]
            return data

    def _record(self) -> None:
        with self._file.open("ab", buffering=0) as log:
            while not self._ended.is_set():
                if self._closed:
                    time.sleep(_READ_S)
                    continue
                with self._port:
                    data = b"" if self._closed else self._take()
                log.write(data[: max(0, MAX_CONSOLE_BYTES - log.tell())])
                with self._arrived:
                    self._backlog += data
                    del self._backlog[:-_BACKLOG_BYTES]
                    self._arrived.notify_all()

    def _take(self) -> bytes:
        driver = self.driver
        try:
            if not isinstance(driver, SerialDriver):
                return bytes(self._read_port(size=1, timeout=_READ_S, max_size=_CHUNK_BYTES))
            # Its own `_read` takes a socket byte by byte, and renegotiates RFC 2217 at each call.
            if driver.serial.timeout != _READ_S:
                driver.serial.timeout = _READ_S
            return bytes(driver.serial.read(_CHUNK_BYTES))
        except TIMEOUT:
            return b""
        except Exception:
            # A port that the board powers goes and comes with it.
            time.sleep(_RETRY_S)
            with contextlib.suppress(Exception):
                if isinstance(driver, SerialDriver):
                    driver.close()
                    driver.open()
            return b""
