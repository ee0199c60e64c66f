"""Where a daemon says how to reach it: in its lab folder, and in a spare place outside it.

A folder is known by its device and inode numbers, which a rename keeps and a copy does not.
"""
# Every agent's process imports this, and `pathlib` costs too much.
# ruff: noqa: PTH110, PTH116, PTH118, PTH121, PTH123, PTH208

import contextlib
import os

from hardware_mcp.client import platform
from hardware_mcp.client.record import Record, parse, refusal
from hardware_mcp.model import layout

Root = str | os.PathLike[str]


def identity(root: Root) -> str:
    folder = os.stat(root)
    return f"{folder.st_dev}-{folder.st_ino}"


def path_text(root: Root) -> str:
    """The path as text that is the same under every locale."""
    return os.fsencode(root).decode(errors="surrogateescape")


def path_of(daemon: Record) -> str:
    """Where its lab was when it started."""
    return os.fsdecode(daemon["lab"].encode(errors="surrogateescape"))


def running(root: Root) -> Record | None:
    """What this lab's daemon wrote about itself, unless it was killed or the folder is a copy."""
    file = os.path.join(root, layout.STATE, layout.DAEMON)
    try:
        # With its folder gone, this is no copy: it was moved here from another disk.
        if (daemon := _read(file)) and (serves(daemon, root) or not os.path.exists(path_of(daemon))):
            return daemon
    except PermissionError:
        raise refusal(
            "not_permitted",
            f"This user may not read {file}.",
            hint="The daemon runs as another user. Give its URL as the lab, and a token in HWMCP_TOKEN.",
        ) from None
    with contextlib.suppress(OSError):
        here = identity(root)
        return next((each for each in _spare_addresses(root) if each.get("folder") == here), None)
    return None


def serves(daemon: Record, root: Root) -> bool:
    with contextlib.suppress(OSError):
        return daemon.get("folder") == identity(root) or os.path.samefile(root, path_of(daemon))
    return False


def orphaned(place: str) -> Record | None:
    """The daemon whose lab was at or above this place, and has been deleted or moved away."""
    for daemon in _spare_addresses(place):
        lab = path_of(daemon)
        if (place + os.sep).startswith(lab + os.sep) and not os.path.exists(os.path.join(lab, layout.STATE)):
            return daemon
    return None


def _spare_addresses(root: Root) -> list[Record]:
    found = []
    with contextlib.suppress(OSError):
        folder = platform.spare_folder(root)
        for name in (each for each in os.listdir(folder) if each.endswith(layout.DAEMON)):
            with contextlib.suppress(PermissionError):
                found.append(_read(os.path.join(folder, name)))
    return [each for each in found if each]


def _read(file: str) -> Record | None:
    try:
        with open(file, "rb") as published:
            daemon = parse(published.read())
        whole = daemon.keys() >= {"lab", "url", "port", "secret"}
        return daemon if whole and platform.is_alive(daemon["pid"]) else None
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        return None
