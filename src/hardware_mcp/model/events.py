"""The kinds of event in the journal, and the payloads of those whose data is read back.

An event about an action, which has a `number`, carries the `ActionRecord` instead.
"""

from enum import StrEnum, auto

from pydantic import Field

from hardware_mcp.model.devices import DeviceState
from hardware_mcp.model.errors import Json
from hardware_mcp.model.record import Located, Omitted, Record
from hardware_mcp.model.schema import Scalar


class EventKind(StrEnum):
    """These are stored names. An old journal or a bench may hold others, so what is read stays a `str`."""

    # Actions
    ACTION_DISPATCHED = auto()
    ACTION_FINISHED = auto()
    READ = auto()
    REFUSED = auto()
    RESOLVED = auto()
    ARTIFACT_STORED = auto()
    APPROVAL_REQUESTED = auto()
    APPROVAL_GRANTED = auto()
    APPROVAL_DENIED = auto()
    INSTRUCTION_GIVEN = auto()
    INSTRUCTION_CONFIRMED = auto()
    INSTRUCTION_DECLINED = auto()
    INSTRUCTION_WITHDRAWN = auto()
    # Devices
    STATE_CHANGED = auto()
    ALARM = auto()
    ALARM_CLEARED = auto()
    INTERLOCK_TRIPPED = auto()
    DEVICE_LOST = auto()
    DEVICE_ADDED = auto()
    DEVICE_REMOVED = auto()
    STOP = auto()
    STOP_FOUND = auto()
    STOP_REPORT = auto()
    HALT = auto()
    HALT_REPORT = auto()
    MADE_SAFE = auto()
    SWITCHED_OFF = auto()
    LEFT_ON = auto()
    OWNER_CHANGED = auto()
    RESET = auto()
    # Leases and labware
    LEASE_ACQUIRED = auto()
    LEASE_RENEWED = auto()
    LEASE_TAKEN_OVER = auto()
    LEASE_OPENED = auto()
    LEASE_ENDED = auto()
    LEASE_CLOSED = auto()
    LEASE_FREED = auto()
    INVENTORY_EDITED = auto()
    RESERVED = auto()
    # Runs
    RUN_REQUESTED = auto()
    RUN_STARTED = auto()
    RUN_PAUSED = auto()
    RUN_STALLED = auto()
    RUN_RESUMED = auto()
    RUN_FLAGGED = auto()
    RUN_EXTENDED = auto()
    RUN_REPLACEMENT_WITHDRAWN = auto()
    RUN_SUGGESTED = auto()
    SUGGESTION_VETOED = auto()
    RUN_FINISHED = auto()
    RUN_MEASURING = auto()
    RUN_CONCLUDED = auto()
    RUN_DROPPED = auto()
    # The lab
    LAB_INITIALISED = auto()
    LAB_RESTORED = auto()
    LAB_COPIED = auto()
    JOURNAL_CUT = auto()
    EVENTS_DROPPED = auto()
    DAEMON_STARTED = auto()
    DAEMON_STOPPED = auto()
    SHUTDOWN = auto()
    POLICY_APPLIED = auto()
    TOKEN_CREATED = auto()
    TOKEN_GRANTED = auto()
    TOKEN_REVOKED = auto()
    TOKEN_RECOVERED = auto()
    EXPERIENCE_PROPOSED = auto()
    EXPERIENCE_CONFIRMED = auto()
    EXPERIENCE_REJECTED = auto()
    EXPERIENCE_PROMOTED = auto()
    # A gateway
    BENCH_INVITED = auto()
    BENCH_JOINED = auto()
    BENCH_REMOVED = auto()
    BENCH_ONLINE = auto()
    BENCH_OFFLINE = auto()
    BENCH_LISTED = auto()
    BENCH_FOLLOWED = auto()
    BENCH_EVENT = auto()
    STOP_OWED = auto()
    DATABASE_LOST = auto()
    DATABASE_BACK = auto()
    RUNS_TAKEN_OVER = auto()
    RUNS_HANDED_OVER = auto()


class JournalEvent(Located):
    """An event as it stands in an answer."""

    seq: int
    at: str
    kind: str
    device: str | None = None
    agent: str | None = None
    action_id: str | None = None
    data: Json


class StateChanged(Record):
    from_: DeviceState = Field(validation_alias="from", serialization_alias="from")
    to: DeviceState


class StopRequested(Record):
    """Of `stop`."""

    devices: list[str]
    reason: str | None = None


class DeviceLost(Record):
    in_use: bool
    message: str


class SafetyResponse(Record):
    """Of `interlock_tripped`, `made_safe` and `switched_off`."""

    interlock: Omitted[str] = None
    message: str | None = None
    halt: Omitted[bool] = None
    safe_state: Omitted[dict[str, Scalar]] = None
    """None if the device was only halted."""
    confirmed: Omitted[bool] = None


class LeaseGranted(Record):
    """Of `lease_acquired` and `lease_renewed`."""

    id: Omitted[str] = None
    ttl_s: int | float
    reason: str | None = None


class LeaseEnded(Record):
    why: str

    @property
    def released(self) -> bool:
        """Its holder gave it up, rather than losing it."""
        return self.why == RELEASED


RELEASED = "released"
