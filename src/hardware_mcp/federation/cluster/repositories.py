"""The stored runs on PostgreSQL: as the leader keeps them for one term, and as the others read them."""

import time
from datetime import datetime
from pathlib import Path

from hardware_mcp.federation.cluster.cluster import BRIEFS, Cluster
from hardware_mcp.federation.cluster.database import REMEDY
from hardware_mcp.federation.cluster.forwarding import Forwarder
from hardware_mcp.federation.cluster.workflows import ForwardedRequest, ForwardedResponse, SharedRunLog
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.events import EventKind
from hardware_mcp.runs.audit import AuditTrail
from hardware_mcp.runs.entries import Entry
from hardware_mcp.runs.records import RunBrief
from hardware_mcp.runs.repository import LiveRuns, RunRepository


class SharedAuditTrail(AuditTrail):
    """The runs' briefs are in the database, and not in the journal."""

    def __init__(self, kernel: Kernel, cluster: Cluster) -> None:
        super().__init__(kernel)
        self._cluster = cluster

    def briefs(self) -> dict[str, RunBrief]:
        return dict(self._cluster.briefs)

    async def commit(self, kind: EventKind, agent: str, brief: RunBrief, /, **data: object) -> None:
        event = self._event(kind, agent, brief, **data)
        await self._journal.commit(event)
        await self._cluster.commit(self._cluster.changes(event, brief))

    def note(self, kind: EventKind, agent: str, brief: RunBrief, /, **data: object) -> None:
        event = self._event(kind, agent, brief, **data)
        self._journal.note(event)
        self._cluster.unpublished.update(self._cluster.changes(event, brief))

    def forget(self, run_id: str) -> None:
        self._cluster.unpublished[BRIEFS, run_id] = None


class _SharedRepository(RunRepository):
    place, remedy = "the shared database", REMEDY

    def __init__(self, cluster: Cluster, root: Path, runs: LiveRuns) -> None:
        super().__init__(root, runs)
        self._cluster = cluster

    def problem(self) -> str | None:
        return self._cluster.problem.message if self._cluster.problem else None


class LeaderRepository(_SharedRepository):
    def __init__(self, cluster: Cluster, root: Path, runs: LiveRuns, forwarder: Forwarder) -> None:
        super().__init__(cluster, root, runs)
        self._lease, self._lease_s, self._forwarder = cluster.lease, cluster.lease_s, forwarder
        self._since = time.monotonic()
        self._resumed_t: dict[str, float] = {}

    def _open_log(self) -> SharedRunLog:
        return SharedRunLog(self._cluster.url, self._lease.term, self._lease_s, self, self._respond)

    def _respond(self, request: ForwardedRequest) -> ForwardedResponse:
        return self._wait_for(self._forwarder.respond(self._lease.term, request))

    def owns(self) -> bool:
        return not self._closed and self._wait_for(self._holds_lease())

    async def _holds_lease(self) -> bool:
        await self._cluster.sync()
        return self._cluster.lease.ours and self._cluster.lease.term == self._lease.term

    async def try_again(self) -> None:
        """Also a workflow that was lost with no error: a former leader may have pulled it away."""
        self._resumed_t = {run_id: t for run_id, t in self._resumed_t.items() if run_id in self._runs.live}
        for run in (run for run in self._runs.live.values() if run.unsaved):
            if run.t - max(run.unsaved[0].t, self._resumed_t.get(run.run_id, 0)) > self._lease_s:
                self._resumed_t[run.run_id] = run.t
                self._stuck.add(run.run_id)
        await super().try_again()

    def beat(self, now: datetime) -> None:
        self._cluster.has_runs = True

    def away_s(self, now: datetime) -> float | None:
        away_s = self._lease.away_s
        return None if away_s is None else away_s + time.monotonic() - self._since


class ReaderRepository(_SharedRepository):
    is_leader = False

    def _open_log(self) -> SharedRunLog:
        raise RuntimeError("another gateway conducts them")

    async def entries(self, run_id: str) -> list[Entry] | None:
        return await self._cluster.client.entries(run_id)
