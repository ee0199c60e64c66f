"""What runs write to the journal: their events, and with each the run's latest brief."""

from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import LAB, TWIN_SUFFIX
from hardware_mcp.runs.records import RunBrief


class AuditTrail:
    def __init__(self, kernel: Kernel) -> None:
        self._journal, self._clock = kernel.journal, kernel.clock

    def briefs(self) -> dict[str, RunBrief]:
        return self._journal.read.facts_as("run", RunBrief)

    async def commit(self, kind: EventKind, agent: str, brief: RunBrief, /, **data: object) -> None:
        """Raises `Refused` if it cannot be written."""
        await self._journal.commit(self._event(kind, agent, brief, **data), {"run": {brief.run_id: brief}})

    def note(self, kind: EventKind, agent: str, brief: RunBrief, /, **data: object) -> None:
        """For what has happened, whether or not it can be written now."""
        self._journal.note(self._event(kind, agent, brief, **data), {"run": {brief.run_id: brief}})

    def forget(self, run_id: str) -> None:
        self._journal.note(self._journal.event(EventKind.RUN_DROPPED, run_id=run_id), {"run": {run_id: None}})

    def _event(self, kind: EventKind, agent: str, brief: RunBrief, /, **data: object) -> Event:
        # An event of a twin is shown to its owner alone.
        device = LAB + TWIN_SUFFIX if brief.rehearsal else None
        data = {"run_id": brief.run_id, "status": brief.status.value, **data}
        return Event(self._clock.stamp(), kind, device, agent, data=data)
