"""How far an action got that did not succeed, as far as its driver has told."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.errors import DeviceFault, Json, LabError
from hardware_mcp.model.inventory import InventoryState, well_key
from hardware_mcp.safety.inventory_transaction import Change
from hardware_mcp.safety.wells import as_blocks, listed

_TITLES = {"done": "Done", "uncertain": "Uncertain", "not_begun": "Not begun", "not_mixed": "Not mixed"}


@dataclass(frozen=True)
class StepsDone:
    """By their indexes among the inventory's steps. All others were not begun."""

    done: frozenset[int]
    uncertain: frozenset[int] = frozenset()


def progress_of(job: Job, outcome: Outcome) -> StepsDone | None:
    """None if it succeeded, or if nobody has told."""
    if isinstance(outcome.error, DeviceFault) and outcome.error.done:
        return StepsDone(outcome.error.done)
    if job.steps_under_way is None or outcome.status is ActionStatus.SUCCEEDED:
        return None
    in_doubt = frozenset(job.steps_under_way if may_have_moved(job, outcome) else ())
    return StepsDone(frozenset(range(job.steps_under_way.start)), in_doubt)


def divide(
    whole: Change, progress: StepsDone, state: InventoryState, replay: Callable[[set[int]], Change]
) -> tuple[Change, Change, Change]:
    """What is done, what may have been done besides, and all that is not known to be done."""

    def beyond_done(change: Change, strokes: set[int]) -> Change:
        steps = [step for stroke, step in zip(whole.strokes, whole.steps, strict=True) if stroke in strokes]
        wells = {well_key(step.labware, step.well) for step in steps if step.labware and step.well}
        # Mixing leaves well and tips as they were, but only if it comes to its end.
        writes = {
            key: item
            for key, item in change.writes.items()
            if key in wells or (key[0] == "tip" and item) or item != done.writes.get(key, state.get(key))
        }
        return Change(writes, steps)

    unfinished = {stroke for n, stroke in enumerate(whole.strokes) if n not in progress.done}
    begun = {
        stroke for n, stroke in enumerate(whole.strokes) if n in progress.done or n in progress.uncertain
    }
    done = replay(begun - unfinished) if begun - unfinished else Change()
    doubtful = beyond_done(replay(begun), begun & unfinished) if begun & unfinished else Change()
    rest = beyond_done(whole, unfinished)
    rest.writes |= {key: whole.writes[key] for key in doubtful.writes}
    return done, doubtful, rest


def verdict_of(outcome: Outcome) -> object:
    """How an operator has resolved an action that did not succeed."""
    return outcome.result.get("outcome") if outcome.status is ActionStatus.FAILED else None


def may_have_moved(job: Job, outcome: Outcome) -> bool:
    if outcome.status is ActionStatus.UNKNOWN or verdict_of(outcome) == "partial":
        return True
    if outcome.status is ActionStatus.REFUSED or job.work is None or "settled_by" in outcome.result:
        return False
    partial = isinstance(outcome.error, DeviceFault) and outcome.error.partial
    interrupted = outcome.status is ActionStatus.CANCELLED or outcome is job.interruption
    return partial or interrupted or job.record.halted


def with_wells(job: Job, outcome: Outcome) -> Outcome:
    """For a transfer that broke off: which wells are done, and the arguments that would do the rest."""
    progress = progress_of(job, outcome)
    step = next((each for each in job.action.handling if each.do == "pipette"), None) if job.action else None
    if progress is None or step is None or outcome.status is ActionStatus.REFUSED:
        return outcome
    steps: Sequence[Json] = job.inventory["steps"]
    ends = [n for n, each in enumerate(steps) if each["do"] == ("dispense" if step.to else "aspirate")]
    left = [steps[n] for n in ends if n not in progress.done and n not in progress.uncertain]
    wet = (n for n in sorted(progress.uncertain) if steps[n]["do"] in ("aspirate", "dispense", "mix"))
    unmixed = (n for n, each in enumerate(steps) if each["do"] == "mix" and n not in progress.done)
    wells = {
        "done": _names([steps[n] for n in ends if n in progress.done]),
        "uncertain": _names([steps[n] for n in wet]),
        "not_begun": _names(left),
    }
    filled = set(wells["done"]).difference(wells["not_begun"], wells["uncertain"])
    if not_mixed := [name for name in _names([steps[n] for n in unmixed]) if name in filled]:
        wells["not_mixed"] = not_mixed
    own = as_blocks([each["well"] for each in left])
    sources = as_blocks([source.rpartition(":")[2] for each in left for source in each.get("sources", ())])
    lists = {step.well: sources, step.to_well: own} if step.to else {step.well: own}
    remaining = {name.removeprefix("args."): text for name, text in lists.items() if name and left}
    error, told = outcome.error, {_TITLES[name]: listed(each) for name, each in wells.items() if each}
    if error:
        message = error.message + "".join(f" {title}: {names}." for title, names in told.items())
        error = LabError(error.code, message, hint=error.hint, origin=error.origin)
    return replace(outcome, error=error, result={**outcome.result, **wells, "remaining": remaining})


def _names(steps: Sequence[Json]) -> list[str]:
    return list(dict.fromkeys(f"{each['labware']}:{each['well']}" for each in steps))
