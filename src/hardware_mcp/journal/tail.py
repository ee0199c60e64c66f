"""A note beside the journal of how far it has come, by which the next start sees that its end is missing.

It is written after a commit has reached the disk, and is never synced itself. So it costs an action no second
wait, and after a power cut it may be behind the journal or unreadable, but is never ahead of it.
"""

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hardware_mcp.journal.events import encode
from hardware_mcp.model.actions import ActionRecord
from hardware_mcp.model.layout import state_dir

NAME = "journal.tail"


class Tail(NamedTuple):
    seq: int
    hash: str
    size: int
    """Of the journal's file, in bytes."""
    believed_s: float
    """See `Retention`."""


def read(lab: Path) -> Tail | None:
    try:
        seq, digest, size, believed_s = json.loads(_lines(lab)[0])
        return Tail(int(seq), str(digest), int(size), float(believed_s))
    except (OSError, ValueError, TypeError):
        return None


def under_way(lab: Path) -> list[ActionRecord]:
    """The records of the actions that had been dispatched and had not ended."""
    try:
        return [ActionRecord.model_validate(record) for record in json.loads(_lines(lab)[1])]
    except (OSError, ValueError, IndexError, TypeError):
        return []


def _lines(lab: Path) -> list[bytes]:
    return (state_dir(lab) / NAME).read_bytes().split(b"\n", 2)


class TailFile:
    """Overwritten in place, which needs no room on the disk. What follows its two lines is left over."""

    def __init__(self, lab: Path) -> None:
        flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
        self._file: int | None = None
        with contextlib.suppress(OSError):
            self._file = os.open(state_dir(lab) / NAME, flags, 0o666)

    def write(self, tail: Tail, under_way: Iterable[str]) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):
                os.lseek(self._file, 0, os.SEEK_SET)
                os.write(self._file, f"{encode(tail)}\n[{','.join(under_way)}]\n".encode())

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
