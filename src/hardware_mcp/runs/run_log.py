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
from typing import Any, Protocol

from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, SetWorkflowID
from sqlalchemy import URL

from hardware_mcp.model.errors import Json

# DBOS recovers only its own version's workflows, so this is the workflow's shape and never the package's.
APPLICATION_VERSION = "runs-1"
APPLICATION = "hardware-mcp"
# A recovered workflow waits here for up to a second unless the queue is woken.
_RECOVERY_QUEUE = "_dbos_internal_queue"


class Host(Protocol):
    """Called in the workflow's thread."""

    def owns(self) -> bool:
        """Whether runs are this process's to conduct. It raises if that cannot be told."""

    def advance(self, entries: list[Json]) -> list[Json] | None:
        """Block until the run has entries beyond these, and give them. None when the host closes."""

    def saved(self, run_id: str, count: int) -> None: ...

    def unsaved(self, run_id: str, error: Exception) -> None: ...


class _Leave(BaseException):
    """Ends the thread and leaves the workflow pending. DBOS would record an `Exception` as its outcome."""


_host: Host | None = None
_queue = _RECOVERY_QUEUE
_latest: dict[str, object] = {}
"""By run, its newest execution. DBOS lets only that one write, so the failure of any other is no news."""


@DBOS.workflow(name="run", max_recovery_attempts=None)
def _run(first: Json) -> None:
    host, entries, run_id = _host, [first], first["run_id"]
    if host is None:
        raise _Leave
    _latest[run_id] = entries

    def failed(error: Exception) -> None:
        if _latest.get(run_id) is entries:
            host.unsaved(run_id, error)

    # Whoever takes the runs over after this question also takes this workflow, and DBOS then refuses its
    # writes. Whoever did so before it may have had the workflow taken back by a gateway that did not know.
    try:
        if not host.owns():
            raise _Leave
    except Exception as error:
        failed(error)
        raise _Leave from error

    def advance() -> list[Json]:
        try:
            news = host.advance(entries)
        except Exception as error:
            failed(error)
            news = None
        if news is None:
            raise _Leave
        return news

    while entries[-1]["kind"] != "ended":
        try:
            entries += DBOS.run_step({"name": "advance"}, advance)
        except Exception as error:
            failed(error)
            raise _Leave from error
        host.saved(run_id, len(entries))
    _latest.pop(run_id, None)


def launch_on_file(file: Path, host: Host) -> None:
    """DBOS then picks up every unfinished run."""
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    url = URL.create("sqlite", database=str(file)).render_as_string()
    # Closing waits for one of these polls.
    launch(
        host,
        {
            "system_database_url": url,
            "executor_id": "local",
            "notification_listener_polling_interval_sec": 0.1,
        },
    )


def launch(host: Host, config: DBOSConfig, queue: str = _RECOVERY_QUEUE) -> None:
    """`queue` is the one by which a workflow comes to this process and to no other."""
    global _host, _queue
    if _host is not None:
        raise RuntimeError("another lab in this process has runs")
    _host, _queue = host, queue
    try:
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": APPLICATION_VERSION,
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "log_level": "ERROR",
                **config,
            }
        )
        if queue != _RECOVERY_QUEUE:
            DBOS.listen_queues([queue])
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
    DBOS.resume_workflow(run_id, queue_name=None if _queue == _RECOVERY_QUEUE else _queue)
    DBOS.wake_queue(_queue)


def entries(run_id: str) -> list[Json] | None:
    found = read(DBOS, run_id)
    DBOS.wake_queue(_queue)
    return found


def read(source: type[DBOS] | DBOSClient, run_id: str) -> list[Json] | None:
    found: list[Any] = source.list_workflows(workflow_ids=[run_id], name="run")
    if not found or found[0].input is None:
        return None
    steps = source.list_workflow_steps(run_id)
    return [found[0].input["args"][0], *(entry for step in steps for entry in step["output"] or ())]
