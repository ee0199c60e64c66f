"""Standards before the first sample, and controls between samples and after the last."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from hardware_mcp.assays.solubility.keys import Calibration
from hardware_mcp.plugin import CompiledStep, DevicePolicy, PlanBuilder, Scalar, invalid, plain_name

Role = Literal["standard", "control", "recalibration"]


class Reference(BaseModel):
    """What is injected in place of a sample. Runs store it, as their step's `data`."""

    role: Role
    compound: str
    concentration_mg_ml: float
    tolerance: float
    """How far a control may be off, relative."""


def reference_of(step: CompiledStep) -> Reference | None:
    return Reference.model_validate(step.data) if step.data and step.operation == "inject" else None


class _Uncontrolled(dict[tuple[int, str], int]):
    """By plan step and HPLC, the samples since its last standard or control."""


@dataclass
class Standards:
    """Of one inject step. With no calibration, it adds nothing."""

    plan: PlanBuilder
    calibration: Calibration | None
    volume_ul: float
    args: Mapping[str, Scalar]

    def before_sample(self, device: DevicePolicy) -> None:
        uncontrolled, key = self.plan.notes(_Uncontrolled), (self.plan.step_number, device.name)
        if self.calibration and key not in uncontrolled:
            for concentration in self.calibration.standards_mg_ml:
                self._inject(self.calibration, device, "standard", concentration)
            uncontrolled[key] = 0

    def after_sample(self, device: DevicePolicy) -> None:
        if self.calibration:
            self.plan.notes(_Uncontrolled)[self.plan.step_number, device.name] += 1
            self.controls(least=self.calibration.control_every)

    def controls(self, least: int = 1) -> None:
        """On each device that has had that many samples since its last."""
        uncontrolled, wanted = self.plan.notes(_Uncontrolled), self.calibration
        for (number, name), count in uncontrolled.items():
            if wanted and number == self.plan.step_number and count >= least:
                concentration = wanted.control_mg_ml or max(wanted.standards_mg_ml) / 2
                self._inject(wanted, self.plan.lab.device(name), "control", concentration)
                uncontrolled[number, name] = 0

    def _inject(self, wanted: Calibration, device: DevicePolicy, role: Role, concentration: float) -> None:
        dosed = {compound for each in self.plan.samples() if (compound := each.label("compound"))}
        compound = wanted.compound or (dosed.pop() if len(dosed) == 1 else None)
        if compound is None:
            raise invalid("calibration needs compound.", "Name what its standards hold.")
        compound = next((each for each in dosed if plain_name(each) == plain_name(compound)), compound)
        args = {**self.args, "substance": compound, "concentration_mg_per_ml": concentration}
        args["volume_ul"] = self.volume_ul
        converted = self.plan.enable(device, "inject_standard", args).args
        reference = Reference(
            role=role,
            compound=compound,
            concentration_mg_ml=float(converted.get("concentration_mg_per_ml", concentration)),
            tolerance=wanted.tolerance_percent / 100,
        )
        self.plan.invoke(device, "inject_standard", args, main=False, data=reference)
