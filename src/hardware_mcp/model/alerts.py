"""What waits for a person. The inbox lists alerts, and notifications announce them."""

from dataclasses import KW_ONLY, dataclass
from enum import StrEnum, auto

from hardware_mcp.model.actions import ActionRecord
from hardware_mcp.model.instructions import Instruction


class AlertKind(StrEnum):
    APPROVAL = auto()
    INSTRUCTION = auto()
    UNKNOWN = auto()
    STOP = auto()
    HALT_PENDING = auto()
    ALARM = auto()
    INTERLOCK = auto()
    DEVICE_LOST = auto()
    LEFT_ON = auto()
    LONG_LEASE = auto()
    JOURNAL_DAMAGED = auto()
    RUN_PAUSED = auto()
    RUN_STALLED = auto()


@dataclass(frozen=True)
class Alert:
    key: str
    """The same for as long as it is the same alert. It is only ever compared or hashed."""
    kind: AlertKind
    device: str
    message: str
    _: KW_ONLY
    repeats: bool = True
    """False if people are notified once, and not again every `repeat_s`."""
    run_id: str | None = None
    action_id: str | None = None
    latch_id: str | None = None
    record: ActionRecord | None = None
    """Of the action whose outcome is unknown."""
    instruction: Instruction | None = None
