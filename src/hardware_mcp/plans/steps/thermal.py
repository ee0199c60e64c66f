"""Heating and shaking. The probe reaches a temperature before the sample does; the hold waits for both."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from hardware_mcp.assays.solubility.steps import labware_if_any
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.labware import USUAL_TIME_CONSTANT_S, Kind
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.plans.builder import Builder, Heated
from hardware_mcp.plans.compiled import PROBE_AT_TEMPERATURE, SAMPLE_READY, KeyParameter
from hardware_mcp.plans.language import HeatEquilibrate, Shake
from hardware_mcp.plans.steps import logistics
from hardware_mcp.plans.steps.plain import between, maintained
from hardware_mcp.safety.chemistry import ROOM_C

_WATER_J_PER_K_UL = 4.18e-3
"""Common solvents hold less heat for their volume, so they are ready sooner."""
_STEADY_S = 30.0
_COOL_ROOM_C = 20.0
_EXPECTED_S_PER_K, _DEADLINE_S_PER_K, _LEAST_DEADLINE_S = 12.0, 120.0, 900.0


def heat_equilibrate(plan: Builder, step: HeatEquilibrate) -> None:
    swept = plan.entry is plan.outline.heating and plan.sweep_c is not None
    target_c = plan.sweep_c if swept else step.temperature_c
    if target_c is None:
        hint = "Give it here, or give the plan temperatures."
        raise Refused("invalid_argument", "heat_equilibrate needs temperature_c.", hint=hint)
    plan.condition = {"temperature_c": target_c}
    device, barcode = _placed(plan, step, {"setpoint_c": target_c, "speed_rpm": step.speed_rpm})
    if barcode is None:
        message = f"Nothing is booked on {device.name}, so no boiling point was judged."
        plan.warn("unknown_chemical", message, "Name labware, or check what stands there yourself.")
    if not _gets_down_to(device, target_c + step.tolerance_c):
        message = f"{device.name} is a heater, and may never get down to {target_c:g} °C."
        plan.warn("cannot_cool", message, "Use a circulator, unless it can cool or stands in a cold room.")
    readings = plan.lab.readings(device)
    probe_c = ROOM_C if readings.get("temperature_c") is None else readings["temperature_c"]
    setpoint_c = plan.set(device, "setpoint_c", target_c).args["value"]
    # Half of what rounding leaves of the tolerance is the probe's, and half is the sample's lag.
    slack_k = (step.tolerance_c - abs(setpoint_c - target_c)) / 2
    if slack_k < 1e-3:
        message = (
            f"{device.name} would hold {setpoint_c:g} °C, which is not within tolerance_c of {target_c:g}."
        )
        raise Refused("invalid_argument", message, hint="Widen tolerance_c, or choose what it can be set to.")
    switch = (device.type.thermostat and device.type.thermostat.switch) or ""
    if switch in device.type.actions and not (readings.get(switch) and device.name in plan.bench.switched_on):
        plan.set(device, switch, True)
        plan.bench.switched_on[device.name] = (switch, plan.entry)
    key = KeyParameter(
        name="temperature_c",
        target=target_c,
        tolerance=step.tolerance_c,
        unit="degC",
        measured_by="temperature_c",
        device=plan.name(device),
    )
    with _mixing(plan, device, step.speed_rpm):
        watched = {"key": key, "maintain": maintained(plan, device, ("setpoint_c", switch))}
        change_k = abs(setpoint_c - probe_c)
        plan.pause(
            "wait",
            device,
            f"Wait for the probe to read {target_c:g} °C",
            main=False,
            until=between("temperature_c", setpoint_c, slack_k),
            stable_s=_STEADY_S,
            timeout_s=step.timeout_s or round(_LEAST_DEADLINE_S + _DEADLINE_S_PER_K * change_k),
            duration_s=round(_STEADY_S + _EXPECTED_S_PER_K * change_k),
            state=PROBE_AT_TEMPERATURE,
            **watched,
        )
        follow_s = _allowance_s(plan, step, barcode, setpoint_c, probe_c, slack_k)
        summary = f"Let the sample follow for {follow_s:g} s"
        plan.pause("hold", device, summary, main=False, duration_s=follow_s, state=SAMPLE_READY, **watched)
        summary = f"Hold {target_c:g} °C for {step.duration_s:g} s"
        plan.pause("hold", device, summary, main=True, duration_s=step.duration_s, **watched)
    readings["temperature_c"] = setpoint_c
    plan.bench.unsettled.clear()
    plan.bench.heated[barcode] = Heated(device, key)
    if barcode:
        plan.warmth[barcode] = {setpoint_c}


def shake(plan: Builder, step: Shake) -> None:
    device, _ = _placed(plan, step, {"speed_rpm": step.speed_rpm})
    with _mixing(plan, device, step.speed_rpm):
        maintain = maintained(plan, device, ("speed_rpm", "mixing_on"))
        summary = f"Mix for {step.duration_s:g} s"
        plan.pause("hold", device, summary, main=True, duration_s=step.duration_s, maintain=maintain)


def lag_s(kind: Kind | None, volume_ul: float, step_k: float, within_k: float) -> float:
    """How long a first-order lag takes to bring a step of `step_k` to `within_k`."""
    time_constant_s = (kind and kind.time_constant_s) or USUAL_TIME_CONSTANT_S
    if kind and (vessel := kind.heat_capacity_j_per_k):
        half_full = vessel + kind.capacity_ul / 2 * _WATER_J_PER_K_UL
        time_constant_s *= (vessel + volume_ul * _WATER_J_PER_K_UL) / half_full
    return math.ceil(time_constant_s * math.log(1 + step_k / within_k))


def _allowance_s(
    plan: Builder, step: HeatEquilibrate, barcode: str | None, target_c: float, probe_c: float, slack_k: float
) -> float:
    known_c = {probe_c, *plan.warmth.get(barcode or "", {ROOM_C})}
    step_k = max(abs(target_c - each) for each in known_c)
    fullest_ul = (
        max((float(well.volume_ul) for _, well in plan.lab.filled(barcode)), default=0) if barcode else 0
    )
    needed_s = lag_s(plan.lab.kind(barcode) if barcode else None, fullest_ul, step_k, slack_k)
    if step.allowance_s is None:
        return needed_s
    if step.allowance_s < needed_s:
        message = f"allowance_s is {step.allowance_s:g} s, less than the sample needs to follow the probe."
        plan.warn("no_settling", message, "Leave it out, and it is worked out from the vessel.")
    return step.allowance_s


def _placed(
    plan: Builder, step: HeatEquilibrate | Shake, settings: dict[str, float | None]
) -> tuple[DevicePolicy, str | None]:
    """With no labware in the plan, it works on whatever a person has put there."""
    barcode = labware_if_any(plan, step)
    wanted = {name: value for name, value in settings.items() if value is not None}

    def fits(device: DevicePolicy) -> bool:
        return _gets_down_to(device, wanted.get("setpoint_c", ROOM_C)) and all(
            name in device.type.actions and logistics.within(device, name, value)
            for name, value in wanted.items()
        )

    device = logistics.choose(plan, step, [barcode] if barcode else [], fits)
    if step.args:
        raise Refused("invalid_argument", f"{plan.entry.name} takes no args.", hint="Add a set step.")
    if barcode:
        logistics.bring(plan, barcode, device)
    return device, barcode or next(iter(plan.lab.held_by(device)), None)


def _gets_down_to(device: DevicePolicy, target_c: float) -> bool:
    return device.type.card.class_ == "circulator" or target_c >= _COOL_ROOM_C


@contextmanager
def _mixing(plan: Builder, device: DevicePolicy, speed_rpm: float | None) -> Iterator[None]:
    if speed_rpm is not None:
        plan.set(device, "speed_rpm", speed_rpm)
        plan.set(device, "mixing_on", True)
    yield
    if speed_rpm is not None:
        plan.set(device, "mixing_on", False)
