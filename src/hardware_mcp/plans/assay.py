"""The base class of assays. An assay reads what its steps gave, with no `analyze` step to ask for it.

It works in a thread, on a snapshot of the run. An assay's steps name it in their `assay`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from hardware_mcp.analysis.findings import AssayReport, Findings, Point
from hardware_mcp.analysis.plots import Pairs
from hardware_mcp.model.actions import Artifact
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Json, invalid
from hardware_mcp.model.inventory import WellLabel
from hardware_mcp.plans.compiled import CompiledSample, CompiledStep, SweptParameter

Locate = Callable[[str], Path]
"""Gives an artifact's file."""


@dataclass(frozen=True)
class EndedStep:
    step: CompiledStep
    succeeded: bool
    ended_t: float = 0
    """Seconds since the run was made, as time passed for its device, which may be a fast simulator."""
    device: str | None = None
    """The one that did it, which may be an alternative."""
    result: Mapping[str, JsonValue] = field(default_factory=dict)
    readings: Mapping[str, Reading] = field(default_factory=dict)
    artifacts: Sequence[Artifact] = ()
    actual: float | None = None
    """Of its key parameter."""
    wells: Mapping[str, WellLabel] = field(default_factory=dict)
    """What was in the wells that it read."""


@dataclass(frozen=True)
class RunSnapshot:
    run_id: str
    steps: Mapping[int, CompiledStep]
    added: Collection[int]
    """The steps that were added while it ran."""
    ended: Sequence[EndedStep]
    """In the order in which they ended."""
    samples: Mapping[str, CompiledSample]
    flags: Mapping[str, Sequence[tuple[str, int]]]
    """By sample, the run's flags on it, each with its step."""
    sweep: SweptParameter | None


@dataclass
class Correction:
    """What an assay makes of a step that has just ended."""

    flags: list[tuple[str, str]] = field(default_factory=list)
    """Each is a flag on that step, and its message."""
    steps: list[CompiledStep] = field(default_factory=list)
    """Steps of the plan to carry out again, before those that follow. No approval covers them."""
    if_refused: tuple[str, str] = ("correction_failed", "No step could be added.")


@dataclass(frozen=True)
class ReportParts:
    """An assay's share of the HTML report."""

    figure: str = ""
    sections: Mapping[str, str] = field(default_factory=dict)
    raw_data: str = ""


class Assay(ABC):
    refines: str | None = None
    """The parameter whose sweep a next round makes finer."""

    @abstractmethod
    def measures(self, step: CompiledStep) -> bool:
        """It is asked on the daemon's loop, so it must be quick."""

    @abstractmethod
    def findings(self, runs: Sequence[RunSnapshot], locate: Locate) -> Findings: ...

    def artifacts(self, run: RunSnapshot) -> Iterable[str]:
        """Those that it will read. A gateway fetches them from their benches first."""
        return (file.id for each in run.ended if self.measures(each.step) for file in each.artifacts)

    def may_correct(self, step: CompiledStep) -> bool:
        return False

    def correct(self, run: RunSnapshot, step: CompiledStep, locate: Locate) -> Correction:
        """The step's followers have not begun. After a crash it may be asked again."""
        return Correction()

    def check_campaign(self, objective: str | None, steps: Sequence[CompiledStep]) -> None:
        """Raises Refused unless the steps measure the objective or, with none, have a sweep to refine."""
        hint = "Give maximize or minimize as <id>.<key> of a step's result."
        raise invalid("The campaign's plan has no such objective.", hint)

    def plan_at(self, plan: Json, points: Sequence[Point]) -> Json:
        """The plan with its sweep at those points."""
        return plan

    def html(self, report: AssayReport, curves: Mapping[str, Pairs], locate: Locate) -> ReportParts:
        """`curves` are by sample."""
        return ReportParts()
