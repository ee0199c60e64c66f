"""A plan as people and agents write it. The docstrings are published in its JSON Schema."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from hardware_mcp.model.schema import File, Name, Section
from hardware_mcp.plans.compiled import FailureRule
from hardware_mcp.plans.key_types import AS_LIST, Args, Deadline, Label, Labels, Prose
from hardware_mcp.plans.sweep import Sweep


class StepKeys(Section):
    """What every step may have."""

    per_sample: ClassVar[bool] = False
    """It works on the plan's samples one after another, through `for_each_sample`."""
    after_sweep: ClassVar[bool] = False
    """Among steps that a sweep repeats, it comes once, after the last round."""

    id: Name | None = None
    """By which other steps name it."""
    after: Annotated[list[Name | int], AS_LIST] | None = None
    """The ids or numbers of the steps that it follows. Default: the one before. [] starts it at once."""
    require: Prose | None = None
    """A CEL quality condition on earlier results, each written <id>.<key>, such as `dose.mass_mg > 95`."""
    max_delay_s: Deadline | None = None
    """The longest delay after max_delay_after (default: the step before). A miss flags the sample."""
    max_delay_after: Name | int | None = None
    on_failure: FailureRule | None = None
    """What the run does if this step fails."""
    reason: Prose | None = None
    """Shown with the step."""


class OperationKeys(StepKeys):
    classes: ClassVar[tuple[str, ...]]
    """It asks for a device of one of these."""
    prepares_samples: ClassVar[bool] = False
    """A sample for which it is refused stays empty, and later steps are not blamed for that."""

    device: Label | None = None
    """An operation chooses a device of its class, unless one is named."""
    args: Args = {}
    """An operation passes these on to that device's action."""


class Heading(File):
    """A quantity is a number in its key's unit, or text with any unit, such as "20 min"."""

    experiment_id: Label
    objective: Prose = ""
    """What the experiment is for."""
    sweep: Sweep | None = None
    on_failure: FailureRule = "ask"
    """The default for its steps."""
    shared: Labels = []
    """Devices that a run leases step by step, as it does arms."""
    leave_on: Labels = []
    """Devices that it means to leave on, also when it fails. A run that fails makes all others safe."""


@dataclass(frozen=True)
class WrittenStep:
    number: int
    name: str
    keys: StepKeys | None
    """None if too little of it is right."""
    id: str | None = None


@dataclass
class WrittenPlan:
    heading: Heading
    """It also has the keys that extensions add."""
    steps: list[WrittenStep] = field(default_factory=list)
    cleanup: list[WrittenStep] = field(default_factory=list)
    """They are numbered on from `steps`."""
    swept: WrittenStep | None = None
    """The step that has the parameter of the heading's `sweep`."""

    def first(self, name: str) -> WrittenStep | None:
        return next((each for each in self.steps if each.name == name), None)
