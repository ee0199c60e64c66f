"""What `results` says of a run or a campaign, and its exports."""

from typing import TYPE_CHECKING

from hardware_mcp.plans import parser
from hardware_mcp.results import campaign, circumstances, measurements
from hardware_mcp.results.point_check import closer_points
from hardware_mcp.results.records import CampaignRound, ResultFlag, RunResults, SweepRound
from hardware_mcp.results.report import as_csv, as_html, columns
from hardware_mcp.results.service import Results, in_thread
from hardware_mcp.runs.run import Run

if TYPE_CHECKING:
    from hardware_mcp.analysis.sweeps import SweepAnalysis

PAGE = 20
_PAGED = ("rows", "conclusions", "calibrations", "runs", "flags", "series", "lots", "devices", "measurements")
_REFINING_POINTS = 3
_SEE_HISTORY = "`history` with its run_id gives the result of each action."


async def page(results: Results, run: Run, number: int | None) -> RunResults:
    """That page of every list, or with None all. Only the first suggests a next round."""
    whole = await _whole(results, run, await results.analysis(run), suggest=number in (None, 1))
    if number is None:
        return whole
    lists = {key: items for key in _PAGED if (items := getattr(whole, key))}
    end = number * PAGE
    whole.next_page = number + 1 if any(end < len(each) for each in lists.values()) else None
    return whole.model_copy(update={key: each[end - PAGE : end] for key, each in lists.items()})


async def csv(results: Results, run: Run) -> str:
    """The assay's rows. With none, a campaign gives its runs, and another run its measurements."""
    whole = await _whole(results, run, await results.analysis(run), suggest=False)
    runs = [{"run_id": each.run_id} | columns(each) for each in whole.runs]
    rows = whole.rows or whole.measurements or ()
    return await in_thread(lambda: as_csv([columns(each) for each in rows] or runs))


async def html(results: Results, run: Run) -> str:
    assay, analysis = await results.assay(run), await results.analysis(run)
    whole = await _whole(results, run, analysis, suggest=True, points=True)
    curves = {} if campaign.best_run(run.state) else await in_thread(analysis.curves)
    return await in_thread(lambda: as_html(whole, assay.html(whole, curves, results.locate)))


async def _whole(
    results: Results, run: Run, analysis: "SweepAnalysis", *, suggest: bool, points: bool = False
) -> RunResults:
    state, parts = run.state, await results.parts(run)
    copy = measurements.snapshot(state)
    has_ended = run.status.has_ended
    report = await in_thread(analysis.report)
    best = campaign.best_run(state)
    whole = RunResults(
        **dict(circumstances.of_run(run, parts)),
        **dict(report),
        run_id=run.run_id,
        next_round=await _next_round(results, run, analysis, suggest),
        runs=campaign.finished_runs(state),
        flags=[
            ResultFlag(run_id=each.run_id, flag=flag.flag, step=flag.step, message=flag.message)
            for each in parts
            for flag in each.state.flags
        ],
        series=await results.series(run, points=points),
        row_count=len(report.rows),
    )
    has_read_wells = any({"labware", "values"} <= each.result.keys() for each in copy.ended)
    if best:
        # Runs that differ in other factors as well are no sweep.
        whole.conclusions, whole.notes = [best], []
    elif copy.sweep or has_read_wells or any(step.analysis for step in copy.steps.values()):
        whole.measurements = await in_thread(
            lambda: measurements.measurements(copy, analysis.found.measurements)
        )
        whole.analyses = await measurements.analyses(copy, whole.measurements, has_ended) or None
    elif not (state.plan.campaign_spec or report.rows):
        whole.notes = [f"{analysis.found.note_if_empty} {_SEE_HISTORY}"]
    return whole


async def _next_round(
    results: Results, run: Run, analysis: "SweepAnalysis", suggest: bool
) -> SweepRound | CampaignRound | None:
    state, vetoed = run.state, results.vetoed(run.run_id)
    if state.plan.campaign_spec:
        waiting = [] if state.ending else campaign.waiting_suggestions(state, vetoed)
        return CampaignRound(points=waiting, vetoed=vetoed[-PAGE:])
    if not (suggest and state.end and analysis.can_refine):
        return None
    plan = await in_thread(lambda: parser.data(state.first.source))
    if not plan:
        return None
    found = await closer_points(run, plan, await results.assay(run), analysis, vetoed, _REFINING_POINTS)
    found.vetoed = vetoed[-PAGE:]
    return found
