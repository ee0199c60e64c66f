"""The solubility assay, as it is registered. What needs SciPy is imported only when it is needed."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hardware_mcp.assays.solubility import screen
from hardware_mcp.assays.solubility.injections import injections, is_injection
from hardware_mcp.assays.solubility.standards import reference_of
from hardware_mcp.plugin import (
    Assay,
    CompiledStep,
    Correction,
    Findings,
    Json,
    Locate,
    Point,
    RunSnapshot,
    invalid,
)


class Solubility(Assay):
    refines = "temperature_c"

    def measures(self, step: CompiledStep) -> bool:
        return is_injection(step)

    def artifacts(self, run: RunSnapshot) -> Iterable[str]:
        return [each.trace for each in injections(run) if each.trace]

    def findings(self, runs: Sequence[RunSnapshot], locate: Locate) -> Findings:
        from hardware_mcp.assays.solubility.concentrations import replay
        from hardware_mcp.assays.solubility.findings import ScreenFindings

        replays = {run.run_id: replay(injections(run), locate) for run in runs}
        return ScreenFindings(replays, locate, runs[0].sweep if runs else None)

    def may_correct(self, step: CompiledStep) -> bool:
        return reference_of(step) is not None

    def correct(self, run: RunSnapshot, step: CompiledStep, locate: Locate) -> Correction:
        from hardware_mcp.assays.solubility.concentrations import replay
        from hardware_mcp.assays.solubility.recalibration import correction

        return correction(run, step, replay(injections(run), locate))

    def check_campaign(self, objective: str | None, steps: Sequence[CompiledStep]) -> None:
        if not any(map(reference_of, steps)):
            hint = "Give its inject step a calibration."
            raise invalid("The campaign's plan measures no concentration.", hint)
        swept = {step.condition.get("temperature_c") for step in steps if step.name == "inject"} - {None}
        if objective is None and len(swept) < 2:
            hint = "Give it temperatures, or give the campaign factors and maximize or minimize."
            raise invalid("The campaign's plan has no sweep to refine.", hint)

    def plan_at(self, plan: Json, points: Sequence[Point]) -> Json:
        return screen.plan_at(plan, [float(each["temperature_c"]) for each in points])

    def trace(self, file: Path) -> list[tuple[float, float]]:
        from hardware_mcp.assays.solubility.report import trace

        return trace(file)
