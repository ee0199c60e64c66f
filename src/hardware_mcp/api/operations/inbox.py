"""All that waits for a person, as one list."""

import hashlib
import time

from pydantic import SerializeAsAny

from hardware_mcp.api.events import last_news
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import Cluster, Route
from hardware_mcp.api.service import Service
from hardware_mcp.experience.results import Proposal
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord
from hardware_mcp.model.alerts import Alert, AlertKind
from hardware_mcp.model.approvals import Approval
from hardware_mcp.model.devices import Latch
from hardware_mcp.model.instructions import Instruction
from hardware_mcp.model.record import Located, Omitted, Result
from hardware_mcp.model.secrets import scrub
from hardware_mcp.runs.summaries import RunApproval

MAX_ITEMS = 200
_COUNT_KEPT_S = 1.0
_LESSON = "lesson"
_ORDER = {
    AlertKind.UNKNOWN: 0,
    AlertKind.HALT_PENDING: 0,
    AlertKind.APPROVAL: 1,
    AlertKind.INSTRUCTION: 1,
    _LESSON: 3,
}


class InboxRequest(Request):
    """What waits for a person: approvals, unknown outcomes, manual steps, stops, alarms and lessons.

    An item keeps its `id` while it is about the same thing. Changed policy files are shown by `apply`."""


class StoppedDevice(Latch, Located):
    device: str
    confirmed: bool


class InboxItem(Located):
    id: str
    kind: str
    """An alert's kind, or `lesson`. It decides which of the keys after `message` the item has."""
    device: str
    message: str
    approval: Omitted[SerializeAsAny[Approval]] = None
    instruction: Omitted[Instruction] = None
    record: Omitted[ActionRecord] = None
    latch: Omitted[str] = None
    run_id: Omitted[str] = None
    devices: Omitted[list[StoppedDevice]] = None
    """A device comes once for each stop that stands on it."""
    proposal: Omitted[Proposal] = None
    evidence: Omitted[list[ActionRecord | None]] = None
    """The actions that a proposed lesson cites."""


class InboxPage(Result):
    items: list[InboxItem]
    total: int


def item_id(alert: Alert) -> str:
    """All stops are one item, since one press may stop a thousand devices."""
    if alert.kind is AlertKind.STOP:
        return "stop"
    return hashlib.sha256(alert.key.encode(errors="replace")).hexdigest()[:12]


def urgency(item: InboxItem) -> int:
    return _ORDER.get(item.kind, 2)


class InboxCounter:
    """Every open console asks for the number each second."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._counted: tuple[float, int, int] = (0.0, -1, 0)

    def count(self, caller: Caller) -> int:
        until, seq, count = self._counted
        latest = last_news(self._service.kernel)
        if time.monotonic() > until or seq != latest:
            count = len({item_id(each) for each in self._service.alerts()})
            self._counted = (time.monotonic() + _COUNT_KEPT_S, latest, count)
        return count + len(self._service.experience.pending(caller, None))


@operation("viewer", Route.COMBINED, cluster=Cluster.READS_RUNS, needs_journal=False)
async def inbox(service: Service, caller: Caller, request: InboxRequest) -> InboxPage:
    kernel = service.kernel
    await kernel.journal.settled()
    waiting = (await kernel.approvals.waiting()).approvals
    of_actions = {each.action_id: each for each in waiting}
    of_runs = {each.run_id: each for each in waiting if isinstance(each, RunApproval)}
    items: dict[str, InboxItem] = {}
    for alert in service.alerts():
        key = item_id(alert)
        item = InboxItem(id=key, kind=alert.kind, device=alert.device, message=scrub(alert.message))
        item.instruction, item.record, item.latch = alert.instruction, alert.record, alert.latch_id
        if alert.kind is AlertKind.APPROVAL:
            item.approval = of_runs.get(alert.run_id) if alert.run_id else of_actions.get(alert.action_id)
            if item.approval is None:
                continue  # It has come while the approvals were read, and is in the next answer.
        else:
            item.run_id = alert.run_id
        items.setdefault(key, item)
    if "stop" in items:
        items["stop"].devices = [
            StoppedDevice(**dict(stop), device=device.name, confirmed=device.pending_halt is None)
            for device in kernel.devices
            for stop in device.stops.values()
        ]
    for each in service.experience.pending(caller, None):
        items[each.id] = InboxItem(
            id=each.id, kind=_LESSON, device=each.device, message=each.title, proposal=each
        )
    shown = sorted(items.values(), key=urgency)[:MAX_ITEMS]

    def add_evidence(reader: Reader) -> None:
        for item in shown:
            if item.proposal:
                item.evidence = [reader.record(action_id) for action_id in item.proposal.action_ids]

    if any(item.proposal for item in shown):
        await kernel.journal.query(add_evidence)
    return InboxPage(items=shown, total=len(items))
