"""What it takes to draw a run's results."""

from pydantic import Field

from hardware_mcp.api.arguments import Label
from hardware_mcp.api.operation import Operation, Request
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.results.service import Results, in_thread
from hardware_mcp.runs.service import Runs


class ResultsCurves(Request):
    """Each sample's fitted curve, as points of x, value and one standard deviation."""

    run_id: Label


class ShowChromatogram(Request):
    """Enough points of minutes and signal to draw a chromatogram, with its peaks' tops kept."""

    id: str = Field(pattern=r"^[0-9a-f]{64}$")


def operations(runs: Runs, results: Results) -> list[Operation]:
    async def curves(caller: Caller, request: ResultsCurves) -> Json:
        findings = await results.findings(await results.parts(await runs.find(caller, request.run_id)))
        return {"curves": await in_thread(findings.drawn)}

    async def chromatogram(caller: Caller, request: ShowChromatogram) -> Json:
        return {"points": [list(each) for each in (await results.traces([request.id]))[request.id]]}

    return [
        Operation("results_curves", ResultsCurves, curves, "viewer"),
        Operation("chromatogram", ShowChromatogram, chromatogram, "viewer"),
    ]
