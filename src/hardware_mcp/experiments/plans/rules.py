"""Judges compiled steps by the lab's own `rules`."""

from collections.abc import Iterator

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


class LabRules:
    def __init__(self, lab: Forecast, report: Report) -> None:
        self._lab, self._report = lab, report
        self._rules = [
            (each, compile_condition(each.require, lab.lab.rule_scope)) for each in lab.lab.settings.rules
        ]

    def judge(self, step: Step, device: DevicePolicy | None, wells: Wells) -> None:
        if not self._rules:
            return
        own, samples = _values(step, device), list(self._samples(wells)) or [{}]
        for rule, condition in (each for each in self._rules if self._lab.is_under(each[0], device)):
            names = sorted(condition.names)
            for seen in dict.fromkeys(tuple(own.get(n, each.get(n)) for n in names) for each in samples):
                if None not in seen and not condition.holds(values := dict(zip(names, seen, strict=True))):
                    found = ", ".join(f"{name} = {quoted(value)}" for name, value in values.items())
                    say = self._report.error if rule.severity == "error" else self._report.warn
                    message = f"The lab's rule {rule.name} requires `{rule.require}`, but {found}."
                    say(
                        step.plan_step,
                        "lab_rule",
                        message,
                        rule.hint or "Change the plan, or ask an operator.",
                    )

    def _samples(self, wells: Wells) -> Iterator[Json]:
        for barcode, position in dict.fromkeys(wells):
            kind, labware = self._lab.kind(barcode), self._lab.labware(barcode)
            vessel = {
                "sample.vessel": labware.kind,
                "sample.sealed": bool(kind.max_pressure_bar or labware.seal),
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
