"""The solubility assay, as it is registered. What needs SciPy is imported only when it is needed."""

from collections.abc import Iterable, Mapping, Sequence

from hardware_mcp.assays.solubility.injections import injections, is_injection
from hardware_mcp.assays.solubility.keys import Sample, points_of
from hardware_mcp.assays.solubility.standards import reference_of
from hardware_mcp.plugin import (
    Assay,
    AssayReport,
    CompiledStep,
    Correction,
    Findings,
    Json,
    Locate,
    Pairs,
    Point,
    ReportParts,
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
        from hardware_mcp.assays.solubility.findings import screen_findings

        replays = {run.run_id: replay(injections(run), locate) for run in runs}
        return screen_findings(replays, runs[0].sweep if runs else None)

    def may_correct(self, step: CompiledStep) -> bool:
        return reference_of(step) is not None

    def correct(self, run: RunSnapshot, step: CompiledStep, locate: Locate) -> Correction:
        from hardware_mcp.assays.solubility.concentrations import replay
        from hardware_mcp.assays.solubility.recalibration import correction

        return correction(run, step, replay(injections(run), locate))

    def check_campaign(self, objective: str | None, steps: Sequence[CompiledStep]) -> None:
        if objective not in (None, "concentration"):
            hint = "Give concentration, or <id>.<key> of a step's result."
            raise invalid(f"The campaign's plan measures no {objective}.", hint)
        if not any(map(reference_of, steps)):
            hint = "Give its inject step a calibration."
            raise invalid("The campaign's plan measures no concentration.", hint)
        swept = {step.condition.get("temperature_c") for step in steps if step.name == "inject"} - {None}
        if objective is None and len(swept) < 2:
            hint = "Give it temperatures, or give the campaign factors and maximize or minimize."
            raise invalid("The campaign's plan has no sweep to refine.", hint)

    def plan_at(self, plan: Json, points: Sequence[Point]) -> Json:
        """A sample with temperatures of its own keeps to their range."""
        temperatures = [float(each["temperature_c"]) for each in points]
        if plan.get("sweep"):
            return plan | {"sweep": plan["sweep"] | {"values": temperatures}}
        changed = plan | {"temperatures": temperatures}
        if plan.get("samples"):
            changed["samples"] = []
        for sample in plan.get("samples") or ():
            own = points_of(Sample.model_validate({"temperatures": sample.get("temperatures")}).temperatures)
            if not own:
                changed["samples"].append(sample)
            elif inside := [each for each in temperatures if min(own) <= each <= max(own)]:
                changed["samples"].append(sample | {"temperatures": inside})
        return changed

    def html(self, report: AssayReport, curves: Mapping[str, Pairs], locate: Locate) -> ReportParts:
        from hardware_mcp.assays.solubility.report import report_parts

        return report_parts(report, curves, locate)
