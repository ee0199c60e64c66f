"""What the record of a transfer that broke off says of its wells."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hardware_mcp.kernel.inventory.progress import StepsDone, progress_of
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.errors import Json, LabError, listed
from hardware_mcp.safety.wells import as_blocks

_TITLES = {
    "done": "Done",
    "uncertain": "Uncertain",
    "not_begun": "Not begun",
    "not_mixed": "Not mixed",
    "in_tips": "Drawn, and still in the tips",
}


def with_wells(job: Job, outcome: Outcome) -> Outcome:
    """Also with `remaining`, the arguments that would do the rest. It is empty if nothing safely can."""
    progress = progress_of(job, outcome)
    declared = next(iter(job.action.pipetting), None) if job.action else None
    if progress is None or declared is None or outcome.status is ActionStatus.REFUSED:
        return outcome
    steps: Sequence[Json] = job.inventory["steps"]
    wells, left, spoilt = _sorted(steps, progress, "dispense" if declared.to else "aspirate")
    sources = [source for each in left for source in each.get("sources", ())]
    lists = {declared.to_well or declared.well: [each["well"] for each in left]}
    lists |= {declared.well: [source.rpartition(":")[2] for source in sources]} if declared.to else {}
    remaining = {}
    # In a series, the wells that follow would be made from one that is not right.
    if left and spoilt.isdisjoint(sources):
        remaining = {name.removeprefix("args."): as_blocks(each) for name, each in lists.items() if name}
    if error := outcome.error:
        told = "".join(f" {_TITLES[name]}: {listed(each)}." for name, each in wells.items() if each)
        error = LabError(error.code, error.message + told, hint=error.hint, origin=error.origin)
    return replace(outcome, error=error, result={**outcome.result, **wells, "remaining": remaining})


def _sorted(
    steps: Sequence[Json], progress: StepsDone, last: str
) -> tuple[dict[str, list[str]], list[Json], set[str]]:
    """The lists of wells, the steps of the kind `last` that are left, and the half-made destinations."""
    ends = [n for n, each in enumerate(steps) if each["do"] == last]
    pairs = {(_well(steps[n]), *steps[n].get("sources", ())) for n in ends}
    pools = len(pairs) > len({pair[0] for pair in pairs})

    def names(numbers: Iterable[int]) -> list[str]:
        """A pool's name alone would not tell which samples have gone in."""
        named = ((_well(steps[n]), *(steps[n].get("sources", ()) if pools else ())) for n in numbers)
        return [" from ".join(each) for each in dict.fromkeys(named)]

    done, doubtful = progress.done, sorted(n for n in progress.uncertain if "held_ul" in steps[n])
    left = [n for n in ends if n not in done and n not in progress.uncertain]
    wells = {
        "done": names(n for n in ends if n in done),
        "uncertain": names(doubtful),
        "not_begun": names(left),
    }
    # What follows the last stroke that is done tells what that has left unfinished.
    reached = next((n for n in range(len(steps)) if n not in done), len(steps))
    stroke = [n for n in range(reached, len(steps)) if steps[n]["stroke"] == steps[reached]["stroke"]]
    before, following = (steps[n]["do"] if 0 <= n < len(steps) else "" for n in (reached - 1, reached))
    filled = {_well(steps[n]) for n in ends if n in done}
    unmixed = [n for n in stroke if (before, following) == ("dispense", "mix") and _well(steps[n]) in filled]
    drawn = [each for n in stroke if following == "dispense" and not doubtful for each in steps[n]["sources"]]
    more = {"not_mixed": names(unmixed), "in_tips": list(dict.fromkeys(drawn))}
    half_done = {*drawn, *(_well(steps[n]) for n in (*doubtful, *unmixed))}
    spoilt = {well for well in half_done if well.rpartition(":")[0] == steps[ends[0]]["labware"]}
    return wells | {key: each for key, each in more.items() if each}, [steps[n] for n in left], spoilt


def _well(step: Json) -> str:
    return f"{step['labware']}:{step['well']}"
