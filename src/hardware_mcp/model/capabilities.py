"""capabilities.yaml: what a type of instrument can tell and do."""

from typing import Literal

from pydantic import Field

from hardware_mcp.model.handling import HandlingStep
from hardware_mcp.model.labware import Consumable, DeviceSlot, SlotName
from hardware_mcp.model.schema import File, Millis, Name, Scalar, Section

Category = Literal["operate", "flash", "shell", "admin"]


class ValueSpec(Section):
    """The kind of a property or parameter."""

    type: Literal["number", "integer", "boolean", "string", "file"]
    """Only a parameter can be a `file`: an artifact's id, or a path in a folder that lab.yaml allows."""
    unit: str | None = None
    resolution: float | None = Field(default=None, gt=0)
    """A number is rounded to the nearest multiple of this before limits judge it."""
    enum: list[Scalar] | None = None
    """The only values that it can take."""
    max_length: int = Field(default=256, gt=0)
    """Of a string, in characters."""
    measured_by: str | None = None
    """For a target: the property, or `result.<key>`, that says what was really reached, in the same unit."""
    description: str = ""

    @property
    def numeric(self) -> bool:
        return self.type in ("number", "integer")


class Parameter(ValueSpec):
    default: Scalar | None = None
    optional: bool = False
    """It may be left out although it has no default; the driver then does not get it."""
    limited_as: str | None = None
    """Another `action.parameter` of the same unit, whose limits are this one's too."""


class Precondition(Section):
    require: str
    """A CEL condition over the device's properties and `args.<parameter>`."""
    hint: str = ""


class Write(Section):
    """What an action and the setting of a property have in common."""

    description: str = ""
    preconditions: list[Precondition] = []
    side_effects: str | None = None
    category: Category = "operate"
    group: str | None = None
    """The word by which LABGRID_MCP_ALLOW lets it through, such as `power`."""
    require_operator: bool = False
    duration_ms: int | None = Field(default=None, ge=0)
    """How long it usually takes."""
    timeout_ms: Millis | None = None
    """Its deadline. The default is three times `duration_ms`, and at least ten seconds."""
    reversible: bool | None = None
    """The default is true for a property and false for an action."""


class Property(ValueSpec, Write):
    access: Literal["get", "get_set"]
    poll_ms: int | None = Field(default=None, ge=10)
    """Sample it continuously and keep the series."""
    tolerance: float | None = Field(default=None, ge=0)
    """How far the read-back of a `set` may differ. The default is half of `resolution`."""
    settle_ms: Millis | None = None
    """For a value that travels: a `set` ends once the read-back has agreed for this long."""
    remembered: bool = False
    """The instrument cannot be asked for it. The driver gives what it last set, or no reading."""
    initial: Scalar | None = None
    """Its first value on a twin that is derived from this file."""


class ActionSpec(Write):
    parameters: dict[Name, Parameter] = {}
    effects: dict[Name, Scalar] = {}
    """Property values that hold afterwards. The text `args.<parameter>` stands for that argument."""
    inventory: list[HandlingStep] = []
    """What it needs of labware and stock, and what it changes, in order."""
    each_well: list[Name] = []
    """Parameters that may name several wells. The `inventory` steps are repeated for each."""
    pose: bool = False
    """`frame`, `x_mm`, `y_mm`, `z_mm` and any angles are a pose. Limits and the driver get it in `base`."""
    proof: str | None = None
    """A CEL condition that shows that the action was done, should its reply be lost."""
    retry_on: list[str] = []
    """Device codes of faults that come before anything has moved. After one, a run may try once more."""
    concurrent: bool = False
    """It may run beside another action."""
    interruptible: bool = True
    """False where a halt in mid-action would do harm: a stop then latches and lets it finish."""


class CapabilitiesFile(File):
    properties: dict[Name, Property] = {}
    actions: dict[Name, ActionSpec] = {}
    slots: dict[SlotName, DeviceSlot] = {}
    """Places for labware. In a lab they are named `device/slot`."""
    consumables: dict[Name, Consumable] = {}
