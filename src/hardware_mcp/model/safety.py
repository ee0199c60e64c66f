"""safety.yaml: limits, interlocks and what a stop means."""

from typing import Any, Literal

from pydantic import Field

from hardware_mcp.model.schema import File, Millis, Name, Scalar, Section


class Limit(Section):
    """Bounds on a property, or on `action.parameter`, in its declared unit. Both ends are allowed."""

    min: float | None = None
    max: float | None = None
    allowed: list[Scalar] | None = None
    """The only values allowed, such as the objectives that one unit has."""
    unlimited: str | None = Field(default=None, min_length=1)
    """Why this number needs no bound, or only one."""

    def admits(self, value: Any) -> bool:
        """`min` and `max` bound numbers only. They admit no NaN."""
        if self.allowed is not None and value not in self.allowed:
            return False
        return isinstance(value, str) or (
            (self.min is None or value >= self.min) and (self.max is None or value <= self.max)
        )


class InterlockSpec(Section):
    name: str
    guards: list[Name] = []
    """Actions and settable properties: it is checked before they start and while they run."""
    require: str
    """A CEL condition. In an instance's own interlocks it may read `<device>.<property>`."""
    while_: str | None = Field(default=None, alias="while")
    """Makes it a standing interlock: whenever this holds and `require` does not, the device is made safe."""
    period_ms: int = Field(default=200, ge=10)
    """How often its inputs are read."""
    hint: str = ""


class EStop(Section):
    remote: bool = True
    """False if the instrument cannot be stopped over its link."""
    safe_state: dict[Name, Scalar] = {}
    """Properties to set, in this order, after the driver's halt."""
    timeout_ms: Millis = 3000
    """How long the halt, and each value of the safe state, may take to be confirmed."""
    note: str = ""
    """What a stop does and does not do on this instrument."""

    @property
    def declares_safe_state(self) -> bool:
        """An empty one says that nothing of it lasts."""
        return "safe_state" in self.model_fields_set


class LeaseEnd(Section):
    """What happens before a device passes to its next holder."""

    running: Literal["finish", "halt"] = "finish"
    """What becomes of an action that the old holder still has running."""
    invoke: Name | None = None
    """An action that needs no arguments."""
    set: dict[Name, Scalar] = {}


class Watchdog(Section):
    """The instrument's own watchdog, which makes it safe if the daemon dies."""

    period_ms: Millis
    """How often the driver's `feed` is called."""


class Audit(Section):
    reads: bool = False
    """Log reads too. Writes are always logged."""


class SafetyFile(File):
    hard_limits: dict[str, Limit] = {}
    soft_limits: dict[str, Limit] = {}
    interlocks: list[InterlockSpec] = []
    e_stop: EStop = Field(default_factory=EStop)
    lease_end: LeaseEnd = Field(default_factory=LeaseEnd)
    keep_running: bool = False
    """Switching it off would do harm. Clean-up and shutdown leave it on and say so. A stop still stops it."""
    watchdog: Watchdog | None = None
    audit: Audit = Field(default_factory=Audit)
