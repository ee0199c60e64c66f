"""A run's results, and the veto of a suggested point."""

from typing import Literal

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label
from hardware_mcp.api.operation import READS, Request, operation
from hardware_mcp.api.routing import Cluster, Route
from hardware_mcp.api.service import Service
from hardware_mcp.campaigns import views
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.results.answers import Answers
from hardware_mcp.runs.run import Run


class ResultsRequest(Request):
    """A run's or campaign's measurements, conclusions and checked next round."""

    run_id: Label
    page: Count | None = Field(default=None, ge=1)


class ExportRequest(Request):
    """A run's results as the text of a CSV file or of an HTML report."""

    run_id: Label
    format: Literal["csv", "html"]


@operation("viewer", Route.RUN, tool=READS, cluster=Cluster.READS_RUNS)
async def results(service: Service, caller: Caller, request: ResultsRequest) -> Json:
    page = request.page or (1 if caller.via == "mcp" else None)
    return await Answers(service.results).page(await service.runs.find(caller, request.run_id), page)


@operation("viewer", Route.RUN, cluster=Cluster.READS_RUNS)
async def results_export(service: Service, caller: Caller, request: ExportRequest) -> Json:
    run, answers = await service.runs.find(caller, request.run_id), Answers(service.results)
    return {"text": await (answers.csv if request.format == "csv" else answers.html)(run)}


async def veto(service: Service, caller: Caller, run: Run, given: Json, reason: str | None) -> Json:
    point = _suggestible(run, given)
    await service.results.veto(caller, run, point, reason)
    return {"run_id": run.run_id, "vetoed": point}


def _suggestible(run: Run, given: Json) -> Json:
    """The point as suggestions spell it. A veto that could strike nothing is refused, not swallowed."""
    factors = (run.state.plan.campaign or {}).get("settings", {}).get("factors") or {"temperature_c": {}}
    if given.keys() != factors.keys():
        message = f"A point of this run has just these keys: {', '.join(factors)}."
        raise Refused("invalid_argument", message, hint="Copy it from next_round in `results`.")
    point = {name: _level(name, value, factors[name]) for name, value in given.items()}
    if point in views.started(run.state):
        raise Refused("invalid_argument", "That point has been started.", hint="Cancel its run instead.")
    return point


def _level(name: str, value: object, factor: Json | list[object]) -> object:
    if isinstance(factor, list) and value in factor:
        return value
    try:
        number = float(str(value))
    except ValueError:
        number = None
    if number is None or not (number in factor if isinstance(factor, list) else abs(number) < 1e100):
        message = f"{name} cannot be {quoted(value)}."
        raise Refused("invalid_argument", message, hint="Copy it from next_round in `results`.")
    return number
