"""What a campaign has tried, and which was best."""

from hardware_mcp.model.errors import Json
from hardware_mcp.runs.records import CampaignRun, Point, Suggestion
from hardware_mcp.runs.state import RunState
from hardware_mcp.runs.status import StepStatus


def experiments(state: RunState) -> list[CampaignRun]:
    """Those that have ended."""
    ended = state.steps_with(StepStatus.SUCCEEDED) if state.plan.campaign_spec else ()
    return [CampaignRun.model_validate(state.progress[number].result) for number in ended]


def started(state: RunState) -> list[Point]:
    return [point for progress in state.progress.values() for point in progress.points or ()]


def waiting(state: RunState, vetoed: list[Point]) -> list[Suggestion]:
    """The latest suggestions that have been neither started nor vetoed."""
    batches = [progress.batch for progress in state.progress.values() if progress.batch is not None]
    taken = [*started(state), *vetoed]
    return [suggestion for suggestion in (batches[-1] if batches else ()) if suggestion.point not in taken]


def conclusions(state: RunState) -> list[Json]:
    measured = [each for each in experiments(state) if each["value"] is not None]
    if not (state.plan.campaign and measured):
        return []
    settings = state.plan.campaign["settings"]
    most = "maximize" in settings
    best = (max if most else min)(measured, key=lambda each: each["value"])
    objective, value = settings["maximize" if most else "minimize"], f"{best['value']:.4g}"
    where = ", ".join(
        f"{k} = {v:g}" if isinstance(v, float) else f"{k} = {v}" for k, v in best["point"].items()
    )
    count, extreme = len(measured), "highest" if most else "lowest"
    sentence = {
        "en": f"Of {count} runs, {objective} was {extreme}, at {value}, with {where}.",
        "zh": f"在 {count} 次实验中，{where} 时 {objective} {'最高' if most else '最低'}，为 {value}。",
    }
    about = {"kind": "best", "shape": "maximum" if most else "minimum", "objective": objective, "series": []}
    numbers = {"best": {key: best[key] for key in ("value", "uncertainty")}}
    return [
        about | {"run_id": best["run_id"], "where": best["point"], "numbers": numbers, "sentence": sentence}
    ]
