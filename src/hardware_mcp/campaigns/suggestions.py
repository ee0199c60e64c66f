"""A campaign's next batch, from all that its runs have measured."""

from collections.abc import Sequence
from functools import partial

from hardware_mcp.model.errors import Json
from hardware_mcp.plans.compiled import CampaignSettings, FactorRange
from hardware_mcp.plans.parser import filled
from hardware_mcp.results.point_check import PointCheck
from hardware_mcp.runs.records import CampaignRun, Point, Suggestion
from hardware_mcp.runs.run import Run


async def most_promising(
    run: Run,
    campaign: CampaignSettings,
    plan: Json,
    tried: Sequence[CampaignRun],
    vetoed: Sequence[Point],
    count: int,
) -> list[Suggestion]:
    """None are left if it gives none. Raises Refused if the lab, as it is now, can run none."""
    check = PointCheck(run, partial(filled, plan), vetoed)

    def work() -> list[Suggestion]:
        from hardware_mcp.analysis.optimiser.batches import suggest_within
        from hardware_mcp.analysis.optimiser.space import Range, Result

        found = suggest_within(
            {
                name: Range(each.min, each.max, each.step) if isinstance(each, FactorRange) else each
                for name, each in campaign.factors.items()
            },
            [Result(each.point or {}, each.value, each.uncertainty or 0) for each in tried],
            maximize=campaign.maximize is not None,
            batch=count,
            seed=campaign.seed,
            feasible=lambda point: check.allows(dict(point)),
        )
        return [
            Suggestion.model_validate(
                {"point": dict(each.point), "expected": each.expected, "uncertainty": each.uncertainty}
            )
            for each in found
        ]

    batch = await check.choose(work)
    if not batch and check.remediable:
        raise check.remediable[-1]
    return batch
