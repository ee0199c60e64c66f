"""What the kernel answers, beside an action's record. Importing it starts nothing."""

from typing import Literal

from pydantic import Field

from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.approvals import Approval
from hardware_mcp.model.capabilities import Precondition
from hardware_mcp.model.devices import Alarm, DeviceState, Latch, Reading
from hardware_mcp.model.errors import Json
from hardware_mcp.model.pipettes import Pipette
from hardware_mcp.model.record import Located, Omitted, Record, Result
from hardware_mcp.model.schema import Scalar

LeftOnReason = Literal["leave_on", "keep_running", "not_confirmed"]


class DeviceReadings(Result):
    device: str
    simulated: bool
    state: DeviceState
    alarms: list[Alarm]
    readings: dict[str, Reading]
    met: Omitted[bool] = None
    """After a wait: whether its condition came true."""


class DeviceStopReport(Located):
    device: str
    latched: bool
    confirmed: bool
    message: str
    untouched: Omitted[bool] = None
    """It is a shared device that somebody outside the lab holds."""


class StopReport(Result):
    confirmed: bool
    recorded: bool
    """Whether the stop is in the journal. It holds either way."""
    devices: list[DeviceStopReport]
    direct: Omitted[bool] = None
    """No daemon answered, so the client went to the instruments itself."""


class DeviceResetReport(Located):
    device: str
    state: DeviceState
    lifted: list[Latch]
    standing: list[Latch]


class ResetReport(Result):
    devices: list[DeviceResetReport]


class LeasesAcquired(Result):
    agent: str
    devices: list[str]
    ttl_s: int | float
    expires_at: str


class LeasesReleased(Result):
    released: list[str]


class DeviceLeftOn(Record):
    device: str
    on: dict[str, Scalar | None]
    why: LeftOnReason


class SafeStateReport(Record):
    """What a shutdown or a new policy did with the devices that nobody is going to watch."""

    made_safe: list[str] = []
    left_on: list[DeviceLeftOn] = []


class DeviceSummary(Located):
    name: str
    type: str
    class_: str = Field(validation_alias="class", serialization_alias="class")
    state: DeviceState
    simulated: bool
    location: str
    tags: dict[str, str]
    holder: str | None
    resources: Omitted[list[str]] = None
    """With the next three: what the system that a shared device belongs to says of it."""
    reserved: Omitted[bool] = None
    aliases: Omitted[list[str]] = None
    comment: Omitted[str] = None
    problem: Omitted[str] = None
    """In a list: why it is offline, which may only be that nobody has needed it yet."""


class LimitDescription(Record):
    min: Omitted[float] = None
    max: Omitted[float] = None
    allowed: Omitted[list[Scalar]] = None
    unlimited: Omitted[str] = None


class ActionApproval(Approval):
    units: dict[str, str | None]
    limits: dict[str, LimitDescription]
    side_effects: str | None
    simulated: bool


class ValueDescription(Record):
    type: str
    unit: Omitted[str] = None
    resolution: Omitted[float] = None
    enum: Omitted[list[Scalar]] = None
    measured_by: Omitted[str] = None
    description: Omitted[str] = None
    default: Omitted[Scalar] = None
    optional: Omitted[bool] = None
    limits: Omitted[LimitDescription] = None
    soft_limits: Omitted[LimitDescription] = None


class PropertyDescription(ValueDescription):
    access: Literal["get", "get_set"]
    preconditions: Omitted[list[Precondition]] = None
    side_effects: Omitted[str] = None
    duration_ms: Omitted[int] = None
    reversible: Omitted[bool] = None
    require_operator: Omitted[bool] = None
    category: Omitted[str] = None
    granted: Omitted[bool] = None
    poll_ms: Omitted[int] = None
    remembered: Omitted[bool] = None


class ActionDescription(Record):
    description: str
    preconditions: list[Precondition]
    side_effects: str | None
    duration_ms: int | None
    reversible: bool
    require_operator: bool
    category: str
    granted: bool
    parameters: dict[str, ValueDescription]
    timeout_ms: int
    can_be_halted: bool
    effects: Omitted[dict[str, Scalar]] = None
    inventory: Omitted[list[Json]] = None
    """As capabilities.yaml has it."""
    concurrent: Omitted[bool] = None


class InterlockDescription(Record):
    name: str
    guards: list[str]
    require: str
    while_: Omitted[str] = Field(default=None, alias="while")
    period_ms: int
    hint: str
    worst_case_reaction_ms: int


class StopDescription(Record):
    remote_stop: bool
    safe_state: dict[str, Scalar]
    note: str


class SwitchedOn(Record):
    values: dict[str, Scalar | None]
    owner: str
    left: str | None
    """Why its owner is no longer in charge."""


class DeviceDescription(DeviceSummary, Result):
    device: str
    vendor: str
    serial: str | None
    verified: str | None
    know_how: str
    notes: str
    properties: dict[str, PropertyDescription]
    actions: dict[str, ActionDescription]
    interlocks: list[InterlockDescription]
    stop: StopDescription
    keep_running: Omitted[bool] = None
    on: Omitted[SwitchedOn] = None
    caveat: Omitted[str] = None
    lease: str
    pipettes: Omitted[list[Pipette]] = None
    slots: list[str]
    relations: Json
    """As relations.yaml has it."""
    alarms: list[Alarm]
    obstacle: ErrorInfo | None
    """What keeps the caller from every action."""
    available_actions: list[str]
    derived_twin: Omitted[bool] = None
