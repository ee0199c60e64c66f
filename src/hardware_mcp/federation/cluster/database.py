"""The shared database: its address, its tables, and a connection that never holds up the daemon.

Every write is one statement, committed by the server, so a gateway that freezes holds no lock.
"""

import asyncio
import re
import threading
from typing import Any

import anyio
import psycopg
from psycopg.conninfo import conninfo_to_dict

from hardware_mcp.model.errors import Refused
from hardware_mcp.model.lab import is_loopback
from hardware_mcp.model.secrets import scrub

FORMAT = 1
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
_TABLES = f"""
DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('hwmcp'));
    IF to_regclass('hwmcp.conductor') IS NULL THEN
        CREATE SCHEMA IF NOT EXISTS hwmcp;
        CREATE TABLE hwmcp.conductor (
            format int NOT NULL, holder text, term bigint NOT NULL, ready bigint NOT NULL,
            expires timestamptz NOT NULL, alive timestamptz, revision bigint NOT NULL);
        INSERT INTO hwmcp.conductor VALUES ({FORMAT}, NULL, 0, 0, now(), NULL, 0);
        CREATE TABLE hwmcp.facts (
            kind text, key text, value text NOT NULL, revision bigint NOT NULL,
            at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (kind, key));
        CREATE INDEX ON hwmcp.facts (revision);
        CREATE TABLE hwmcp.state (kind text, key text, value text NOT NULL, PRIMARY KEY (kind, key));
    END IF;
END $$"""


def checked_url(secret: str) -> str:
    """No message repeats any of it, since it holds a password."""
    url = re.sub(r"^postgres(ql)?(\+psycopg)?://", "postgresql://", secret.strip())
    try:
        parts = conninfo_to_dict(url) if url.startswith("postgresql://") else None
    except (psycopg.Error, ValueError):
        parts = None
    if not (parts and parts.get("dbname")):
        hint = "Write it as postgresql://USER:PASSWORD@HOST/DATABASE?sslmode=verify-full."
        raise Refused("invalid_argument", "The secret that `database` names is no PostgreSQL URL.", hint=hint)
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
    said = scrub(str(getattr(why, "orig", None) or why)).partition("\n")[0][:200] or "it does not answer"
    message = f"The shared database cannot be used ({said}). A stop still works."
    return Refused("unavailable", message, hint=REMEDY)


class Connection:
    def __init__(self, url: str) -> None:
        self._url = url
        self._db: psycopg.Connection[Any] | None = None
        self._turn = asyncio.Lock()
        self._busy = threading.Lock()
        """Held by a statement, also by one that nobody waits for any more."""

    async def ask(self, query: str, values: dict[str, Any] | None = None) -> list[Any]:
        """The rows. After `Refused`, a write may or may not have been made."""
        try:
            async with asyncio.timeout(ANSWER_S), self._turn:
                # Unlike asyncio's threads, these keep no process from ending.
                return await anyio.to_thread.run_sync(self._ask, query, values, abandon_on_cancel=True)
        except (psycopg.Error, TimeoutError) as error:
            raise unusable(error) from None

    def _ask(self, query: Any, values: dict[str, Any] | None) -> list[Any]:
        if not self._busy.acquire(timeout=1):
            raise TimeoutError
        try:
            if self._db is None or self._db.closed:
                self._db = self._connect()
            found = self._db.execute(query, values)
            return found.fetchall() if found.description else []
        finally:
            self._busy.release()

    def _connect(self) -> psycopg.Connection[Any]:
        db = psycopg.connect(autocommit=True, **settings_of(self._url))
        try:
            db.execute(_TABLES)
            if db.execute("SELECT format FROM hwmcp.conductor").fetchall() != [(FORMAT,)]:
                raise psycopg.DataError("a later release has changed it: upgrade this gateway")
        except BaseException:
            db.close()
            raise
        return db

    def close(self) -> None:
        if self._db and self._busy.acquire(timeout=0.2):
            self._db.close()
            self._busy.release()
