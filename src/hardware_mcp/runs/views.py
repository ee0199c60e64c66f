"""What callers are told of a run."""

from collections import Counter
from dataclasses import asdict
from itertools import islice

from hardware_mcp.model.errors import Json
from hardware_mcp.runs import action_steps
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.state import PASSED

STEPS_PAGE = 50
_LISTED = 20
_APPROVED = {
    "number",
    "summary",
    "device",
    "name",
    "args",
    "retry_on",
    "alternatives",
    "on_failure",
    "cleanup",
}
_OF_STEP = ("kind", "summary", "plan_step", "operation", "device", "name", "args", "vial", "condition")
_OF_PROGRESS = (
    "device",
    "action_id",
    "commanded_at",
    "finished_at",
    "result",
    "readings",
    "artifacts",
    "error",
)


def summary(run: Run) -> Json:
    """Of a bounded size, however long the plan is."""
    state = run.state
    total = len(state.steps)
    hindrances = [(each.holds_all, asdict(each)) for each in run.hindrances.values()]
    shown = ("reason", "message", "step", "since", "stalled")
    holds, waiting = (
        [{key: each[key] for key in shown} for all_, each in hindrances if all_ is x] for x in (True, False)
    )
    current = [n for n in state.steps if n in run.flying or state.status_of(n) not in ("pending", *PASSED)]
    return run.brief() | {
        "approved_by": state.parts[-1].approved_by if state.parts else None,
        "started_at": state.started_at,
        "progress": {
            "done": state.passed,
            "total": total,
            "fraction": round(state.passed / max(total, 1), 4),
        },
        "step_counts": Counter(_status(run, number) for number in state.steps),
        "current": [step_record(run, number, brief=True) for number in current[:_LISTED]],
        "holds": [{"needs_resume": True, **each} for each in state.holds.values()]
        + [{"needs_resume": False, **each} for each in holds],
        "waiting": waiting[:_LISTED],
        "stalled": any(each.stalled for each in run.hindrances.values()),
        "flags": state.flags[-_LISTED:],
        "flag_count": len(state.flags),
        "warnings": ((state.proposal or state.parts[-1]).entry if state.parts else state.first)["report"][
            "warnings"
        ][:_LISTED],
        "still_on": state.end and state.end["still_on"],
        "error": state.ending and state.ending["error"],
        "replacement_error": state.last["error"] if state.last["kind"] == "withdrawn" else None,
        "recorded": "storage" not in run.hindrances,
    }


def page(run: Run, number: int) -> Json:
    end = number * STEPS_PAGE
    return {
        "steps": [step_record(run, each) for each in islice(run.state.steps, end - STEPS_PAGE, end)],
        "next_page": number + 1 if end < len(run.state.steps) else None,
    }


def step_record(run: Run, number: int, *, brief: bool = False) -> Json:
    step, progress = run.state.steps[number], run.state.progress[number] | run.flying.get(number, {})
    status = _status(run, number)
    record = {"step": number, "status": status} | {key: getattr(step, key) for key in _OF_STEP}
    record |= {key: progress.get(key, record.get(key)) for key in _OF_PROGRESS}
    if brief:
        return {
            key: record[key] for key in ("step", "status", "summary", "device", "action_id", "commanded_at")
        }
    key, actual = step.key, progress.get("actual")
    return record | {
        "sample": step.vial and run.state.vials[step.vial].to_json(),
        "aliquot": step.aliquot and step.aliquot.to_json(),
        "state": step.state if status == "succeeded" else None,
        "key": key
        and key.model_dump(include={"name", "target", "tolerance", "unit"})
        | {"actual": actual, "within": None if actual is None else key.within(actual)},
        "earlier_attempts": progress.get("attempts", []),
    }


def approval(run: Run) -> Json:
    """In the form of an action's, with the whole plan: the operator approves exactly these steps."""
    part = run.state.proposal
    assert part
    plan, entry = part.plan, part.entry
    what = "replace the remaining steps of" if run.state.parts else "start"
    return {
        "run_id": run.run_id,
        "action_id": None,
        "device": ", ".join(plan.leases),
        "action": f"{what} the run",
        "args": {"experiment_id": plan.experiment_id, "steps": len(plan.steps)},
        "agent": entry["by"],
        "reason": entry["reason"] or plan.objective or None,
        "why": [f"Step {step.number}: {why}" for step in plan.steps for why in step.approvals]
        + [f"It leaves {name} on, also if it fails." for name in plan.leave_on or ()],
        "leave_on": plan.leave_on or [],
        "reversible": False,
        "expires_at": entry["expires_at"],
        "plan_hash": plan.digest(),
        "campaign": plan.campaign,
        "steps": [step.model_dump(include=_APPROVED, exclude_defaults=True) for step in plan.steps],
        **{key: entry["report"][key] for key in ("warnings", "duration_s", "consumption")},
    }


def part_of(run: Run, device: str) -> Json | None:
    """A device's part in the run. On a bench it is BENCH/NAME, whatever the run calls it."""
    state = run.state
    device = {f"{home['bench']}/{home['device']}": name for name, home in state.homes().items()}.get(
        device, device
    )
    own = [
        n for n, step in state.steps.items() if step.device and action_steps.device_of(run, step) == device
    ]
    if not own:
        return None
    left = [number for number in own if state.status_of(number) not in PASSED]
    return {key: run.brief()[key] for key in ("run_id", "experiment_id", "agent", "status")} | {
        "lease": None if run.twins else state.plan.leases.get(device, "step"),
        "operations": list(dict.fromkeys(state.steps[number].operation for number in own)),
        "steps_done": len(own) - len(left),
        "steps_left": len(left),
        "next": [step_record(run, number, brief=True) for number in left[:3]],
    }


def _status(run: Run, number: int) -> str:
    return "running" if number in run.flying else run.state.status_of(number)
