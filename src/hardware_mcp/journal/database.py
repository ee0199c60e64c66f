"""The journal's file: opening it, and its migrations."""

import sqlite3
from pathlib import Path

from hardware_mcp.model.errors import Refused

# One script per format version. A released script is never edited; a change is a new one.
MIGRATIONS = [
    """
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY, at TEXT NOT NULL, kind TEXT NOT NULL, device TEXT, agent TEXT,
        action_id TEXT, number INTEGER, data TEXT NOT NULL, facts TEXT, hash TEXT NOT NULL);
    CREATE INDEX events_by_device ON events (device, seq);
    CREATE INDEX events_by_number ON events (number, seq) WHERE number IS NOT NULL;
    CREATE INDEX events_without_reads ON events (seq) WHERE kind != 'read';

    CREATE TABLE actions (
        number INTEGER PRIMARY KEY, action_id TEXT, device TEXT, agent TEXT, action TEXT,
        status TEXT NOT NULL, requested_at TEXT NOT NULL, seq INTEGER NOT NULL);
    CREATE INDEX actions_by_id ON actions (action_id);
    CREATE INDEX actions_by_device ON actions (device, number);
    CREATE INDEX actions_by_status ON actions (status, number);

    CREATE TABLE facts (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key)) WITHOUT ROWID;

    CREATE TABLE series (id INTEGER PRIMARY KEY, device TEXT, property TEXT, at TEXT, value TEXT);
    CREATE INDEX series_by_property ON series (device, property, id);

    CREATE TABLE log_files (written_to INTEGER NOT NULL);
    INSERT INTO log_files VALUES (0);
    """,
]


def connect(file: Path, mode: str = "rw") -> sqlite3.Connection:
    """Only `init` passes `rwc`: a journal that has vanished must not quietly start again, empty."""
    uri = f"{file.absolute().as_uri()}?mode={mode}"
    if not uri.startswith("file:///"):
        raise sqlite3.OperationalError("it is on a network share, where SQLite cannot keep it safe")
    return sqlite3.connect(uri, uri=True, isolation_level=None, timeout=2, check_same_thread=False)


def prepare(db: sqlite3.Connection) -> None:
    """Make commits durable, and bring the format up to date, each version in one transaction."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise Refused(
            "unavailable",
            f"The journal has format {version}, and this release knows formats up to {len(MIGRATIONS)}.",
            hint="Upgrade hardware-mcp.",
        )
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops at the drive's cache.
    db.execute("PRAGMA journal_size_limit = 16777216")  # Or the log stays as large as a long reader made it.
    for reached, script in enumerate(MIGRATIONS[version:], start=version + 1):
        db.executescript(f"BEGIN; {script} PRAGMA user_version = {reached}; COMMIT;")


def unusable(reason: object) -> Refused:
    return Refused(
        "unavailable",
        f"The journal cannot be used ({reason}), so no new action starts. A stop still works.",
        hint="Free some disk space. If the lab's folder was renamed, restart the daemon. "
        "If .hwmcp/journal.sqlite is damaged, end the daemon and use `hwmcp restore`.",
    )
