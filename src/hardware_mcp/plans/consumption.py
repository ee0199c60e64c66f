"""What a plan uses up."""

from collections import Counter, defaultdict

from hardware_mcp.model.errors import Json
from hardware_mcp.model.inventory import Key, Well
from hardware_mcp.plans.forecast import Forecast, Verdict

_LISTED = 50


class Consumption:
    def __init__(self, lab: Forecast) -> None:
        self._lab = lab
        self._before: dict[Key, Well | None] = {}
        self._counts = Counter[str]()
        self._added: dict[str, defaultdict[str, float]] = {
            "volume_ul": defaultdict(float),
            "mass_mg": defaultdict(float),
        }
        self._tips = 0

    def count(self, verdict: Verdict) -> None:
        """Before the verdict is applied."""
        for name in verdict.change.writes:
            if name[0] == "well":
                self._before.setdefault(name, self._lab.books.get(name))
        for told in verdict.change.steps:
            self._tips += told["do"] == "take_tip"
            for unit in self._added.keys() & told.keys() if told["do"] == "add" else ():
                self._added[unit][told["substance"] or "unnamed"] += told[unit]
        for step in verdict.action.handling:
            if step.do == "use" and (not step.when or verdict.args.get(step.when.removeprefix("args."))):
                count = verdict.args.get(step.count[5:]) if isinstance(step.count, str) else step.count
                self._counts[f"{verdict.device.name}/{step.consumable}"] += 1 if count is None else count

    def to_json(self) -> Json:
        liquids = defaultdict(float, self._added["volume_ul"])
        for name, before in self._before.items():
            after = self._lab.books.get(name) or Well()
            if before and after.volume_ul < before.volume_ul:
                share = float(1 - after.volume_ul / before.volume_ul)
                for each in before.contents:
                    liquids[each.substance or "unnamed"] += share * each.volume_ul
        used = {
            "liquids_ul": _largest(liquids),
            "solids_mg": _largest(self._added["mass_mg"]),
            "tips": self._tips,
            "wells": sum(before is None for before in self._before.values()),
            "consumables": dict(self._counts),
        }
        return {name: amount for name, amount in used.items() if amount}


def _largest(amounts: dict[str, float]) -> Json:
    ranked = sorted(amounts.items(), key=lambda each: -each[1])[:_LISTED]
    return {name: round(amount, 3) for name, amount in ranked if amount}
