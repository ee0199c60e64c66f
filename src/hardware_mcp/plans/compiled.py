"""A compiled plan: primitive steps that a run carries out. Runs store it, so fields are only ever added."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from hardware_mcp.model.conditions import ANY_KIND, Condition, compile_condition
from hardware_mcp.model.errors import Json

FailureRule = Literal["skip_sample", "other_device", "ask", "end"]
PROBE_AT_TEMPERATURE, SAMPLE_READY = "probe at temperature", "sample ready"


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self) -> Json:
        """With the defaults, so that a later release may choose others. None always means absent."""
        return self.model_dump(mode="json", exclude_none=True)


class Place(Stored):
    labware: str
    well: str


class Vial(Stored):
    id: str
    """Such as `acetone-2`."""
    sample: str
    replicate: int
    place: Place
    solvent: str | None = None
    compound: str | None = None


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

    def values(self, records: Mapping[int, Json]) -> Json:
        """A key is looked up in the record's `result`, then in its `readings`."""
        values = {}
        for name, number in self.reads.items():
            record, key = records.get(number, {}), name.rpartition(".")[2]
            reading = (record.get("readings") or {}).get(key, {})
            values[name] = (record.get("result") or {}).get(key, reading.get("value"))
        return values

    def holds(self, records: Mapping[int, Json]) -> bool:
        """A missing result counts as false."""
        return over_results(self.text, self.reads).holds(self.values(records))


class Delay(Stored):
    after: int
    longest_s: float
    """From the end of the step `after` to the start of this one."""


class Reference(Stored):
    """What is injected in place of a sample."""

    role: Literal["standard", "control", "recalibration"]
    compound: str
    concentration_mg_ml: float
    tolerance: float
    """How far a control may be off, relative."""


class Step(Stored):
    number: int
    kind: Literal["set", "invoke", "wait", "hold", "run"]
    """A `run` is one of a campaign's."""
    summary: str
    after: list[int] = []
    """Lower numbers that must have ended, or been skipped, before it starts."""

    plan_step: int
    operation: str
    """The plan step's own kind, also for a move or peel that was added for it."""
    vial: str | None = None
    """None: it acts on all vials at once, or on none."""
    condition: dict[str, float] = {}
    """The point of the sweep, such as `{"temperature_c": 40}`."""
    aliquot: Place | None = None
    """Where a `sample` puts its share of the vial, and where an `inject` takes it from."""

    device: str | None = None
    """Only a hold may have none."""
    name: str | None = None
    """The property or action."""
    args: dict[str, Any] = {}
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
    reference: Reference | None = None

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
    """Properties that a wait or hold reads as it ends, for the quality conditions of later steps."""
    cleanup: bool | None = None
    """It is also carried out if the run fails or is cancelled."""


class CompiledPlan(Stored):
    format: Literal[1] = 1
    experiment_id: str
    objective: str = ""
    policy_hash: str
    twins: bool = False
    """A rehearsal: every device's name ends in `@sim`."""
    vials: list[Vial] = []
    leases: dict[str, Literal["run", "step"]] = {}
    """Every device that a step names, with how long it is leased."""
    steps: list[Step]
    duration_s: float = 0
    campaign: Json | None = None
    """Its `settings`, the `plan` that it repeats, and which device's soft limits it `may_exceed`."""
    leave_on: list[str] | None = None
    reserves: list[str] | None = None
    """The labware, slots and stock that the check has counted on, as the inventory's keys."""

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).hexdigest()


def over_results(text: str, names: Iterable[str]) -> Condition:
    return compile_condition(text, dict.fromkeys(names, ANY_KIND))
