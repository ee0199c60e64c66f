"""The round after a sweep: the same plan, at closer points."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING

from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.plans.language import Sample, Span
from hardware_mcp.results.point_check import Vetting
from hardware_mcp.runs.run import Run

if TYPE_CHECKING:
    from hardware_mcp.assays.solubility.findings import Findings


async def closer_points(
    run: Run, plan: Json, findings: "Findings", vetoed: Sequence[Json], count: int
) -> Json:
    """`plan` is None if no round is possible, and `error` says why if somebody can change that."""
    from hardware_mcp.analysis.curves import next_points

    vetting = Vetting(run, lambda point: at(plan, [point["temperature_c"]]), vetoed)
    targets = sorted(each for each in findings.targets if each is not None)
    step = 1.0 if any(high - low >= 2 for low, high in pairwise(targets)) else 0.5

    def allows(x: float) -> bool:
        # Actual values miss their targets, but a suggestion must stay between those.
        return targets[0] < x < targets[-1] and x not in targets and vetting.allows({"temperature_c": x})

    found = []
    with suppress(Refused):
        found = await vetting.choose(lambda: next_points(list(findings.curves.values()), count, step, allows))
    # Stocks that last for each point need not last for all.
    while found and (refusal := await vetting.check(at(plan, [each.x for each in found]))):
        vetting.refused.append(({"temperature_c": found.pop().x}, refusal))
    return {
        "points": [{"point": {"temperature_c": each.x}, "reason": each.reason} for each in found],
        "plan": at(plan, [each.x for each in found]) if found else None,
        "turned_down": vetting.turned_down(),
        "error": vetting.passing[-1].to_json() if vetting.passing and not found else None,
    }


def at(plan: Json, temperatures: list[float]) -> Json:
    """A sample with temperatures of its own keeps to their range."""
    changed = plan | {"temperatures": temperatures}
    if samples := plan.get("samples"):
        changed["samples"] = [own for each in samples if (own := _within(each, temperatures))]
    return changed


def _within(sample: Json, temperatures: list[float]) -> Json | None:
    if sample.get("temperatures") is None:
        return sample
    own = Sample.model_validate({"temperatures": sample["temperatures"]}).temperatures or []
    points = own.points() if isinstance(own, Span) else own
    inside = [each for each in temperatures if min(points) <= each <= max(points)]
    return sample | {"temperatures": inside} if inside else None
