"""Each instance's `log/` and `log/errors/`. They are copies: the journal can always write them again."""

import contextlib
import json
import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from hardware_mcp.journal.events import Event
from hardware_mcp.journal.reader import Reader, reading
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import INSTANCES
from hardware_mcp.model.text import as_one_line

_LOGGED = (EventKind.ACTION_FINISHED, EventKind.READ)
_FINE = (ActionStatus.SUCCEEDED, ActionStatus.ACCEPTED)
_MAX_LAG = 1000
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
_encode = json.JSONEncoder(ensure_ascii=False).encode
_log = logging.getLogger(__name__)


class LogFiles:
    """Follows the journal, and remembers in it how far the files are known to be complete."""

    def __init__(self, lab: Path, db: sqlite3.Connection) -> None:
        self._lab, self._db = lab, db
        (self._written_to,) = db.execute("SELECT written_to FROM log_files").fetchone()
        self._marked, self._behind = self._written_to, False
        reader = Reader(db)
        try:
            # A crash may have cut these off or left them out, so their files are written afresh.
            missed = reader.events(after=self._written_to, kinds=_LOGGED, reads=True)
            days = {(event.device, event.at[:10]) for event in missed}
            for device in {device for device, _ in days}:
                events = reader.events(device=device, kinds=_LOGGED, reads=True)
                _rewrite(lab, (event for event in events if (device, event.at[:10]) in days))
            self._written_to = reader.last_seq()
        except OSError as error:
            self._fall_behind(error)

    def append(self, events: list[Event]) -> None:
        try:
            _write(self._lab, [event for event in events if event.kind in _LOGGED], None)
        except OSError as error:
            self._fall_behind(error)
        if events and not self._behind:
            self._written_to = events[-1].seq

    def mark(self, *, hurried: bool = False) -> None:
        """A mark that lags costs only a longer check after a crash."""
        if not hurried or self._written_to > self._marked + _MAX_LAG:
            self._db.execute("UPDATE log_files SET written_to = ?", [self._written_to])
            self._marked = self._written_to

    def close(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self.mark()

    def _fall_behind(self, error: OSError) -> None:
        if not self._behind:
            _log.error("A log file cannot be written, and will be completed at the next start: %s", error)
        self._behind = True


def rebuild(lab: Path) -> int:
    """Write every log file again. Gives the number of files."""
    with reading(lab) as reader:
        return _rewrite(lab, reader.events(kinds=_LOGGED, reads=True))


def _rewrite(lab: Path, events: Iterable[Event]) -> int:
    begun: set[str] = set()
    rest = iter(events)
    while batch := list(islice(rest, 1000)):
        _write(lab, batch, begun)
    return len(begun)


def _write(lab: Path, events: list[Event], begun: set[str] | None) -> None:
    """Append the events' lines. With `begun`, a file that is not yet in it is emptied first."""
    lines: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for event in events:
        if not event.device:
            continue
        line = as_one_line(_encode({**event.data, "seq": event.seq}))
        for folder in ("log",) if event.status in _FINE else ("log", "log/errors"):
            lines[event.device, folder, event.at[:10]].append(line + "\n")
    for (device, folder, day), texts in lines.items():
        # An action waits for this, and a `Path` or a file object would cost more than the writing.
        file = f"{lab}/{INSTANCES}/{device}/{folder}/{day}.jsonl"
        mode = _APPEND | (os.O_TRUNC if begun is not None and file not in begun else 0)
        try:
            out = os.open(file, mode, 0o666)
        except OSError:
            if not lab.is_dir():
                raise
            if not (lab / INSTANCES / device).is_dir():
                continue  # A twin has no folder.
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            out = os.open(file, mode, 0o666)
        try:
            rest = "".join(texts).encode(errors="backslashreplace")
            while rest:
                rest = rest[os.write(out, rest) :]
        finally:
            os.close(out)
        if begun is not None:
            begun.add(file)
