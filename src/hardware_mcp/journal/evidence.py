"""What happened during one lease, put together from the journal."""

from pydantic import JsonValue

from hardware_mcp.journal.events import ACTION_FINISHED, Event
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.actions import ActionStatus, Artifact, ErrorInfo
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.record import Record, Result

_KINDS = ("lease_acquired", "lease_opened", "lease_ended", "lease_closed", "lease_freed", ACTION_FINISHED)
_KEPT = ("action_id", "action", "args", "agent", "reason", "status", "error", "result", "simulated")
_TIMES = ("requested_at", "finished_at", "duration_s")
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


class EvidenceRequest(Record):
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
    request: EvidenceRequest
    board: Json | None
    """What the driver of a shared device said of it when the lease began."""
    power: EvidencePower
    console: Json | None
    flashes: list[EvidenceFlash]
    actions: list[EvidenceAction]
    ended_because: str | None
    released_at: str | None


def of_lease(reader: Reader, device: str, lease_id: str | None, agent: str | None) -> Json:
    """Without an id, the latest lease on the device: of that agent, if one is named."""
    leases = [
        each
        for each in reader.events(device=device, kinds=["lease_acquired"])
        if agent in (None, each.agent, (each.agent or "").partition("#")[0]) and "id" in each.data
    ]
    start = next((each for each in reversed(leases) if lease_id in (None, each.data["id"])), None)
    if start is None:
        known = ", ".join(f"{each.data['id']} ({each.agent})" for each in leases[-_LISTED_LEASES:])
        message = f"{device} has had no lease{f' {quoted(lease_id)}' if lease_id else ''}"
        message += f" of {quoted(agent)}." if agent else "."
        raise Refused("not_found", message, hint=f"Its latest are: {known or 'none'}.")
    steps: dict[str, Event] = {}
    records: dict[tuple[str, str], Json] = {}
    for event in reader.events(after=start.seq, device=device, kinds=_KINDS):
        if event.kind == ACTION_FINISHED:
            # By the journal's order, since the wall clock may have been set meanwhile.
            if next(reader.events(number=event.number, limit=1)).seq < start.seq:
                continue
            record: Json = {key: event.data.get(key) for key in (*_KEPT, *_TIMES)}
            # Pages of a log would make this as large as the log, which is an artifact already.
            record["result"] = {k: v for k, v in (record["result"] or {}).items() if k != "text"}
            # An outcome that was unknown is recorded again when it is settled.
            records[record["action_id"], record["requested_at"]] = record | {
                "artifacts": event.data.get("artifacts", [])
            }
        else:
            steps.setdefault(event.kind, event)
            if event.kind == "lease_freed":
                break
    ending = f"lease-end-{start.data['id']}"
    actions = [
        each
        for each in records.values()
        if each["agent"] == start.agent or each["action_id"].startswith(ending)
    ]
    opened, ended, closed = (steps[kind].data if kind in steps else {} for kind in _KINDS[1:4])
    console = closed.get("console") and closed["console"] | {"artifact": closed["streams"].get("console")}
    return {
        "lease": start.data["id"],
        "device": device,
        "request": {"agent": start.agent, "at": start.at, **{k: start.data[k] for k in ("reason", "ttl_s")}},
        "board": opened.get("board"),
        "power": {"before": opened.get("power"), "after": closed.get("power")},
        "console": console,
        "flashes": [_flash(each) for each in actions if each["action"] == "flash"],
        "actions": actions,
        "ended_because": ended.get("why"),
        "released_at": steps["lease_freed"].at if "lease_freed" in steps else None,
    }


def _flash(record: Json) -> Json:
    """An accepted `file` argument is the hash of its bytes. A refused one may still be a path."""
    return {
        **{key: record[key] for key in ("action_id", "status", "error", *_TIMES)},
        "method": record["args"].get("method"),
        "sha256": None if record["status"] == "refused" else record["args"].get("image"),
        "log": next((each["id"] for each in record["artifacts"] if each["name"] == "flash.log"), None),
    }
