"""A run as a DBOS workflow.

The workflow repeats one step: carry on until something has happened that must not be forgotten, and give
those entries. After a crash DBOS replays them and the step in flight runs again, which is harmless because
every action has a fixed id. There being one kind of step, no release can change the order that DBOS expects.

Only DBOS's blocking interface is used, in threads of its own. Its async one replaces the event loop's
executor, and a database that hangs must not hold up anything that a stop needs.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Protocol

from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID
from sqlalchemy import URL

from hardware_mcp.model.errors import Json

# DBOS recovers only its own version's workflows, so this is the workflow's shape and never the package's.
APPLICATION_VERSION = "runs-1"
# A recovered workflow waits here for up to a second unless the queue is woken.
_RECOVERY_QUEUE = "_dbos_internal_queue"


class Host(Protocol):
    """Called in the workflow's thread."""

    def advance(self, entries: list[Json]) -> list[Json] | None:
        """Block until the run has entries beyond these, and give them. None when the host closes."""

    def saved(self, run_id: str, count: int) -> None: ...

    def unsaved(self, run_id: str, error: Exception) -> None: ...


class _Leave(BaseException):
    """Ends the thread and leaves the workflow pending. DBOS would record an `Exception` as its outcome."""


_host: Host | None = None


@DBOS.workflow(name="run", max_recovery_attempts=None)
def _run(first: Json) -> None:
    host, entries, run_id = _host, [first], first["run_id"]
    if host is None:
        raise _Leave

    def advance() -> list[Json]:
        try:
            news = host.advance(entries)
        except Exception as error:
            host.unsaved(run_id, error)
            news = None
        if news is None:
            raise _Leave
        return news

    while entries[-1]["kind"] != "ended":
        try:
            entries += DBOS.run_step({"name": "advance"}, advance)
        except Exception as error:
            host.unsaved(run_id, error)
            raise _Leave from error
        host.saved(run_id, len(entries))


def launch(file: Path, host: Host) -> None:
    """DBOS then picks up every unfinished run."""
    global _host
    if _host is not None:
        raise RuntimeError("another lab in this process has runs")
    _host = host
    try:
        with closing(sqlite3.connect(file)) as db:
            db.execute("PRAGMA journal_mode = WAL")
        DBOS(
            config={
                "name": "hardware-mcp",
                "system_database_url": URL.create("sqlite", database=str(file)).render_as_string(),
                "application_version": APPLICATION_VERSION,
                "executor_id": "local",
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "log_level": "ERROR",
                # Closing waits for one of these.
                "notification_listener_polling_interval_sec": 0.1,
            }
        )
        DBOS.launch()
    except BaseException:
        close()
        raise


def close() -> None:
    global _host
    try:
        DBOS.destroy()
    finally:
        _host = None


def begin(first: Json) -> None:
    with SetWorkflowID(first["run_id"]):
        DBOS.start_workflow(_run, first)


def try_again(run_id: str) -> None:
    """Take up a workflow that could not write."""
    DBOS.resume_workflow(run_id)
    DBOS.wake_queue(_RECOVERY_QUEUE)


def entries(run_id: str) -> list[Json] | None:
    status = DBOS.get_workflow_status(run_id)
    if status is None or status.input is None:
        return None
    steps = DBOS.list_workflow_steps(run_id)
    DBOS.wake_queue(_RECOVERY_QUEUE)
    return [status.input["args"][0], *(entry for step in steps for entry in step["output"] or ())]
