"""The daemon's own log: standard error, free of secrets, and of bounded size when that is daemon.log."""

import asyncio
import contextlib
import logging
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from hardware_mcp.model.secrets import scrub

MAX_LOG_BYTES = 5 * 1024 * 1024
_CHECK_EVERY_S = 5
_STDERR = 2


class _Scrubbed(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Indented, a line break in text from outside cannot pass for the start of an entry.
        return "\n    ".join(scrub(super().format(record)).splitlines())


@contextlib.contextmanager
def to_stderr() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Scrubbed("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger("hardware_mcp").setLevel(logging.INFO)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)


def trim(file: Path, descriptor: int) -> None:
    """If `descriptor` writes to `file` and that is too long, move its content to `<file>.1`.

    It is copied and emptied, not renamed: drivers print to the same descriptor, and Windows cannot
    rename an open file.
    """
    written = os.fstat(descriptor)
    if written.st_size > MAX_LOG_BYTES and os.path.samestat(written, file.stat()):
        with contextlib.suppress(OSError):
            shutil.copy(file, file.with_name(file.name + ".1"))
        os.ftruncate(descriptor, 0)
        os.lseek(descriptor, 0, os.SEEK_SET)


async def keep_short(file: Path) -> None:
    while True:
        with contextlib.suppress(OSError):
            await asyncio.to_thread(trim, file, _STDERR)
        await asyncio.sleep(_CHECK_EVERY_S)
