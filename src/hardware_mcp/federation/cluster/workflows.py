"""The run log on the shared database. Each term has a DBOS queue, to which only its leader listens.

A run is taken over by resuming its workflow onto that queue, after which DBOS refuses every write of its
former owner. Requests of the other gateways come by the same queue.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

import anyio
import psycopg
from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import URL, Engine, ExceptionContext, create_engine, event

from hardware_mcp.federation.cluster.database import settings_of, unusable
from hardware_mcp.model.access import StoredCaller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.record import Record
from hardware_mcp.runs import run_log
from hardware_mcp.runs.entries import Entry, Made

_TERM, _REQUEST, _POLL_S, _POOL = "term-", "ask", 0.1, 10
# SQLSTATE classes: connection exception, insufficient resources, operator intervention.
_OUTAGE = ("08", "53", "57")
_CLIENT_S = 30.0
T = TypeVar("T")


class ForwardedRequest(Record):
    caller: StoredCaller
    operation: str
    params: Json
    expires: float
    """By the database's clock."""


class ForwardedResponse(Record):
    """With neither, nothing was done."""

    result: Json | None = None
    refusal: Json | None = None


Responder = Callable[[ForwardedRequest], ForwardedResponse]
_respond: Responder | None = None


@DBOS.workflow(name=_REQUEST)
def _forwarded(request: object) -> object:
    return _respond(ForwardedRequest.model_validate(request)).to_json() if _respond else None


def _engine(url: str, **pool: int) -> Engine:
    settings = settings_of(url)
    address = URL.create("postgresql+psycopg", database=settings.pop("dbname"))
    return create_engine(address, connect_args=settings, pool_pre_ping=True, **pool)


def _fail_fast(context: ExceptionContext) -> None:
    """On SQLAlchemy's error DBOS would wait for the database silently, and keep the process from ending."""
    error = context.original_exception
    lost = isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(_OUTAGE)
    if (lost or context.is_disconnect) and not context.is_pre_ping:
        raise ConnectionError(str(error))


class SharedRunLog(run_log.RunLog):
    """The leader's, for one term."""

    def __init__(self, url: str, term: int, lease_s: float, host: run_log.Host, respond: Responder) -> None:
        global _respond
        _respond, self._term, name = respond, term, f"{_TERM}{term}"
        self._engine = engine = _engine(url, pool_size=_POOL, max_overflow=0)
        event.listen(engine, "handle_error", _fail_fast)

        @event.listens_for(engine, "connect")
        def limit_transactions(db: psycopg.Connection, record: object) -> None:
            """A gateway that froze inside a transaction must not keep its successor from a run."""
            query = "SELECT set_config('idle_in_transaction_session_timeout', %s, false)"
            db.execute(query, [f"{lease_s * 1000:.0f}"])
            db.commit()

        config: DBOSConfig = {
            "system_database_url": engine.url.render_as_string(),
            "system_database_engine": engine,
            "executor_id": name,
            "use_listen_notify": False,
        }
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(engine.dispose)
            super().__init__(host, config, name)
            on_failure.callback(self.close)
            DBOS.register_queue(name, polling_interval_sec=_POLL_S, on_conflict="always_update")
            self._clear_earlier_terms()
            on_failure.pop_all()

    def _clear_earlier_terms(self) -> None:
        for queue in DBOS.list_queues():
            if _term_of(queue.name) < self._term:
                DBOS.delete_queue(queue.name)
        long_ago = (datetime.now(UTC) - timedelta(days=1)).isoformat()
        left = DBOS.list_workflows(name=_REQUEST, end_time=long_ago, load_input=False, load_output=False)
        DBOS.delete_workflows([workflow.workflow_id for workflow in left])

    def begin(self, first: Made) -> None:
        """A former leader may have begun it too late, and then sent nothing of it."""
        if earlier := DBOS.get_workflow_status(first.run_id):
            if _term_of(earlier.executor_id or "") > self._term:
                raise RuntimeError("another gateway has begun it")
            DBOS.delete_workflow(first.run_id)
        super().begin(first)

    def adopt(self, run_id: str) -> list[Entry] | None:
        """Its former owner is shut out before its entries are read."""
        if DBOS.get_workflow_status(run_id) is None:
            return None
        self.resume(run_id)
        return self.entries(run_id)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._engine.dispose()


def _term_of(name: str) -> float:
    number = name.removeprefix(_TERM)
    return int(number) if number.isdecimal() else float("nan")


class LeaderClient:
    """DBOS's client, off the event loop, for a gateway that is not the leader."""

    def __init__(self, url: str) -> None:
        self._engine, self._threads = _engine(url, pool_timeout=5), anyio.CapacityLimiter(4)
        self._client = DBOSClient(
            system_database_engine=self._engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=run_log.APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    async def entries(self, run_id: str) -> list[Entry] | None:
        return await self._in_thread(lambda: run_log.read(self._client, run_id))

    async def enqueue(self, term: int, request: ForwardedRequest) -> str:
        """Gives the request's id, which is longer than any run's."""
        id_ = f"{_REQUEST}-{secrets.token_hex(32)}"
        options: EnqueueOptions = {
            "workflow_name": _REQUEST,
            "workflow_id": id_,
            "queue_name": f"{_TERM}{term}",
            "app_version": run_log.APPLICATION_VERSION,
        }
        await self._in_thread(lambda: self._client.enqueue(options, request.to_json()))
        return id_

    async def poll(self, id_: str) -> tuple[str, ForwardedResponse | None]:
        """DBOS's status of the request, and the response once there is one."""
        listing = partial(self._client.list_workflows, workflow_ids=[id_], load_input=False)
        found = await self._in_thread(lambda: listing()[0])
        return found.status, ForwardedResponse.model_validate(found.output) if found.output else None

    async def forget(self, id_: str) -> None:
        with contextlib.suppress(Refused):
            await self._in_thread(lambda: self._client.delete_workflow(id_))

    def close(self) -> None:
        self._client.destroy()
        self._engine.dispose()

    async def _in_thread(self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(_CLIENT_S):
                return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._threads)
        except Refused:
            raise
        except Exception as error:
            raise unusable(error) from None
