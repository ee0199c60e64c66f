"""Where things are in a lab folder. Standard library only: every client imports this."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

TYPES = "HardwareType"
INSTANCES = "HardwareInstance"
SETTINGS = "lab.yaml"
STATE = ".hwmcp"
DAEMON = "daemon.json"
TWIN_SUFFIX = "@sim"
LAB = "lab"
"""The name on which work that belongs to no instrument is invoked."""


def state_dir(lab: Path) -> Path:
    return lab / STATE


def journal_file(lab: Path) -> Path:
    return lab / STATE / "journal.sqlite"


def tokens_file(lab: Path) -> Path:
    """`init` writes this last, so it marks a lab that has been initialised."""
    return lab / STATE / "tokens.json"


def daemon_file(lab: Path) -> Path:
    """A running daemon's `pid`, `url`, local `port` and `secret`."""
    return lab / STATE / DAEMON


def daemon_lock(lab: Path) -> Path:
    return lab / STATE / "daemon.lock"


def daemon_log(lab: Path) -> Path:
    return lab / STATE / "daemon.log"
