"""How far an action got that did not succeed, as far as its driver has told."""

from collections.abc import Callable
from dataclasses import dataclass

from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.errors import DeviceFault
from hardware_mcp.model.inventory import InventoryState, well_key
from hardware_mcp.safety.inventory_transaction import Change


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
