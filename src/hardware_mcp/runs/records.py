"""The parts of a run. Most are stored, in its log or in the journal, so keys are only ever added."""

from typing import Annotated, Literal, Self

from pydantic import Field

from hardware_mcp.model.actions import ActionRecord, Artifact, ErrorInfo
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Json, LabError
from hardware_mcp.model.inventory import WellLabel
from hardware_mcp.model.record import Omitted, Record
from hardware_mcp.model.schema import Scalar
from hardware_mcp.runs.status import RunStatus, StepStatus

Point = dict[str, Scalar]
"""The value of each of a campaign's factors in one experiment."""
PauseReason = Literal[
    "pause", "stop", "interlock", "lease", "outage", "attention", "failure", "unknown", "changed", "software"
]
BlockerReason = Literal["interlock", "offline", "storage", "leased", "busy", "queued"]


class RunBrief(Record):
    """A run in a list. The journal keeps the latest of every run."""

    run_id: str
    experiment_id: str
    agent: str
    status: RunStatus
    rehearsal: bool
    requested_at: str
    finished_at: str | None
    stored: Omitted[bool] = None
    """False until the run log has the run."""


class Pause(Record):
    """Why a run stands still until somebody resumes it."""

    reason: PauseReason
    message: str
    hint: str
    step: Omitted[int] = None
    action_id: Omitted[str] = None
    by: Omitted[str] = None
    since: Omitted[str] = None


class RunBlocker(Record):
    """Something in a run's way that needs no `resume`: it is over when its cause is."""

    reason: BlockerReason
    message: str
    step: int | None
    since: str
    stalled: bool = False
    since_t: float = Field(default=0, exclude=True)

    @property
    def whole_run(self) -> bool:
        """Otherwise only one step waits, for a device that others use."""
        return self.reason in ("interlock", "offline", "storage")


class RunFlag(Record):
    """Something that may have spoilt a result."""

    flag: str
    step: int
    samples: Annotated[list[str], Field(alias="vials")]
    message: str
    at: Omitted[str] = None


class StillOn(Record):
    """A property that was not at its safe value when the run ended."""

    device: str
    name: str
    value: Scalar | None
    """None if it could not be read."""
    safe: Scalar


class WellLot(Record):
    substance: str | None
    lot: str | None


class DeviceLocation(Record):
    """A device on a bench. It is stored with the run, so any gateway can go on while the bench is away."""

    bench: str
    device: str
    """Its name there."""
    policy: str
    """The digest of the bench's policy."""
    since: str | None = None
    """From when on the bench remembers all that it did."""
    type: str
    serial: str | None
    simulated: bool
    speed: int | float
    safe_state: dict[str, Scalar]
    inventory: bool = False
    """Whether the run needs the bench's inventory."""
    properties: dict[str, dict[str, str]]
    """The `type` of each, if a step waits for a condition on them."""


class Suggestion(Record):
    """An experiment that a campaign may run next. Whatever suggested it adds its own keys."""

    point: Point


class CampaignRun(Record):
    """One of a campaign's runs that has ended. It is the `result` of the campaign's step."""

    run_id: str
    point: Point | None
    status: RunStatus
    value: float | None
    """Of the objective. What was not measured is None, never zero."""
    uncertainty: float | None


class StepAttempt(Record):
    action_id: str | None
    status: StepStatus | None
    error: ErrorInfo | None
    commanded_at: str | None
    finished_at: str | None
    device: str | None


class StepProgress(Record):
    """What has become of a step. As a change to that, it holds only the fields that were set."""

    status: StepStatus = StepStatus.PENDING
    device: str | None = None
    """The alternative that has taken the planned device's place."""
    action_id: str | None = None
    commanded_at: str | None = None
    finished_at: str | None = None
    began_t: float | None = None
    """On the run's own clock, as is `ended_t`."""
    ended_t: float | None = None
    speed: float = 1
    """How fast its device's time passed, which a simulation may speed up."""
    result: Json | None = None
    wells: Omitted[dict[str, WellLabel]] = None
    readings: dict[str, Reading] | None = None
    artifacts: list[Artifact] | None = None
    error: ErrorInfo | None = None
    actual: int | float | None = None
    """The measured value of its key parameter."""
    attempts: tuple[StepAttempt, ...] = ()
    """The earlier ones."""
    retried: bool = False
    """It has had the one retry that its device's type allows."""
    resolved: bool | None = None
    """Its outcome was unknown, and the run has accepted what an operator found."""
    remaining: Omitted[Json] = None
    """The arguments that replace the step's own, because an earlier attempt has done some of its wells."""
    preparations: int = 0
    """How many actions, such as `home`, were sent to make it possible again."""
    circumstances: Json | None = None
    """Whatever a subscriber noted as it ended."""
    run_id: str | None = None
    """Of a campaign's step: the run that it started, at these `points`."""
    points: list[Point] | None = None
    batch: list[Suggestion] | None = None
    """Of a campaign's step: the suggestions that it made, at the time `batch_t`."""
    batch_t: float = 0

    @classmethod
    def of_action(cls, record: ActionRecord) -> Self:
        fields = {"action_id", "status", "result", "wells", "readings", "artifacts", "error", "finished_at"}
        return cls(commanded_at=record.requested_at, **record.model_dump(mode="json", include=fields))

    @classmethod
    def of_error(cls, error: LabError, status: StepStatus = StepStatus.REFUSED) -> Self:
        return cls(status=status, error=ErrorInfo.of(error))

    @property
    def refusal(self) -> ErrorInfo | None:
        return self.error if self.status is StepStatus.REFUSED else None

    def is_refusal(self, code: str) -> bool:
        return self.refusal is not None and self.refusal.code == code

    def merge(self, changes: "StepProgress") -> None:
        for name in changes.model_fields_set:
            setattr(self, name, getattr(changes, name))

    def value(self, key: str) -> object:
        """That key of its result or else of its readings, or None."""
        reading = (self.readings or {}).get(key)
        return (self.result or {}).get(key, reading.value if reading else None)
