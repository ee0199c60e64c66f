"""What it takes to draw a run's results."""

from pydantic import Field

from hardware_mcp.api.arguments import Label
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.results.service import in_thread


class CurvesRequest(Request):
    """Each sample's fitted curve, as points of x, value and one standard deviation."""

    run_id: Label


class ChromatogramRequest(Request):
    """Enough points of minutes and signal to draw a chromatogram, with its peaks' tops kept."""

    id: str = Field(pattern=r"^[0-9a-f]{64}$")


@operation("viewer", Route.RUN)
async def results_curves(service: Service, caller: Caller, request: CurvesRequest) -> Json:
    results, run = service.results, await service.runs.find(caller, request.run_id)
    findings = await results.findings(await results.parts(run))
    return {"curves": await in_thread(findings.drawn)}


@operation("viewer", Route.ARTIFACT)
async def chromatogram(service: Service, caller: Caller, request: ChromatogramRequest) -> Json:
    return {"points": [list(each) for each in (await service.results.traces([request.id]))[request.id]]}
