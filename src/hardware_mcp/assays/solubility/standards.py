"""Standards before the first sample, and controls between samples and after the last."""

from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.plans.builder import Builder
from hardware_mcp.plans.compiled import Reference
from hardware_mcp.plans.language import Calibration, Inject
from hardware_mcp.plans.steps import logistics
from hardware_mcp.safety.chemistry import plain_name


def before_sample(plan: Builder, step: Inject, device: DevicePolicy) -> None:
    key = (plan.entry.number, device.name)
    if step.calibration and key not in plan.bench.uncontrolled:
        for concentration in step.calibration.standards_mg_ml:
            _inject(plan, step, step.calibration, device, "standard", concentration)
        plan.bench.uncontrolled[key] = 0


def after_sample(plan: Builder, step: Inject, device: DevicePolicy) -> None:
    if step.calibration:
        plan.bench.uncontrolled[plan.entry.number, device.name] += 1
        controls(plan, step, least=step.calibration.control_every)


def controls(plan: Builder, step: Inject, least: int = 1) -> None:
    """On each device that has had that many samples since its last."""
    for (number, name), count in plan.bench.uncontrolled.items():
        if (wanted := step.calibration) and number == plan.entry.number and count >= least:
            concentration = wanted.control_mg_ml or max(wanted.standards_mg_ml) / 2
            _inject(plan, step, wanted, plan.lab.device(name), "control", concentration)
            plan.bench.uncontrolled[number, name] = 0


def _inject(
    plan: Builder, step: Inject, wanted: Calibration, device: DevicePolicy, role: str, concentration: float
) -> None:
    dosed = {each.label("compound") for each in plan.bench.vials or () if each.label("compound")}
    compound = wanted.compound or (dosed.pop() if len(dosed) == 1 else None)
    if compound is None:
        raise Refused("invalid_argument", "calibration needs compound.", hint="Name what its standards hold.")
    compound = next((each for each in dosed if plain_name(each) == plain_name(compound)), compound)
    args = {"substance": compound, "concentration_mg_per_ml": concentration, "volume_ul": step.volume_ul}
    verdict = logistics.enable(plan, device, "inject_standard", step.args | args)
    reference = Reference.model_validate(
        {
            "role": role,
            "compound": compound,
            "concentration_mg_ml": verdict.args.get("concentration_mg_per_ml", concentration),
            "tolerance": wanted.tolerance_percent / 100,
        }
    )
    plan.act(verdict, main=False, reference=reference)
