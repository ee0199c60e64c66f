"""The run log: each run's entries, stored as a DBOS workflow. The rest of the product sees only `RunLog`.

The workflow repeats one step: carry on until something has happened that must not be forgotten, and give
those entries. After a crash DBOS replays them and the step in flight runs again, which is harmless because
every action has a fixed id. There being one kind of step, no release can change the order that DBOS expects.

Only DBOS's blocking interface is used, in threads of its own. Its async one replaces the event loop's
executor, and a database that hangs must not hold up anything that a stop needs.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, SetWorkflowID, WorkflowStatus
from sqlalchemy import URL

from hardware_mcp.model.errors import Json
from hardware_mcp.runs.entries import Entry, Made, parse_entries

# DBOS recovers only its own version's workflows, so this is the workflow's shape and never the package's.
APPLICATION_VERSION = "runs-1"
APPLICATION = "hardware-mcp"


class Host(Protocol):
    """Called in the workflow's thread."""

    def owns(self) -> bool:
        """Whether runs are this process's to execute. It raises if that cannot be told."""

    def advance(self, entries: list[Json]) -> list[Json] | None:
        """Block until the run has entries beyond these, and give them. None when the host closes."""

    def saved(self, run_id: str, count: int) -> None: ...

    def unsaved(self, run_id: str, error: Exception) -> None: ...


class _Leave(BaseException):
    """Ends the thread and leaves the workflow pending. DBOS would record an `Exception` as its outcome."""


_host: Host | None = None
_latest: dict[str, object] = {}
"""By run, its newest execution. DBOS lets only that one write, so the failure of any other is no news."""


@DBOS.workflow(name="run", max_recovery_attempts=None)
def _run(first: Json) -> None:
    host, entries, run_id = _host, [first], first["run_id"]
    if host is None:
        raise _Leave
    _latest[run_id] = entries

    def advance() -> list[Json]:
        with leaving_on_failure():
            news = host.advance(entries)
        if news is None:
            raise _Leave
        return news

    @contextmanager
    def leaving_on_failure() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if _latest.get(run_id) is entries:
                host.unsaved(run_id, error)
            raise _Leave from error

    # Whoever takes the runs over after this question also takes this workflow, and DBOS then refuses its
    # writes. Whoever did so before it may have had the workflow taken back by a gateway that did not know.
    with leaving_on_failure():
        if not host.owns():
            raise _Leave
    while entries[-1]["kind"] != "ended":
        with leaving_on_failure():
            entries += DBOS.run_step({"name": "advance"}, advance)
        host.saved(run_id, len(entries))
    _latest.pop(run_id, None)


def launch(host: Host, config: DBOSConfig, queue: str | None) -> None:
    global _host
    if _host is not None:
        raise RuntimeError("another lab in this process has runs")
    _host = host
    common: DBOSConfig = {
        "name": APPLICATION,
        "application_version": APPLICATION_VERSION,
        "serializer": DBOSPortableJSONSerializer(),
        "enable_otlp": False,
        "log_level": "ERROR",
    }
    try:
        DBOS(config=common | config)
        if queue:
            DBOS.listen_queues([queue])
        DBOS.launch()
    except BaseException:
        _destroy()
        raise


def _destroy() -> None:
    global _host
    try:
        DBOS.destroy()
    finally:
        _host = None


class RunLog:
    """A process has one at a time. Opening it picks up this executor's unfinished runs. Everything blocks."""

    def __init__(self, host: Host, config: DBOSConfig, queue: str | None = None) -> None:
        """`queue` is the one by which a workflow comes to this process and to no other."""
        self._queue = queue
        launch(host, config, queue)

    @staticmethod
    def on_file(file: Path, host: Host) -> "RunLog":
        with closing(sqlite3.connect(file)) as db:
            db.execute("PRAGMA journal_mode = WAL")
        config: DBOSConfig = {
            "system_database_url": URL.create("sqlite", database=str(file)).render_as_string(),
            "executor_id": "local",
            # Closing waits for one of these polls.
            "notification_listener_polling_interval_sec": 0.1,
        }
        return RunLog(host, config)

    def begin(self, first: Made) -> None:
        with SetWorkflowID(first.run_id):
            DBOS.start_workflow(_run, first.to_json())

    def entries(self, run_id: str) -> list[Entry] | None:
        return read(DBOS, run_id)

    def adopt(self, run_id: str) -> list[Entry] | None:
        """The entries of an unfinished run, which goes on here."""
        entries = self.entries(run_id)
        self._wake(run_id)
        return entries

    def resume(self, run_id: str) -> None:
        """Take up a workflow that could not write. DBOS refuses any write of its earlier execution."""
        DBOS.resume_workflow(run_id, queue_name=self._queue)
        self._wake(run_id)

    def close(self) -> None:
        _destroy()

    def _wake(self, run_id: str) -> None:
        """A workflow waits in its queue for up to a second unless that is woken."""
        workflow = _workflow(DBOS, run_id)
        queue = self._queue or (workflow and workflow.queue_name)
        if queue:
            DBOS.wake_queue(queue)


def _workflow(source: type[DBOS] | DBOSClient, run_id: str) -> WorkflowStatus | None:
    return next(iter(source.list_workflows(workflow_ids=[run_id], name="run")), None)


def read(source: type[DBOS] | DBOSClient, run_id: str) -> list[Entry] | None:
    workflow = _workflow(source, run_id)
    if workflow is None or workflow.input is None:
        return None
    later = (entry for step in source.list_workflow_steps(run_id) for entry in step["output"] or ())
    return parse_entries([workflow.input["args"][0], *later])
