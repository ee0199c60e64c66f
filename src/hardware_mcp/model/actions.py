"""The record of one `set` or `invoke`, and the statuses that it passes through."""

from enum import StrEnum, auto
from typing import Self, cast

from pydantic import Field

from hardware_mcp.model.devices import Alarm, DeviceState, Reading
from hardware_mcp.model.errors import Json, LabError, Origin, Refused
from hardware_mcp.model.inventory import WellLabel
from hardware_mcp.model.record import DriverText, Omitted, Record, Result
from hardware_mcp.model.secrets import sanitize


class ActionStatus(StrEnum):
    RUNNING = auto()
    AWAITING_APPROVAL = auto()
    ACCEPTED = auto()
    """A dry run that would have been sent."""
    REFUSED = auto()
    """Nothing was sent."""
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELLED = auto()
    UNKNOWN = auto()
    """It may have been carried out. A proof or an operator settles it."""

    @property
    def is_final(self) -> bool:
        return not TRANSITIONS[self]

    @property
    def uses_id(self) -> bool:
        """Whether a request with this status has used its `action_id` up."""
        return self not in (ActionStatus.REFUSED, ActionStatus.ACCEPTED)


TRANSITIONS: dict[ActionStatus, set[ActionStatus]] = {status: set() for status in ActionStatus} | {
    ActionStatus.RUNNING: set(ActionStatus) - {ActionStatus.RUNNING},
    ActionStatus.AWAITING_APPROVAL: {ActionStatus.RUNNING, ActionStatus.REFUSED},
    ActionStatus.UNKNOWN: {ActionStatus.SUCCEEDED, ActionStatus.FAILED},
}


class ErrorInfo(Record):
    """A `LabError` as it stands in an answer or in the journal."""

    code: DriverText
    origin: DriverText = "request"
    """`request`, `software`, `link`, `device` or `experiment`."""
    message: DriverText
    hint: DriverText = ""

    @classmethod
    def of(cls, error: LabError) -> Self:
        return cls.model_validate(sanitize(error.to_json()))

    def refusal(self) -> Refused:
        return Refused(self.code, self.message, hint=self.hint, origin=cast(Origin, self.origin))


class StoredFile(Record):
    id: str
    """The SHA-256 of its bytes."""
    name: str
    size: int


class Artifact(StoredFile, Result):
    media_type: str


class HazardWarning(Record):
    code: str
    message: str
    hint: str


class LessonText(Record):
    """An entry of a device's experience, as agents are shown it."""

    title: str
    phenomenon: str
    investigation: str
    conclusion: str
    recommendation: str
    source: str


class Progress(Record):
    fraction: int | float | None = None
    message: str = ""


class _NotReported(Progress):
    """Stands for the absence of the key, since None is written as null."""

    def __bool__(self) -> bool:
        return False


_NOT_REPORTED = _NotReported()


class ActionRecord(Result):
    """What was asked of a device and what came of it. A `replayed` one answers a repeated `action_id`."""

    action_id: str | None
    """None only for a read that the device's audit has logged."""
    device: str
    action: str
    args: Json
    agent: str
    via: str
    reason: str | None = None
    run_id: str | None = None
    step: int | None = None
    simulated: bool = False
    status: ActionStatus
    confirmed_by: DriverText | None = None
    replayed: bool = False
    halted: bool = False
    result: Json = Field(default_factory=dict)
    state: DeviceState | None = None
    readings: dict[str, Reading] = Field(default_factory=dict)
    alarms: list[Alarm] = Field(default_factory=list)
    error: ErrorInfo | None = None
    approved_by: str | None = None
    policy_hash: str | None = None
    requested_at: str
    finished_at: str | None = None
    duration_s: float | None = None
    gateway: Omitted[str] = None
    """The token with which a gateway sent it."""
    warnings: Omitted[list[HazardWarning]] = None
    args_in_base: Omitted[Json] = None
    """As the driver got them, if a pose was given in another frame."""
    wells: Omitted[dict[str, WellLabel]] = None
    """What was in the wells for which a step of a run has given `values`."""
    artifacts: Omitted[list[Artifact]] = None
    artifacts_more: Omitted[int] = None
    """How many more it stored than are listed."""
    progress: Progress | None = Field(
        default_factory=lambda: _NOT_REPORTED, exclude_if=lambda value: isinstance(value, _NotReported)
    )
    """Only in an answer about a running action, and null there until its driver reports any."""
    experience: Omitted[list[LessonText]] = None
    """The lessons that explain a dry run, a refusal or a failure."""
    experience_notice: Omitted[str] = None

    def advance(self, status: ActionStatus) -> None:
        if status not in TRANSITIONS[self.status]:
            raise ValueError(f"an action that is {self.status} cannot become {status}")
        self.status = status


class UnreachedAction(Result):
    """All that a gateway can say about an action on a bench that it cannot reach."""

    action_id: str
    status: ActionStatus = ActionStatus.UNKNOWN
    state: DeviceState = DeviceState.OFFLINE
    error: ErrorInfo
