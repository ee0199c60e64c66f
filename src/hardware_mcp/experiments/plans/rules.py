"""Judges compiled steps by the lab's own `rules`."""

from collections.abc import Iterator
from functools import lru_cache

from hardware_mcp.experiments.plans.chemistry import plain_name
from hardware_mcp.experiments.plans.compiled import Step
from hardware_mcp.experiments.plans.forecast import Forecast
from hardware_mcp.experiments.plans.report import Report
from hardware_mcp.model.conditions import compile_condition
from hardware_mcp.model.errors import Json, quoted
from hardware_mcp.model.inventory import Well
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.rules import STEP_NUMBERS

Wells = list[tuple[str, str | None]]
"""Barcodes, each with one well or, for all of its wells, None."""
_Vessels = tuple[tuple[str, str | None, bool, int], ...]
"""The same, each with whether it has a seal and with its revision: equal as long as its samples are."""


class LabRules:
    def __init__(self, lab: Forecast, report: Report) -> None:
        self._lab, self._report = lab, report
        self._rules = lab.lab.settings.rules
        self._conditions = [compile_condition(each.require, lab.lab.rule_scope) for each in self._rules]
        # Many steps act on a whole plate and change none of its wells.
        self._samples = lru_cache(16)(lambda vessels: list(self._find_samples(vessels)) or [{}])
        self._breaches = lru_cache(4096, typed=True)(self._find_breaches)

    def judge(self, step: Step, device: DevicePolicy | None, wells: Wells) -> None:
        if not self._rules:
            return
        lab, own = self._lab, _values(step, device)
        vessels = tuple(
            (barcode, position, bool(lab.labware(barcode).seal), lab.revisions[barcode.casefold()])
            for barcode, position in dict.fromkeys(wells)
        )
        for index, rule in enumerate(self._rules):
            if lab.is_under(rule, device):
                given = {name: own[name] for name in self._conditions[index].names if name in own}
                say = self._report.error if rule.severity == "error" else self._report.warn
                hint = rule.hint or "Change the plan, or ask an operator."
                for found in self._breaches(index, vessels, **given):
                    message = f"The lab's rule {rule.name} requires `{rule.require}`, but {found}."
                    say(step.plan_step, "lab_rule", message, hint)

    def _find_breaches(self, index: int, vessels: _Vessels, /, **own: object) -> list[str]:
        """Each set of values with which that rule does not hold, in words."""
        condition, breaches = self._conditions[index], []
        names, samples = sorted(condition.names), self._samples(vessels)
        for seen in dict.fromkeys(tuple(own.get(n, each.get(n)) for n in names) for each in samples):
            if None not in seen and not condition.holds(values := dict(zip(names, seen, strict=True))):
                breaches.append(", ".join(f"{name} = {quoted(value)}" for name, value in values.items()))
        return breaches

    def _find_samples(self, vessels: _Vessels) -> Iterator[Json]:
        for barcode, position, has_seal, _ in vessels:
            kind, labware = self._lab.kind(barcode), self._lab.labware(barcode)
            vessel = {
                "sample.vessel": labware.kind,
                "sample.sealed": bool(kind.max_pressure_bar or has_seal),
            }
            found = [(position, self._lab.well(barcode, position))] if position else self._lab.filled(barcode)
            for name, well in found:
                if well:
                    planned = self._lab.vials.get((barcode, name))
                    yield from _contents(
                        well, vessel | {"sample.name": planned.sample if planned else well.sample}
                    )


def _contents(well: Well, values: Json) -> Iterator[Json]:
    """A mixture is judged as each of its liquids with each of its solids. What is not there is ""."""
    liquids = [plain_name(each.substance or "") for each in well.contents if each.volume_ul]
    solids = [plain_name(each.substance or "") for each in well.contents if each.mass_mg]
    values = values | {"sample.name": values["sample.name"] or "", "sample.volume_ul": float(well.volume_ul)}
    for solvent in liquids or [""]:
        for compound in solids or [""]:
            yield values | {"sample.solvent": solvent, "sample.compound": compound}


def _values(step: Step, device: DevicePolicy | None) -> Json:
    numbers = {step.name: step.args["value"]} if step.kind == "set" else dict(step.args)
    numbers.setdefault("temperature_c", numbers.get("setpoint_c"))
    if step.key:
        numbers[step.key.name] = step.key.target
    if step.kind == "hold" and step.state is None:
        numbers["duration_s"] = step.duration_s
    return {
        "step.operation": step.operation,
        "step.device": device.name if device else "",
        "step.action": step.name or step.kind,
        **{f"step.{name}": numbers.get(name) for name in STEP_NUMBERS},
        **{f"args.{name}": value for name, value in step.args.items()},
    }
