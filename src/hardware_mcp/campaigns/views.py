"""What a campaign has tried, and which was best."""

from hardware_mcp.model.errors import Json
from hardware_mcp.runs.state import RunState


def experiments(state: RunState) -> list[Json]:
    """Those that have ended: `run_id`, `point`, `status`, and the objective's `value` and `uncertainty`."""
    ended = (each for each in state.progress.values() if each.get("status") == "succeeded")
    return [each["result"] for each in ended] if state.plan.campaign else []


def started(state: RunState) -> list[Json]:
    return [point for each in state.progress.values() for point in each.get("points", ())]


def waiting(state: RunState, vetoed: list[Json]) -> list[Json]:
    """The latest suggestions that have been neither started nor vetoed."""
    batches = [each["batch"] for each in state.progress.values() if "batch" in each]
    taken = [*started(state), *vetoed]
    return [each for each in (batches[-1] if batches else ()) if each["point"] not in taken]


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
