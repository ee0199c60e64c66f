"""The statuses of a run and of its steps, and which can follow which."""

from enum import StrEnum, auto


class RunStatus(StrEnum):
    AWAITING_APPROVAL = auto()
    """Its plan, or one that is to replace its remaining steps, waits for an operator."""
    RUNNING = auto()
    """Also while it cleans up and gives its devices back."""
    PAUSED = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELLED = auto()

    @property
    def has_ended(self) -> bool:
        return not RUN_TRANSITIONS[self]


RUN_TRANSITIONS: dict[RunStatus, set[RunStatus]] = {status: set() for status in RunStatus} | {
    RunStatus.AWAITING_APPROVAL: {RunStatus.RUNNING, RunStatus.PAUSED},
    RunStatus.RUNNING: set(RunStatus) - {RunStatus.RUNNING},
    RunStatus.PAUSED: {RunStatus.RUNNING, RunStatus.AWAITING_APPROVAL},
}
ENDED = frozenset(status for status in RunStatus if status.has_ended)


class StepStatus(StrEnum):
    PENDING = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    REFUSED = auto()
    """Nothing was sent."""
    FAILED = auto()
    CANCELLED = auto()
    UNKNOWN = auto()
    """Its action may have been carried out."""
    SKIPPED = auto()
    REPLACED = auto()

    @property
    def has_passed(self) -> bool:
        """Its status is final, so the steps that wait for it may start."""
        return not STEP_TRANSITIONS[self]


UNFINISHED = (StepStatus.PENDING, StepStatus.RUNNING)
_AFTER_A_FAILURE = {StepStatus.PENDING, StepStatus.SKIPPED, StepStatus.REPLACED}
STEP_TRANSITIONS: dict[StepStatus, set[StepStatus]] = {status: set() for status in StepStatus} | {
    # While an action is in flight its step is stored as pending: the journal says whether it was sent.
    StepStatus.PENDING: set(StepStatus) - {StepStatus.PENDING},
    StepStatus.RUNNING: set(StepStatus) - {StepStatus.PENDING, StepStatus.RUNNING, StepStatus.UNKNOWN},
    StepStatus.REFUSED: _AFTER_A_FAILURE,
    StepStatus.FAILED: _AFTER_A_FAILURE,
    StepStatus.CANCELLED: _AFTER_A_FAILURE,
    StepStatus.UNKNOWN: {*_AFTER_A_FAILURE, StepStatus.SUCCEEDED},
}
