"""A compiled plan: primitive steps that a run carries out.

Runs store it, and an approval is for its digest. So keys are only ever added, at the end and absent by
default. Where a stored key is narrower than what it holds today, it is the field's alias.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from hardware_mcp.model.conditions import ANY_KIND, Condition, compile_condition
from hardware_mcp.model.errors import Json
from hardware_mcp.model.record import Omitted

FailureRule = Literal["skip_sample", "other_device", "ask", "end"]
MAX_STEPS = 20_000


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)

    def to_json(self) -> Json:
        """With the defaults, so that a later release may choose others. None always means absent."""
        return self.model_dump(mode="json", exclude_none=True)


class Place(Stored):
    labware: str
    well: str


class CompiledSample(Stored):
    """One replicate of a sample, and where it is. Any further keys are its assay's labels."""

    model_config = ConfigDict(extra="allow")

    id: str
    """Such as `acetone-2`."""
    name: str = Field(alias="sample")
    replicate: int
    place: Place

    def label(self, key: str) -> str | None:
        return (self.model_extra or {}).get(key)


class KeyParameter(Stored):
    """The run records what was really reached, and flags a value outside the tolerance."""

    name: str
    target: float
    tolerance: float | None = None
    unit: str | None = None
    measured_by: str
    """`result.<key>` of the step's record, or a property of `device`, read as the step ends."""
    device: str | None = None

    def within(self, actual: float) -> bool:
        return self.tolerance is None or abs(actual - self.target) <= self.tolerance + 1e-9


class Requirement(Stored):
    """A quality condition on earlier results."""

    text: str
    reads: dict[str, int]
    """Each `<id>.<key>` in the text, with the number of the compiled step whose record has that key."""

    def inputs(self, value_of: Callable[[int, str], object]) -> dict[str, object]:
        """`value_of(number, key)` is that key of the step's result, or else of its readings, or None."""
        return {name: value_of(number, name.rpartition(".")[2]) for name, number in self.reads.items()}

    def is_met(self, inputs: Mapping[str, object]) -> bool:
        """A missing result counts as false."""
        return over_results(self.text, self.reads).holds(inputs)


class Delay(Stored):
    after: int
    longest_s: float
    """From the end of the step `after` to the start of this one."""


class AnalysisRequest(Stored):
    """What an `analyze` step asks for."""

    id: str
    method: str
    options: dict[str, JsonValue]
    of: list[int]
    """The compiled steps whose measurements it takes."""


class CompiledStep(Stored):
    number: int
    kind: Literal["set", "invoke", "wait", "hold", "run"]
    """A `run` is one of a campaign's."""
    summary: str
    after: list[int] = []
    """Lower numbers that must have ended, or been skipped, before it starts."""

    plan_step: int
    operation: str
    """The plan step's own kind, also for a move or peel that was added for it."""
    sample: str | None = Field(default=None, alias="vial")
    """The id of the sample that it acts on. None: it acts on all at once, or on none."""
    condition: dict[str, float] = {}
    """The point of the sweep, such as `{"speed_rpm": 400}`."""
    portion: Place | None = Field(default=None, alias="aliquot")
    """Where it puts, or finds, the part of its sample that it works on."""

    device: str | None = None
    """Only a hold may have none."""
    name: str | None = None
    """The property or action."""
    args: Json = {}
    """Converted. Those of a `set` are `{"value": …}`."""
    until: str | None = None
    """CEL over the device's properties. A wait ends once it has held for `stable_s`."""
    stable_s: float = 0
    timeout_s: float | None = None
    """The deadline of a wait."""
    maintain: str | None = None
    """CEL over the device's properties that must stay true during a wait or hold, or the step fails."""
    duration_s: float = 0
    """The length of a hold. Otherwise an estimate."""
    state: str | None = None
    """What is true, and recorded, once it has ended, such as `sample ready`."""
    key: KeyParameter | None = None
    data: dict[str, JsonValue] | None = Field(default=None, alias="reference")
    """What only its assay understands, such as that it measures a standard."""

    approvals: list[str] = []
    """Why an operator must approve it."""
    retry_on: list[str] = []
    """Device codes that the type declares safe: after one, a single new action may be sent."""
    alternatives: list[str] = []
    """Devices of the class on which the same request passed the check."""
    on_failure: FailureRule = "ask"
    require: Requirement | None = None
    """Judged before it starts. False counts as a failure of the step, with nothing sent."""
    delay: Delay | None = None
    keeps: list[str] | None = None
    """Properties that a wait or hold reads as it ends, for later quality conditions and analyses."""
    cleanup: bool | None = None
    """It is also carried out if the run fails or is cancelled."""
    analysis: AnalysisRequest | None = None
    many_wells: Omitted[bool] = None
    """It pipettes several wells, so after a failure only those that are known to be left are sent again."""

    @property
    def is_timed(self) -> bool:
        """A hold that is there for its length, and so can overrun. One that leads to a `state` cannot."""
        return self.kind == "hold" and self.state is None


class FactorRange(Stored):
    min: float
    max: float
    step: Omitted[float] = None


class CampaignSettings(Stored):
    """The plan's `campaign` key, as it was checked."""

    maximize: Omitted[str] = None
    minimize: Omitted[str] = None
    factors: dict[str, FactorRange | list[int | float | str]] = {}
    max_runs: int
    max_hours: Omitted[int | float] = None
    batch: int
    veto_s: int | float
    seed: int

    @property
    def objective(self) -> str | None:
        return self.maximize or self.minimize


class CompiledCampaign(Stored):
    settings: CampaignSettings
    plan: Json
    """The plan that it repeats, as plain data."""
    may_exceed: list[str]
    """Each is a device and an action, whose soft limits the approval covers."""

    def step_named(self, id_: str) -> int | None:
        steps = enumerate(self.plan["operation_sequence"], 1)
        return next((number for number, each in steps if each.get("id") == id_), None)


class SweptParameter(Stored):
    name: str
    unit: str | None = None


class CompiledPlan(Stored):
    format: Literal[1] = 1
    experiment_id: str
    objective: str = ""
    policy_hash: str
    twins: bool = False
    """A rehearsal: every device's name ends in `@sim`."""
    samples: list[CompiledSample] = Field(default=[], alias="vials")
    leases: dict[str, Literal["run", "step"]] = {}
    """Every device that a step names, with how long it is leased."""
    steps: list[CompiledStep]
    duration_s: float = 0
    campaign_spec: CompiledCampaign | None = Field(default=None, alias="campaign")
    leave_on: list[str] | None = None
    reserves: list[str] | None = None
    """The labware, slots and stock that the check has counted on, as the inventory's keys."""
    sweep: SweptParameter | None = None
    """What the plan's `sweep` key runs over."""

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).hexdigest()


def over_results(text: str, names: Iterable[str]) -> Condition:
    return compile_condition(text, dict.fromkeys(names, ANY_KIND))
