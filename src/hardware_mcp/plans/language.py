"""A plan as people and agents write it. The docstrings are published in its JSON Schema."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, WithJsonSchema, model_validator

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.schema import File, Name, Scalar, Section
from hardware_mcp.model.values import convert
from hardware_mcp.plans.compiled import FailureRule

MAX_STEPS = 20_000
"""Once compiled."""
_YEAR_S = 366 * 86_400


def _measure(unit: str | None, least: float = 0, most: float = 1e9, *, zero: bool = False) -> BeforeValidator:
    def parse(raw: object) -> float:
        try:
            value = float(convert("It", ValueSpec(type="number", unit=unit), raw))
        except Refused as refusal:
            raise ValueError(f"{refusal.message} {refusal.hint}") from None
        if not (least < value <= most or (zero and value == 0)):
            lower = "at least" if zero else "above"
            raise ValueError(f"It is {value:.10g}, and must be {lower} {least:g} and at most {most:.10g}.")
        return value

    return BeforeValidator(parse)


def _converted(kind: Literal["integer", "boolean"]) -> BeforeValidator:
    def parse(raw: object) -> Scalar:
        try:
            return convert("It", ValueSpec(type=kind), raw)
        except Refused as refusal:
            raise ValueError(f"{refusal.message} {refusal.hint}") from None

    return BeforeValidator(parse)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


_QUANTITY = WithJsonSchema({"type": ["number", "string"]})
Celsius = Annotated[float, _measure("degC", -273.15, 5000), _QUANTITY]
Kelvins = Annotated[float, _measure("delta_degC"), _QUANTITY]
Seconds = Annotated[float, _measure("s", most=_YEAR_S, zero=True), _QUANTITY]
Deadline = Annotated[float, _measure("s", most=_YEAR_S), _QUANTITY]
Microlitres = Annotated[float, _measure("uL"), _QUANTITY]
Milligrams = Annotated[float, _measure("mg"), _QUANTITY]
Concentration = Annotated[float, _measure("mg/mL"), _QUANTITY]
Rpm = Annotated[float, _measure("rpm"), _QUANTITY]
Nanometres = Annotated[float, _measure("nm"), _QUANTITY]
Label = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=128, pattern=r"^[^\x00-\x1f]*$")
]
Labels = Annotated[list[Label], BeforeValidator(_listed)]
Prose = Annotated[str, StringConstraints(max_length=2000)]
Wells = Annotated[Labels, WithJsonSchema({"type": ["string", "array"]})]
Replicates = Annotated[int, Field(ge=1, le=MAX_STEPS), _converted("integer")]
Flag = Annotated[bool, _converted("boolean")]
Args = Annotated[dict[str, Scalar], BeforeValidator(lambda x: json.loads(x) if isinstance(x, str) else x)]


class Span(Section):
    """Both ends are included."""

    from_: Celsius = Field(alias="from")
    to: Celsius
    step: Kelvins

    @model_validator(mode="after")
    def _ends_on_a_step(self) -> Self:
        if (steps := abs(self.to - self.from_) / self.step) > MAX_STEPS:
            raise ValueError(f"It has more than {MAX_STEPS} points.")
        if abs(steps - round(steps)) > 1e-6:
            raise ValueError(f"Steps of {self.step:g} do not lead from {self.from_:g} to {self.to:g}.")
        return self

    def points(self) -> list[float]:
        step = self.step if self.to >= self.from_ else -self.step
        count = round((self.to - self.from_) / step) + 1
        return [round(self.from_ + index * step, 9) for index in range(count)]


Temperatures = Annotated[list[Celsius], Field(min_length=1)] | Span


class Sample(Section):
    """One vial per replicate. Its keys override those of the steps and of the plan."""

    name: Label | None = None
    solvent: Label | None = None
    compound: Label | None = None
    volume_ul: Microlitres | None = None
    mass_mg: Milligrams | None = None
    replicates: Replicates | None = None
    temperatures: Temperatures | None = None


class Written(Section):
    """What every step may have."""

    id: Name | None = None
    """By which other steps name it."""
    after: Annotated[list[Name | int], BeforeValidator(_listed)] | None = None
    """The ids or numbers of the steps that it follows. Default: the one before. [] starts it at once."""
    require: Prose | None = None
    """A CEL quality condition on earlier results, each written <id>.<key>, such as `dose.mass_mg > 95`."""
    max_delay_s: Deadline | None = None
    """The longest delay after max_delay_after (default: the step before). A miss flags the sample."""
    max_delay_after: Name | int | None = None
    on_failure: FailureRule | None = None
    reason: Prose | None = None


class Set(Written):
    """Set a device's property."""

    device: Label
    name: Label
    value: Scalar


class Invoke(Written):
    """Invoke a device's action. No move or peel is added."""

    device: Label
    action: Label
    args: Args = {}
    tolerance: Annotated[float, Field(gt=0)] | None = None
    """On the argument whose actual value the device reports, in its unit."""


class Wait(Written):
    """Wait until a CEL condition on a device holds, or for duration_s, or just read the device."""

    device: Label | None = None
    until: Prose | None = None
    stable_s: Seconds = 0
    timeout_s: Deadline = 600
    duration_s: Seconds | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.until is not None and self.duration_s is not None:
            raise ValueError("Give until or duration_s, not both. The deadline of until is timeout_s.")
        if self.device is None and self.duration_s is None:
            raise ValueError("A wait needs device and until, or duration_s.")
        return self


