"""What a plan uses up."""

from collections import defaultdict

from hardware_mcp.model.inventory import Key, Well
from hardware_mcp.plans.forecast import Forecast, Verdict
from hardware_mcp.plans.report import PlanConsumption

_LISTED = 50


class Consumption:
    def __init__(self, lab: Forecast) -> None:
        self._lab = lab
        self._before: dict[Key, Well | None] = {}
        self._counts = defaultdict[str, float](int)
        self._added: dict[str, defaultdict[str, float]] = {
            "volume_ul": defaultdict(float),
            "mass_mg": defaultdict(float),
        }
        self._tips = 0

    def count(self, verdict: Verdict) -> None:
        """Before the verdict is applied."""
        for name in verdict.change.writes:
            if name[0] == "well":
                self._before.setdefault(name, self._lab.inventory.get(name))
        for change in verdict.change.steps:
            self._tips += change.do == "take_tip"
            for unit in self._added if change.do == "add" else ():
                self._added[unit][change.substance or "unnamed"] += getattr(change, unit) or 0
        for step in verdict.action.handling:
            if step.do == "use" and (not step.when or verdict.args.get(step.when.removeprefix("args."))):
                count = verdict.args.get(step.count[5:]) if isinstance(step.count, str) else step.count
                used = count if isinstance(count, int | float) else 1
                self._counts[f"{verdict.device.name}/{step.consumable}"] += used

    def total(self) -> PlanConsumption:
        liquids = defaultdict(float, self._added["volume_ul"])
        for name, before in self._before.items():
            after = self._lab.inventory.get(name) or Well()
            if before and after.volume_ul < before.volume_ul:
                share = float(1 - after.volume_ul / before.volume_ul)
                for each in before.contents:
                    liquids[each.substance or "unnamed"] += share * each.volume_ul
        return PlanConsumption(
            liquids_ul=_largest(liquids) or None,
            solids_mg=_largest(self._added["mass_mg"]) or None,
            tips=self._tips or None,
            wells=sum(before is None for before in self._before.values()) or None,
            consumables=dict(self._counts) or None,
        )


def _largest(amounts: dict[str, float]) -> dict[str, float]:
    ranked = sorted(amounts.items(), key=lambda each: -each[1])[:_LISTED]
    return {name: round(amount, 3) for name, amount in ranked if amount}
