"""The private folder in which a backup or a restored lab is put together, and of which nothing stays."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from hardware_mcp.model import layout

LAB, ARCHIVE = "lab", "backup.zip"
_PREFIX, _LOCK, _MOVING = ".hwmcp-", "lock", "moving"
_OURS = {LAB, ARCHIVE, _LOCK, _MOVING}


@contextmanager
def inside(folder: Path) -> Iterator[Path]:
    """On the disk where the result will be, so that moving out of it copies nothing."""
    sweep(folder)
    scratch = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder))
    try:
        with FileLock(scratch / _LOCK):
            yield scratch.resolve()
    finally:
        _discard(scratch)


def sweep(folder: Path) -> None:
    """Remove what a process left that was killed. One that is still at work holds its lock."""
    for each in folder.glob(f"{_PREFIX}{'?' * 8}"):
        with suppress(OSError):
            if not each.is_symlink() and {file.name for file in each.iterdir()} <= _OURS:
                with FileLock(each / _LOCK, timeout=0):
                    pass
                _discard(each)


def move_out(scratch: Path) -> None:
    """Put the lab's files into the folder around `scratch`. The state goes last, and makes it a lab."""
    names = sorted((each.name for each in (scratch / LAB).iterdir()), key=lambda name: name == layout.STATE)
    (scratch / _MOVING).mkdir()
    for name in names:
        (scratch / _MOVING / name).touch()
        (scratch / LAB / name).rename(scratch.parent / name)


def _discard(scratch: Path) -> None:
    if (scratch / LAB / layout.STATE).exists():
        for moved in scratch.glob(f"{_MOVING}/*"):
            if not (scratch / LAB / moved.name).exists():
                with suppress(FileNotFoundError):
                    (scratch.parent / moved.name).rename(scratch / LAB / moved.name)
                moved.unlink()
    shutil.rmtree(scratch / _MOVING, ignore_errors=True)
    shutil.rmtree(scratch, ignore_errors=True)
