"""A run's results, and their share in `search` and `control_run`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from hardware_mcp.api.arguments import Count, Label, Object
from hardware_mcp.api.operation import Operation, Request, Tool
from hardware_mcp.api.operations import runs as of_runs
from hardware_mcp.campaigns import views
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.results.answers import Answers
from hardware_mcp.results.service import Results
from hardware_mcp.runs import control
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.service import Runs


class ShowResults(Request):
    """A run's or campaign's measurements, conclusions and checked next round."""

    run_id: Label
    page: Count | None = Field(default=None, ge=1)


class ExportResults(Request):
    """A run's results as the text of a CSV file or of an HTML report."""

    run_id: Label
    format: Literal["csv", "html"]


class ControlRun(of_runs.ControlRun):
    """Control your run. replace gives a paused run a new plan for what remains, which needs approval.
    veto strikes a suggested point."""

    action: Literal["pause", "resume", "cancel", "replace", "veto"]  # type: ignore[assignment]
    point: Object | None = None

    @model_validator(mode="after")
    def _point_to_veto(self) -> Self:
        if (self.point is None) == (self.action == "veto"):
            raise ValueError("point goes with veto, and veto needs it")
        return self


def with_results(others: Iterable[Operation], runs: Runs, results: Results) -> list[Operation]:
    known, answers = {each.name: each for each in others}, Answers(results)

    async def show(caller: Caller, request: ShowResults) -> Json:
        page = request.page or (1 if caller.via == "mcp" else None)
        return await answers.page(await runs.find(caller, request.run_id), page)

    async def export(caller: Caller, request: ExportResults) -> Json:
        run = await runs.find(caller, request.run_id)
        return {"text": await (answers.csv if request.format == "csv" else answers.html)(run)}

    async def search(caller: Caller, request: Any) -> Json:
        await results.remember()
        return await known["search"].run(caller, request)

    async def control_run(caller: Caller, request: ControlRun) -> Json:
        if request.point is None:
            return await known["control_run"].run(caller, request)
        run = await runs.find(caller, request.run_id)
        control.require_control(caller, run.state.starter.name)
        point = _suggestible(run, request.point)
        await results.veto(caller, run, point, request.reason)
        return {"run_id": run.run_id, "vetoed": point}

    own = [
        replace(known["search"], run=search),
        replace(known["control_run"], request=ControlRun, run=control_run),
        Operation("results", ShowResults, show, "viewer", Tool(read_only=True)),
        Operation("results_export", ExportResults, export, "viewer"),
    ]
    return list((known | {each.name: each for each in own}).values())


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
