"""DBOS on the shared database. Each term has a queue, to which only its conductor listens.

A run is taken over by resuming its workflow onto that queue, after which DBOS refuses every write of its
former owner. Requests of the other gateways come by the same queue. All of this blocks.
"""

import contextlib
import secrets
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer
from dbos._dbos import _get_dbos_instance
from sqlalchemy import URL, create_engine

from hardware_mcp.federation.cluster.database import settings_of
from hardware_mcp.model.errors import Json
from hardware_mcp.runs import run_log
from hardware_mcp.runs.run_log import entries, try_again

__all__ = ["Client", "adopt", "begin", "close", "entries", "launch", "try_again"]

_TERM, _ASK, _POLL_S, _POOL = "term-", "ask", 0.1, 10
_answer: Callable[[Json], Json] | None = None
_term = 0


@DBOS.workflow(name=_ASK)
def _ask(request: Json) -> Json | None:
    return _answer(request) if _answer else None


def _address(url: str) -> tuple[URL, Json]:
    """SQLAlchemy's URL, and its `connect_args`."""
    settings = settings_of(url)
    return URL.create("postgresql+psycopg", database=settings.pop("dbname")), settings


def launch(url: str, term: int, lease_s: float, host: run_log.Host, answer: Callable[[Json], Json]) -> None:
    global _answer, _term
    _answer, _term, name = answer, term, f"{_TERM}{term}"
    address, settings = _address(url)
    run_log.launch(
        host,
        {
            "system_database_url": address.render_as_string(),
            "executor_id": name,
            "db_engine_kwargs": {"connect_args": settings, "pool_size": _POOL},
            "use_listen_notify": False,
            # A gateway that froze inside a transaction must not keep its successor from a run.
            "sys_db_idle_transaction_timeout_sec": lease_s,
        },
        name,
    )
    try:
        # DBOS would wait for a lost database without a word, for ever, and keep the process from ending.
        # Only its client has a setting for this.
        _get_dbos_instance()._sys_db._retry_connection_errors = False
        DBOS.register_queue(name, polling_interval_sec=_POLL_S, on_conflict="always_update")
        for queue in DBOS.list_queues():
            if _term_of(queue.name) < term:
                DBOS.delete_queue(queue.name)
        long_ago = (datetime.now(UTC) - timedelta(days=1)).isoformat()
        left = DBOS.list_workflows(name=_ASK, end_time=long_ago, load_input=False, load_output=False)
        DBOS.delete_workflows([each.workflow_id for each in left])
    except BaseException:
        close()
        raise


def close() -> None:
    run_log.close()


def begin(first: Json) -> None:
    """A former conductor may have begun it too late, and then sent nothing of it."""
    if earlier := DBOS.get_workflow_status(first["run_id"]):
        if _term_of(earlier.executor_id or "") > _term:
            raise RuntimeError("another gateway has begun it")
        DBOS.delete_workflow(first["run_id"])
    run_log.begin(first)


def adopt(run_id: str) -> list[Json] | None:
    """Its former owner is shut out before its entries are read."""
    if DBOS.get_workflow_status(run_id) is None:
        return None
    try_again(run_id)
    return entries(run_id)


def _term_of(name: str) -> float:
    number = name.removeprefix(_TERM)
    return int(number) if number.isdecimal() else float("nan")


class Client:
    """For a gateway that does not conduct."""

    def __init__(self, url: str) -> None:
        address, settings = _address(url)
        self._engine = create_engine(address, connect_args=settings, pool_pre_ping=True, pool_timeout=5)
        self._client = DBOSClient(
            system_database_engine=self._engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=run_log.APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def entries(self, run_id: str) -> list[Json] | None:
        return run_log.read(self._client, run_id)

    def ask(self, term: int, request: Json) -> str:
        # It is longer than any run's id.
        id_ = f"{_ASK}-{secrets.token_hex(32)}"
        where = {"queue_name": f"{_TERM}{term}", "app_version": run_log.APPLICATION_VERSION}
        self._client.enqueue({"workflow_name": _ASK, "workflow_id": id_, **where}, request)  # type: ignore[typeddict-item]
        return id_

    def answer(self, id_: str) -> tuple[str, Json | None]:
        """DBOS's status of the request, and the answer once there is one."""
        (found,) = self._client.list_workflows(workflow_ids=[id_], load_input=False)
        return found.status, found.output

    def forget(self, id_: str) -> None:
        with contextlib.suppress(Exception):
            self._client.delete_workflow(id_)

    def close(self) -> None:
        self._client.destroy()
        self._engine.dispose()
