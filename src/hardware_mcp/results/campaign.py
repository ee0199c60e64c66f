"""What a campaign has tried, and which was best."""

from collections.abc import Sequence

from hardware_mcp.analysis.findings import Conclusion, EstimatedNumber, Point, Sentence
from hardware_mcp.runs.records import CampaignRun, Suggestion
from hardware_mcp.runs.state import RunState
from hardware_mcp.runs.status import StepStatus


def finished_runs(state: RunState) -> list[CampaignRun]:
    ended = (each for each in state.progress.values() if each.status is StepStatus.SUCCEEDED)
    return [CampaignRun.model_validate(each.result) for each in ended] if state.plan.campaign_spec else []


def started_points(state: RunState) -> list[Point]:
    return [point for each in state.progress.values() for point in each.points or ()]


def waiting_suggestions(state: RunState, vetoed: Sequence[Point]) -> list[Suggestion]:
    """The latest that have been neither started nor vetoed."""
    batches = [each.batch for each in state.progress.values() if each.batch is not None]
    taken = [*started_points(state), *vetoed]
    return [each for each in (batches[-1] if batches else ()) if each.point not in taken]


def best_run(state: RunState) -> Conclusion | None:
    measured = [(each.value, each) for each in finished_runs(state) if each.value is not None]
    if not (state.plan.campaign_spec and measured):
        return None
    objective, most = state.plan.campaign_spec.settings.objective, state.plan.campaign_spec.settings.maximize
    value, best = (max if most else min)(measured, key=lambda each: each[0])
    point = best.point or {}
    where = ", ".join(f"{k} = {v:g}" if isinstance(v, float) else f"{k} = {v}" for k, v in point.items())
    count, extreme, chinese = len(measured), "highest" if most else "lowest", "最高" if most else "最低"
    return Conclusion(
        kind="best",
        shape="maximum" if most else "minimum",
        objective=objective,
        series=[],
        run_id=best.run_id,
        where=point,
        numbers={"best": EstimatedNumber(value=value, uncertainty=best.uncertainty)},
        sentence=Sentence(
            en=f"Of {count} runs, {objective} was {extreme}, at {value:.4g}, with {where}.",
            zh=f"在 {count} 次实验中，{where} 时 {objective} {chinese}，为 {value:.4g}。",
        ),
    )
