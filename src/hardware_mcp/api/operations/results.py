"""A run's results, and the veto of a suggested point."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label
from hardware_mcp.api.operation import READS, Request, operation
from hardware_mcp.api.routing import Cluster, Route
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.schema import Scalar
from hardware_mcp.results import answers
from hardware_mcp.results.campaign import started_points
from hardware_mcp.results.records import FittedCurves, PointVetoed, ResultsExport, RunResults, TracePoints
from hardware_mcp.results.service import in_thread
from hardware_mcp.runs.run import Run


class ResultsRequest(Request):
    """A run's or campaign's measurements, conclusions and checked next round."""

    run_id: Label
    page: Count | None = Field(default=None, ge=1)


class ExportRequest(Request):
    """A run's results as the text of a CSV file or of an HTML report."""

    run_id: Label
    format: Literal["csv", "html"]


class CurvesRequest(Request):
    """Each sample's fitted curve, as points of x, value and one standard deviation."""

    run_id: Label


class ChromatogramRequest(Request):
    """Enough points of minutes and signal to draw a chromatogram, with its peaks' tops kept."""

    id: str = Field(pattern=r"^[0-9a-f]{64}$")


@operation("viewer", Route.RUN, tool=READS, cluster=Cluster.READS_RUNS)
async def results(service: Service, caller: Caller, request: ResultsRequest) -> RunResults:
    page = request.page or (1 if caller.via == "mcp" else None)
    return await answers.page(service.results, await service.runs.find(caller, request.run_id), page)


@operation("viewer", Route.RUN, cluster=Cluster.READS_RUNS)
async def results_export(service: Service, caller: Caller, request: ExportRequest) -> ResultsExport:
    export = answers.csv if request.format == "csv" else answers.html
    return ResultsExport(text=await export(service.results, await service.runs.find(caller, request.run_id)))


@operation("viewer", Route.RUN)
async def results_curves(service: Service, caller: Caller, request: CurvesRequest) -> FittedCurves:
    analysis = await service.results.analysis(await service.runs.find(caller, request.run_id))
    return FittedCurves(curves=await in_thread(analysis.curves))


@operation("viewer", Route.ARTIFACT)
async def chromatogram(service: Service, caller: Caller, request: ChromatogramRequest) -> TracePoints:
    def read(file: Path) -> TracePoints:
        from hardware_mcp.assays.solubility.report import trace

        return TracePoints(points=trace(file))

    return await service.results.read_artifact(request.id, read)


async def veto(
    service: Service, caller: Caller, run: Run, written: Mapping[str, object], reason: str | None
) -> PointVetoed:
    """A veto that could strike nothing is refused, not swallowed."""
    campaign = run.state.plan.campaign_spec
    factors: dict[str, object] = dict(campaign.settings.factors) if campaign else {}
    factors = factors or dict.fromkeys(filter(None, [(await service.results.assay(run)).refines]))
    if written.keys() != factors.keys():
        message = f"A point of this run has just these keys: {', '.join(factors)}."
        raise invalid(message, "Copy it from next_round in `results`.")
    point = {name: _level(name, value, factors[name]) for name, value in written.items()}
    if point in started_points(run.state):
        raise invalid("That point has been started.", "Cancel its run instead.")
    await service.results.veto(caller, run, point, reason)
    return PointVetoed(run_id=run.run_id, vetoed=point)


def _level(name: str, value: object, factor: object) -> Scalar:
    """As suggestions spell it."""
    if isinstance(factor, list) and isinstance(value, Scalar) and value in factor:
        return value
    try:
        number = float(str(value))
    except ValueError:
        number = None
    if number is None or not (number in factor if isinstance(factor, list) else abs(number) < 1e100):
        message = f"{name} cannot be {quoted(value)}."
        raise invalid(message, "Copy it from next_round in `results`.")
    return number
