"""The audit trail of runs that several gateways share: their briefs are in the database, not the journal."""

from typing import Protocol

from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.runs.audit import AuditTrail
from hardware_mcp.runs.records import RunBrief


class SharedRuns(Protocol):
    """What runs need of the cluster."""

    briefs: dict[str, RunBrief]

    async def permit(self) -> float:
        """For how many seconds more this gateway leads. Raises `Refused` if it does not."""

    async def enter(self, event: Event, brief: RunBrief) -> None: ...

    def note(self, event: Event | None, run_id: str, brief: RunBrief | None) -> None: ...


class SharedAuditTrail(AuditTrail):
    def __init__(self, kernel: Kernel, cluster: SharedRuns) -> None:
        super().__init__(kernel)
        self._cluster = cluster

    def briefs(self) -> dict[str, RunBrief]:
        return dict(self._cluster.briefs)

    async def commit(self, event: Event, brief: RunBrief) -> None:
        await self._journal.commit(event)
        await self._cluster.enter(event, brief)

    def note(self, event: Event, brief: RunBrief) -> None:
        self._journal.note(event)
        self._cluster.note(event, brief.run_id, brief)

    def forget(self, run_id: str) -> None:
        self._cluster.note(None, run_id, None)
