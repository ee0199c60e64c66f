"""The shared database: its address, its tables, and a connection that never holds up the daemon.

Every write is one statement, committed by the server, so a gateway that freezes holds no lock.
"""

import asyncio
import json
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import anyio
import psycopg
from psycopg.conninfo import conninfo_to_dict

from hardware_mcp.model.errors import Refused, invalid
from hardware_mcp.model.lab import is_loopback
from hardware_mcp.runs.repository import reason_of

FORMAT = 2
ANSWER_S = 5.0
REMEDY = "See to the database that `database` in lab.yaml names."
_TIMEOUTS = {
    "connect_timeout": 3,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 3,
    "keepalives_interval": 1,
    "keepalives_count": 3,
}
"""Or a cut link would be noticed after many minutes."""
Values = Sequence[object] | Mapping[str, object]
# `conductor` is the stored name of the leader's row. Every release looks there for the format.
_TABLES = f"""
DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('hwmcp'));
    IF to_regclass('hwmcp.conductor') IS NULL THEN
        CREATE SCHEMA IF NOT EXISTS hwmcp;
        CREATE TABLE hwmcp.conductor (
            format int NOT NULL, leader text, term bigint NOT NULL, ready bigint NOT NULL,
            expires timestamptz NOT NULL, alive timestamptz, revision bigint NOT NULL);
        INSERT INTO hwmcp.conductor VALUES ({FORMAT}, NULL, 0, 0, now(), NULL, 0);
        CREATE TABLE hwmcp.state (
            kind text, key text, value text NOT NULL, revision bigint,
            at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (kind, key));
        CREATE INDEX ON hwmcp.state (revision);
    END IF;
END $$"""
# Format 1 had a second table for what is published. The new column name keeps a gateway that still runs that
# release from renewing its lease: it takes the database for lost.
_FROM_FORMAT_1 = """
DROP TABLE hwmcp.facts;
ALTER TABLE hwmcp.state ADD revision bigint, ADD at timestamptz NOT NULL DEFAULT now();
CREATE INDEX ON hwmcp.state (revision);
ALTER TABLE hwmcp.conductor RENAME holder TO leader;
UPDATE hwmcp.conductor SET format = 2"""


def checked_url(secret: str) -> str:
    """No message repeats any of it, since it holds a password."""
    url = re.sub(r"^postgres(ql)?(\+psycopg)?://", "postgresql://", secret.strip())
    try:
        parts = conninfo_to_dict(url) if url.startswith("postgresql://") else None
    except (psycopg.Error, ValueError):
        parts = None
    if not (parts and parts.get("dbname")):
        hint = "Write it as postgresql://USER:PASSWORD@HOST/DATABASE?sslmode=verify-full."
        raise invalid("The secret that `database` names is no PostgreSQL URL.", hint)
    hosts = ",".join(str(parts.get(key, "")) for key in ("host", "hostaddr")).split(",")
    if not all(map(_is_near, hosts)) and parts.get("sslmode") not in ("require", "verify-ca", "verify-full"):
        raise Refused(
            "not_permitted",
            "The database is on another machine, and its URL does not insist on TLS.",
            hint="Add sslmode=verify-full to it, and sslrootcert=FILE for your own authority.",
        )
    return url


def settings_of(url: str) -> dict[str, Any]:
    """As libpq reads it, for every connection. SQLAlchemy's own reading knows no list of hosts."""
    return {**_TIMEOUTS, "application_name": "hwmcp", **conninfo_to_dict(url), "client_encoding": "utf8"}


def _is_near(host: str) -> bool:
    return not host or host.startswith(("/", "@")) or is_loopback(host)


def unusable(why: object) -> Refused:
    reason = reason_of(why) or "it does not answer"
    message = f"The shared database cannot be used ({reason}). A stop still works."
    return Refused("unavailable", message, hint=REMEDY)


def _format(db: psycopg.Connection[Any]) -> int:
    return int(db.execute("SELECT format FROM hwmcp.conductor").fetchall()[0][0])


def _migrate(db: psycopg.Connection[Any]) -> None:
    with db.transaction():
        db.execute("SET LOCAL idle_in_transaction_session_timeout = '10s'; LOCK hwmcp.conductor")
        if _format(db) == 1:
            facts = db.execute("SELECT key, kind, value, revision, at FROM hwmcp.facts").fetchall()
            db.execute(_FROM_FORMAT_1)
            query = "INSERT INTO hwmcp.state (key, kind, value, revision, at) VALUES (%s, %s, %s, %s, %s)"
            db.cursor().executemany(query, [(json.dumps(key), *rest) for key, *rest in facts])


class Connection:
    def __init__(self, url: str) -> None:
        self._url = url
        self._db: psycopg.Connection[Any] | None = None
        self._turn = asyncio.Lock()
        self._busy = threading.Lock()
        """Held by a statement, also by one that nobody waits for any more."""

    async def execute(self, query: str, values: Values) -> list[Any]:
        """As `Store.execute`. After `Refused`, a write may or may not have been made."""
        try:
            async with asyncio.timeout(ANSWER_S), self._turn:
                # Unlike asyncio's threads, these keep no process from ending.
                return await anyio.to_thread.run_sync(self._execute, query, values, abandon_on_cancel=True)
        except (psycopg.Error, TimeoutError) as error:
            raise unusable(error) from None

    def _execute(self, query: Any, values: Values) -> list[Any]:
        if not self._busy.acquire(timeout=1):
            raise TimeoutError
        try:
            if self._db is None or self._db.closed:
                self._db = self._connect()
            found = self._db.execute(query, values)
            return found.fetchall() if found.description else [()] * found.rowcount
        finally:
            self._busy.release()

    def _connect(self) -> psycopg.Connection[Any]:
        db = psycopg.connect(autocommit=True, **settings_of(self._url))
        try:
            db.execute(_TABLES)
            if _format(db) == 1:
                _migrate(db)
            if _format(db) != FORMAT:
                raise psycopg.DataError("a later release has changed it: upgrade this gateway")
        except BaseException:
            db.close()
            raise
        return db

    def close(self) -> None:
        if self._db and self._busy.acquire(timeout=0.2):
            self._db.close()
            self._busy.release()
