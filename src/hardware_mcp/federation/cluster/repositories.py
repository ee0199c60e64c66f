"""The stored runs on PostgreSQL: as the conductor keeps them for one term, and as the others read them."""

import asyncio
import concurrent.futures
import time
from collections.abc import Callable, Coroutine
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import anyio

from hardware_mcp.federation.cluster import workflows
from hardware_mcp.federation.cluster.database import REMEDY, unusable
from hardware_mcp.federation.cluster.leadership import Lease
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.runs.repository import LiveRuns, RunRepository
from hardware_mcp.runs.run_log import RunLog

T = TypeVar("T")
_PATIENCE_S = 30.0


class Conductorship(Protocol):
    url: str
    beat: bool
    problem: Refused | None
    others: "Others"

    @property
    def lease_s(self) -> float: ...

    async def holds(self, term: int) -> bool: ...

    async def answer(self, term: int, request: Json) -> Json: ...


class _Shared(RunRepository):
    place, remedy = "the shared database", REMEDY

    def __init__(self, root: Path, cluster: Conductorship, runs: LiveRuns) -> None:
        super().__init__(root, runs)
        self._cluster = cluster

    def problem(self) -> str | None:
        return self._cluster.problem.message if self._cluster.problem else None


class Conducting(_Shared):
    def __init__(self, root: Path, cluster: Conductorship, lease: Lease, runs: LiveRuns) -> None:
        super().__init__(root, cluster, runs)
        self._lease, self._lease_s = lease, cluster.lease_s
        self._since = time.monotonic()
        self._waits: set[concurrent.futures.Future[Any]] = set()
        self._prodded: dict[str, float] = {}

    def _open_log(self) -> RunLog:
        return workflows.SharedRunLog(self._cluster.url, self._lease.term, self._lease_s, self, self._answer)

    def owns(self) -> bool:
        return not self._closed and bool(self._wait_for(self._cluster.holds(self._lease.term)))

    def _answer(self, request: Json) -> Json:
        return cast(Json, self._wait_for(self._cluster.answer(self._lease.term, request)))

    def _wait_for(self, work: Coroutine[Any, Any, object]) -> object:
        self._waits.add(future := asyncio.run_coroutine_threadsafe(work, self._loop))
        try:
            if self._closed:
                future.cancel()
            return future.result()
        finally:
            self._waits.discard(future)

    def retire(self) -> None:
        super().retire()
        for future in list(self._waits):
            future.cancel()

    async def try_again(self) -> None:
        """Also a workflow that was lost with no error: a former conductor may have pulled it away."""
        self._prodded = {run_id: t for run_id, t in self._prodded.items() if run_id in self._runs.live}
        for run in (run for run in self._runs.live.values() if run.unsaved):
            if run.t - max(run.unsaved[0].t, self._prodded.get(run.run_id, 0)) > self._lease_s:
                self._prodded[run.run_id] = run.t
                self._stuck.add(run.run_id)
        await super().try_again()

    def beat(self, now: datetime) -> None:
        self._cluster.beat = True

    def away_s(self, now: datetime) -> float | None:
        away_s = self._lease.away_s
        return None if away_s is None else away_s + time.monotonic() - self._since


class Others:
    """DBOS's client, off the event loop."""

    def __init__(self, url: str) -> None:
        self.client = workflows.Client(url)
        self._threads = anyio.CapacityLimiter(4)

    async def call(self, function: Callable[..., T], *args: object) -> T:
        try:
            async with asyncio.timeout(_PATIENCE_S):
                return await anyio.to_thread.run_sync(
                    function, *args, abandon_on_cancel=True, limiter=self._threads
                )
        except Exception as error:
            raise unusable(error) from None


class Reading(_Shared):
    is_leader = False

    def _open_log(self) -> RunLog:
        raise RuntimeError("another gateway conducts them")

    async def entries(self, run_id: str) -> list[Json] | None:
        others = self._cluster.others
        return await others.call(others.client.entries, run_id)
