"""Kinetic plate reads and their initial rates, as a plugin of Hardware MCP."""

from statistics import linear_regression

from pydantic import Field

from hardware_mcp.plugin import (
    Analysis,
    AnalysisMethod,
    FittedParameter,
    Labels,
    LabwareOperation,
    Measurement,
    Nanometres,
    PlanBuilder,
    Seconds,
)


class KineticRead(LabwareOperation):
    """Read absorbance several times, with a pause between reads."""

    classes = ("plate_reader",)
    wavelength_nm: Nanometres
    reads: int = Field(default=3, ge=2, le=1000)
    pause_s: Seconds = 30

    def compile(self, plan: PlanBuilder) -> None:
        barcode = plan.require_labware(self.labware)
        reader = plan.choose_device([barcode])
        plan.load(reader, [barcode], "read_absorbance")
        plan.mark_measured(barcode)
        for index in range(self.reads):
            if index:
                plan.hold(f"Wait {self.pause_s:g} s", self.pause_s, reader, main=False)
            plan.invoke(reader, "read_absorbance", {"wavelength_nm": self.wavelength_nm})


class InitialRate(AnalysisMethod):
    """A straight line through each well's first reads: its value at the first, and its change per second."""

    wells: Labels
    points: int = Field(default=5, ge=2)
    """How many of the first reads count."""

    def analyze(self, measurements: list[Measurement]) -> Analysis:
        analysis = Analysis()
        for well in self.wells:
            reads = [
                (each.time_s, each.value)
                for each in measurements
                if each.well == well and each.time_s is not None and each.value is not None
            ][: self.points]
            if len(reads) < 2:
                analysis.flags.append(f"{well} has too few reads")
                continue
            line = linear_regression([time_s - reads[0][0] for time_s, _ in reads], [y for _, y in reads])
            analysis.parameters[f"{well}.start"] = FittedParameter(value=line.intercept)
            analysis.parameters[f"{well}.rate_per_s"] = FittedParameter(value=line.slope)
        return analysis
