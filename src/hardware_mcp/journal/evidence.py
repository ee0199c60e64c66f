"""What happened during one lease, put together from the journal."""

from pydantic import JsonValue

from hardware_mcp.journal.events import Event
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.actions import ActionStatus, Artifact, ErrorInfo
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.events import EventKind, LeaseEnded, LeaseGranted
from hardware_mcp.model.record import Record, Result

_KINDS = (
    *(EventKind.LEASE_OPENED, EventKind.LEASE_ENDED, EventKind.LEASE_CLOSED, EventKind.LEASE_FREED),
    EventKind.ACTION_FINISHED,
)
_LISTED_LEASES = 10


class _ActionOutcome(Record):
    action_id: str
    status: ActionStatus
    error: ErrorInfo | None
    requested_at: str
    finished_at: str | None
    duration_s: float | None


class EvidenceAction(_ActionOutcome):
    action: str
    args: Json
    agent: str
    reason: str | None
    result: Json
    simulated: bool
    artifacts: list[Artifact] = []


class EvidenceFlash(_ActionOutcome):
    method: JsonValue
    sha256: str | None
    log: str | None


class EvidenceAcquisition(Record):
    agent: str | None
    at: str
    reason: str | None
    ttl_s: int | float


class EvidencePower(Record):
    before: bool | None
    after: bool | None


class LeaseEvidence(Result):
    lease: str
    device: str
    request: EvidenceAcquisition
    board: Json | None
    """What the driver of a shared device said of it when the lease began."""
    power: EvidencePower
    console: Json | None
    flashes: list[EvidenceFlash]
    actions: list[EvidenceAction]
    ended_because: str | None
    released_at: str | None


class _BoardEvent(Record):
    """Of `lease_opened` and `lease_closed`."""

    board: Json | None = None
    power: bool | None = None
    console: Json | None = None
    streams: dict[str, str | None] = {}


def of_lease(reader: Reader, device: str, lease_id: str | None, agent: str | None) -> LeaseEvidence:
    """Without an id, the latest lease on the device: of that agent, if one is named."""
    lease_id, start = _find_lease(reader, device, lease_id, agent)
    steps: dict[str, Event] = {}
    actions: dict[tuple[str, str], EvidenceAction] = {}
    for event in reader.events(after=start.seq, device=device, kinds=_KINDS):
        if event.kind != EventKind.ACTION_FINISHED:
            steps.setdefault(event.kind, event)
            if event.kind == EventKind.LEASE_FREED:
                break
        # By the journal's order, since the wall clock may have been set meanwhile.
        elif next(reader.events(number=event.number, limit=1)).seq >= start.seq:
            action = EvidenceAction(**event.record().model_dump(include=set(EvidenceAction.model_fields)))
            # Pages of a log would make this as large as the log, which is an artifact already.
            action.result.pop("text", None)
            if action.agent == start.agent or action.action_id.startswith(f"lease-end-{lease_id}"):
                # An outcome that was unknown is recorded again when it is settled.
                actions[action.action_id, action.requested_at] = action
    opened, closed = (
        steps[kind].payload(_BoardEvent) if kind in steps else _BoardEvent()
        for kind in (EventKind.LEASE_OPENED, EventKind.LEASE_CLOSED)
    )
    granted = start.payload(LeaseGranted)
    ended, freed = steps.get(EventKind.LEASE_ENDED), steps.get(EventKind.LEASE_FREED)
    return LeaseEvidence(
        lease=lease_id,
        device=device,
        request=EvidenceAcquisition(
            agent=start.agent, at=start.at, reason=granted.reason, ttl_s=granted.ttl_s
        ),
        board=opened.board,
        power=EvidencePower(before=opened.power, after=closed.power),
        console=closed.console and closed.console | {"artifact": closed.streams.get("console")},
        flashes=[_flash(action) for action in actions.values() if action.action == "flash"],
        actions=list(actions.values()),
        ended_because=ended.payload(LeaseEnded).why if ended else None,
        released_at=freed.at if freed else None,
    )


def _find_lease(reader: Reader, device: str, lease_id: str | None, agent: str | None) -> tuple[str, Event]:
    leases = [
        (granted_id, event)
        for event in reader.events(device=device, kinds=[EventKind.LEASE_ACQUIRED])
        if agent in (None, event.agent, (event.agent or "").partition("#")[0])
        and (granted_id := event.payload(LeaseGranted).id)
    ]
    for granted_id, event in reversed(leases):
        if lease_id in (None, granted_id):
            return granted_id, event
    known = ", ".join(f"{granted_id} ({event.agent})" for granted_id, event in leases[-_LISTED_LEASES:])
    message = f"{device} has had no lease{f' {quoted(lease_id)}' if lease_id else ''}"
    message += f" of {quoted(agent)}." if agent else "."
    raise Refused("not_found", message, hint=f"Its latest are: {known or 'none'}.")


def _flash(action: EvidenceAction) -> EvidenceFlash:
    """An accepted `file` argument is the hash of its bytes. A refused one may still be a path."""
    image = None if action.status is ActionStatus.REFUSED else action.args.get("image")
    return EvidenceFlash(
        **action.model_dump(include=set(_ActionOutcome.model_fields)),
        method=action.args.get("method"),
        sha256=image if isinstance(image, str) else None,
        log=next((artifact.id for artifact in action.artifacts if artifact.name == "flash.log"), None),
    )
