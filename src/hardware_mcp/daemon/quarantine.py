"""A lab starts stopped if it may not know what was done: after a restore, a copy or a cut journal."""

import contextlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from hardware_mcp.journal import journal as journals
from hardware_mcp.journal import salvage
from hardware_mcp.journal.events import Event, Facts
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model import layout
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.events import EventKind
from hardware_mcp.runs.status import ENDED
from hardware_mcp.sim.control import address_file

HOME = "home"
_CHECK = "Check the instruments and the inventory, then reset."
_COPIED = f"This folder or its journal is a copy, and the instruments may have moved on since. {_CHECK}"
_CUT = f"The end of the journal was lost, with any stop or booking that was in it. {_CHECK}"
_log = logging.getLogger(__name__)


def stopped(reader: Reader, devices: Sequence[str], reason: str, at: str) -> Facts:
    """A run that went on meanwhile would repeat those steps, so no unfinished run is resumed."""
    runs = {key: brief for key, brief in reader.facts("run").items() if brief["status"] not in ENDED}
    facts: Facts = {kind: dict.fromkeys(reader.facts(kind)) for kind in ("lease", "approval", "reservation")}
    stop = {"by": "hwmcp", "reason": reason, "at": at, "confirmed": False}
    facts["stop"] = {f"{name}/quarantine": stop for name in devices}
    facts["run"] = {key: brief | {"status": "failed", "finished_at": at} for key, brief in runs.items()}
    facts["restored"] = {"last": {"at": at}}  # A gateway ends the runs that it began before.
    return facts


def examine(lab: Path, devices: Sequence[str], clock: Clock, reader: Reader) -> None:
    """Before a daemon writes anything. If it ends in the middle of this, the next one does it again."""
    home = layout.state_dir(lab) / HOME
    copied = home.exists() and home.read_bytes() != _identity(lab, home)
    if salvage.is_cut(lab, reader) or copied:
        kind, reason = (EventKind.LAB_COPIED, _COPIED) if copied else (EventKind.JOURNAL_CUT, _CUT)
        _log.warning("Every device starts stopped. %s", reason)
        if copied:
            address_file(lab).unlink(missing_ok=True)  # Those simulators are the original's.
        at, found = clock.stamp(), salvage.lost_events(lab, reader)
        facts = stopped(reader, devices, reason, at)
        data = {"devices": list(devices), "runs": list(facts["run"]), "salvaged": len(found)}
        journals.write(lab, [*found, Event(at, kind, data=data)], facts)
    if copied or not home.exists():
        with contextlib.suppress(OSError):
            _settle(lab, home)


def _identity(lab: Path, home: Path) -> bytes:
    """A rename keeps these numbers and a copy does not. The disk's own number may change with any boot."""
    files = (layout.state_dir(lab), layout.journal_file(lab), home)
    return " ".join(str(each.stat().st_ino) for each in files).encode()


def _settle(lab: Path, home: Path) -> None:
    with (draft := home.with_suffix(".new")).open("wb") as file:
        file.write(_identity(lab, draft))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(home)