class Operation(Written):
    """It asks for a device of one of its `classes`."""

    classes: ClassVar[tuple[str, ...]]
    per_vial: ClassVar[bool] = False
    device: Label | None = None
    """An operation chooses a device of its class, unless one is named."""
    args: Args = {}
    """An operation passes these on to that device's action."""


class OnLabware(Operation):
    labware: Label | None = None
    """A barcode, or its slot. Default: the samples' vials, or else the labware of the step before."""


class PrepareVials(Operation):
    """Fill one empty vial per sample and replicate with its solvent."""

    classes, per_vial = ("liquid_handler",), True
    solvents: Labels = []
    """With no samples, each is one."""
    volume_ul: Microlitres = 2000
    replicates: Replicates | None = None
    sealed: Flag | None = None
    """Whether the vials are closed and rated for pressure."""
    labware: Label | None = None
    """The barcode or kind of the rack."""


class AddCompound(Operation):
    """Dose a solid into every vial."""

    classes, per_vial = ("solid_doser",), True
    compound: Label | None = None
    mass_mg: Milligrams | None = None
    tolerance_mg: Milligrams | None = None
    """Default: 5%."""


class HeatEquilibrate(OnLabware):
    """Wait for the probe to reach the temperature, then for the sample, then hold for duration_s."""

    classes = ("heater", "circulator")
    temperature_c: Celsius | None = None
    duration_s: Seconds = 0
    tolerance_c: Kelvins = 1
    speed_rpm: Rpm | None = None
    """Stir or shake meanwhile."""
    allowance_s: Seconds | None = None
    """For the sample to follow the probe. Default: from the vessel, its contents and the step."""
    timeout_s: Deadline | None = None
    """For the probe."""


class Shake(OnLabware):
    """Shake or stir for a time."""

    classes = ("heater",)
    speed_rpm: Rpm
    duration_s: Seconds


class Centrifuge(OnLabware):
    """Spin, if the rotor is balanced."""

    classes = ("centrifuge",)
    speed_rpm: Rpm
    duration_s: Seconds
    counterweight: Label | None = None
    """The barcode of what goes opposite."""


class TakeSample(Operation):
    """Draw an aliquot from every vial into a fresh well."""

    classes, per_vial = ("sampler",), True
    volume_ul: Microlitres = 50
    destination: Label | None = None
    """A barcode. Default: labware in the HPLC."""


class Calibration(Section):
    """Standards come first, and controls between samples. After two that are off, the run recalibrates."""

    standards_mg_ml: Annotated[list[Concentration], Field(min_length=1, max_length=20)]
    control_mg_ml: Concentration | None = None
    control_every: int = Field(default=4, ge=1)
    tolerance_percent: float = Field(default=3, gt=0, le=50)
    compound: Label | None = None


class Inject(Operation):
    """Analyse every vial's last aliquot."""

    classes, per_vial = ("hplc",), True
    volume_ul: Microlitres = 5
    calibration: Calibration | None = None
    """Concentrations need it."""


class Transfer(Operation):
    """Pipette between wells (A1, a list, or a block such as A1:H2), which pair up. One pairs with all."""

    classes = ("liquid_handler",)
    source: Label
    source_well: Wells | None = None
    destination: Label
    destination_well: Wells | None = None
    volume_ul: Microlitres


class MovePlate(OnLabware):
    """Move labware."""

    classes = ("robot_arm",)
    to: Label
    """A slot, a device or a storage."""


class Peel(OnLabware):
    """Peel now. Other operations peel by themselves, when they need to."""

    classes = ("plate_peeler",)


class ReadPlate(OnLabware):
    """Read absorbance."""

    classes = ("plate_reader",)
    wavelength_nm: Nanometres


class Image(OnLabware):
    """Take one frame."""

    classes = ("microscope",)
    autofocus: Flag = False


STEPS: dict[str, type[Written]] = {
    "set": Set,
    "invoke": Invoke,
    "wait": Wait,
    "prepare_vials": PrepareVials,
    "add_compound": AddCompound,
    "heat_equilibrate": HeatEquilibrate,
    "shake": Shake,
    "centrifuge": Centrifuge,
    "sample": TakeSample,
    "inject": Inject,
    "transfer": Transfer,
    "move_plate": MovePlate,
    "peel": Peel,
    "read_plate": ReadPlate,
    "image": Image,
}


class Heading(File):
    """A quantity is a number in its key's unit, or text with any unit, such as "20 min"."""

    experiment_id: Label
    objective: Prose = ""
    samples: list[Sample] = []
    replicates: Replicates = 1
    temperatures: Temperatures | None = None
    """In degC. The steps from the first heat_equilibrate on repeat for each."""
    on_failure: Literal["skip_sample", "other_device", "ask", "end"] = "ask"
    shared: Labels = []
    """Devices that a run leases step by step, as it does arms."""
    leave_on: Labels = []
    """Devices that it means to leave on, also when it fails. A run that fails makes all others safe."""
