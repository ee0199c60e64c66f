"""A whole lab as one ZIP file, made while its daemon runs, and a stopped lab made from such a file."""

import os
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock

from hardware_mcp.api.federation_port import is_gateway
from hardware_mcp.catalog import policy_store
from hardware_mcp.client.platform import private_dir
from hardware_mcp.daemon import quarantine
from hardware_mcp.daemon import scratch as scratches
from hardware_mcp.journal import audit, logfiles, tail
from hardware_mcp.journal import journal as journals
from hardware_mcp.journal.database import connect
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.reader import reading
from hardware_mcp.model import layout
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.events import EventKind

_MARK = b"hardware-mcp backup 1"
# In this order, so that the journal knows of every step that a run has on record.
_DATABASES = tuple(f"{layout.STATE}/{name}.sqlite" for name in ("runs", "journal", "gateway"))
# What belongs to a running daemon, or is written again from the rest.
_LEFT_OUT = (
    *(
        f"{layout.STATE}/{name}"
        for name in ("*.sqlite*", "*.lock", "daemon.*", "simulators.*", "runs.alive", "artifacts/incoming")
    ),
    *(f"{layout.STATE}/{name}" for name in ("policy/lock", tail.NAME, quarantine.HOME)),
    f"{layout.INSTANCES}/*/log",
)
_REASON = "The lab was restored from a backup, and the instruments may have moved on since."


def back_up(root: Path, file: Path) -> Json:
    """The databases are taken first, so that every file which they name is there too."""
    if file.exists():
        raise Refused("invalid_argument", f"{file} exists already.", hint="Choose another name.")
    if not file.parent.is_dir():
        raise Refused("not_found", f"There is no folder {file.parent}.", hint="Make it, or mount its disk.")
    links: list[str] = []
    with scratches.inside(file.parent) as scratch:
        draft = scratch / scratches.ARCHIVE
        draft.touch(0o600)
        with zipfile.ZipFile(
            draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as out:
            out.comment = _MARK
            copy = scratch / scratches.LAB
            for name in (name for name in _DATABASES if (root / name).exists()):
                _copy_database(root / name, copy / name)
                out.write(copy / name, name)
            report = _require_intact(copy)
            with FileLock(policy_store.lock_file(root)):
                for each in _files(root, layout.state_dir(root) / "policy", scratch, links):
                    out.write(each, each.relative_to(root))
            for each in _files(root, root, scratch, links):
                if each.relative_to(root).parts[:2] != (layout.STATE, "policy"):
                    # The daemon replaces some files by way of a temporary one.
                    with suppress(FileNotFoundError):
                        out.write(each, each.relative_to(root))
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.rename(file)
    made = {"file": str(file), "size": file.stat().st_size, "rows": report.rows, "head": report.head}
    return made | {"links_left_out": sorted(set(links))}


def restore(file: Path, root: Path) -> Json:
    """Nothing appears at `root` unless all of it does."""
    if not file.is_file():
        raise Refused("not_found", f"There is no file {file}.", hint="Name the ZIP file, as it was made.")
    scratches.sweep(root)
    if root.exists() and any(root.iterdir()):
        raise Refused("invalid_argument", f"{root} is not empty.", hint="Restore into a new or empty folder.")
    nearest = next(each for each in (root, *root.absolute().parents) if each.exists())
    with scratches.inside(nearest) as scratch:
        _unpack(file, draft := scratch / scratches.LAB)
        report = _require_intact(draft)
        stopped, given_up = _start_stopped(draft, report.head)
        logfiles.rebuild(draft)
        if nearest == root:
            # The folder itself stays: it may be a mount point, or somebody's current one.
            scratches.move_out(scratch)
        else:
            root.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(root)
    made = {"lab": str(root), "head": report.head, "stopped": stopped, "runs_given_up": given_up}
    return made | {"is_gateway": is_gateway(policy_store.load_applied(root))}


def _copy_database(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(connect(source, "ro")) as db, closing(sqlite3.connect(target)) as copy:
            # One snapshot, in steps between which a signal is heard.
            db.execute("BEGIN")
            db.execute("SELECT count(*) FROM sqlite_master").fetchall()
            db.backup(copy, pages=4096, progress=lambda *_: None)
    except sqlite3.Error as error:
        message = f"{source.name} cannot be copied: {error}."
        raise Refused("unavailable", message, hint="Check the file, and the free space.") from None


def _files(root: Path, top: Path, scratch: Path, links: list[str]) -> Iterator[Path]:
    for each in sorted(top.iterdir()):
        name = PurePosixPath("/", *each.relative_to(root).parts)
        hidden = top == root and each.name.startswith(".") and each.name != layout.STATE and each.is_dir()
        if hidden or each == scratch or any(name.match(f"/{pattern}") for pattern in _LEFT_OUT):
            continue
        if (readable := str(name).encode(errors="replace").decode()) != str(name):
            message = f"The name of {readable[1:]} is not in UTF-8, so a ZIP file cannot hold it."
            raise Refused("invalid_argument", message, hint="Rename it. Nothing was written.")
        if each.is_file():
            yield each
        elif each.is_symlink():
            links.append(str(name)[1:])
        elif each.is_dir():
            yield from _files(root, each, scratch, links)


def _require_intact(lab: Path) -> audit.AuditReport:
    report = audit.verify(lab)
    if not report.valid:
        raise Refused(
            "unavailable",
            f"The journal fails its audit: {report.errors[0].message}",
            hint="Nothing was written. An earlier backup may be whole.",
        )
    return report


def _unpack(file: Path, lab: Path) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.comment != _MARK:
                raise zipfile.BadZipFile("`hwmcp backup` of this release or an earlier one did not make it")
            if sum(each.file_size for each in archive.infolist()) > shutil.disk_usage(lab.parent).free:
                raise Refused("unavailable", "The disk has no room for this lab.", hint="Free some space.")
            private_dir(layout.state_dir(lab))
            for member in archive.infolist():
                # A secret's file stays private, and a vendor's program stays executable.
                Path(archive.extract(member, lab)).chmod(member.external_attr >> 16 & 0o777 | 0o600)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        message = f"{file} is not a whole backup: {error}."
        raise Refused("invalid_argument", message, hint="Nothing was written.") from None
    for folder in (layout.TYPES, layout.INSTANCES):
        (lab / folder).mkdir(exist_ok=True)


def _start_stopped(lab: Path, head: str | None) -> tuple[list[str], list[str]]:
    at = Clock().stamp()
    devices = [device.name for device in policy_store.load_applied(lab).devices.values()]
    with reading(lab) as reader:
        facts = quarantine.stopped(reader, devices, _REASON, at)
    runs = list(facts["run"])
    journals.append(
        lab, Event(at, EventKind.LAB_RESTORED, data={"head": head, "devices": devices, "runs": runs}), facts
    )
    return devices, runs
