"""Heating and shaking. The probe reaches a temperature before the sample does; the hold waits for both."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from hardware_mcp.plugin import (
    ROOM_C,
    USUAL_TIME_CONSTANT_S,
    Celsius,
    CompiledStep,
    Deadline,
    DevicePolicy,
    Kelvins,
    KeyParameter,
    LabwareKind,
    LabwareOperation,
    PlanBuilder,
    Rpm,
    Seconds,
    between,
    invalid,
    within_limit,
)

PROBE_AT_TEMPERATURE, SAMPLE_READY = "probe at temperature", "sample ready"
_WATER_J_PER_K_UL = 4.18e-3
"""Common solvents hold less heat for their volume, so they are ready sooner."""
_STEADY_S = 30.0
_COOL_ROOM_C = 20.0
_EXPECTED_S_PER_K, _DEADLINE_S_PER_K, _LEAST_DEADLINE_S = 12.0, 120.0, 900.0


class HeatEquilibrate(LabwareOperation):
    """Wait for the probe to reach the temperature, then for the sample, then hold for duration_s."""

    position, classes, settles = 30, ("heater", "circulator"), True
    temperature_c: Celsius | None = None
    duration_s: Seconds = 0
    tolerance_c: Kelvins = 1
    speed_rpm: Rpm | None = None
    """Stir or shake meanwhile."""
    allowance_s: Seconds | None = None
    """For the sample to follow the probe. Default: from the vessel, its contents and the step."""
    timeout_s: Deadline | None = None
    """For the probe."""

    def compile(self, plan: PlanBuilder) -> None:
        target_c = self.temperature_c
        if target_c is None:
            hint = "Give it here, or give the plan temperatures."
            raise invalid("heat_equilibrate needs temperature_c.", hint)
        plan.set_condition("temperature_c", target_c)
        device, barcode = _placed(plan, self, {"setpoint_c": target_c, "speed_rpm": self.speed_rpm})
        if barcode is None:
            message = f"Nothing is booked on {device.name}, so no boiling point was judged."
            plan.warn("unknown_chemical", message, "Name labware, or check what stands there yourself.")
        if not _gets_down_to(device, target_c + self.tolerance_c):
            message = f"{device.name} is a heater, and may never get down to {target_c:g} °C."
            plan.warn(
                "cannot_cool", message, "Use a circulator, unless it can cool or stands in a cold room."
            )
        self._heat(plan, device, barcode, target_c)

    def _heat(self, plan: PlanBuilder, device: DevicePolicy, barcode: str | None, target_c: float) -> None:
        readings = plan.lab.readings(device)
        probe_c = ROOM_C if readings.get("temperature_c") is None else readings["temperature_c"]
        setpoint_c = plan.set(device, "setpoint_c", target_c).args["value"]
        # Half of what rounding leaves of the tolerance is the probe's, and half is the sample's lag.
        slack_k = (self.tolerance_c - abs(setpoint_c - target_c)) / 2
        if slack_k < 1e-3:
            held = f"{device.name} would hold {setpoint_c:g} °C"
            message = f"{held}, which is not within tolerance_c of {target_c:g}."
            raise invalid(message, "Widen tolerance_c, or choose what it can be set to.")
        switch = (device.type.thermostat and device.type.thermostat.switch) or ""
        if switch in device.type.actions:
            plan.switch_on(device, switch)
        key = KeyParameter(
            name="temperature_c",
            target=target_c,
            tolerance=self.tolerance_c,
            unit="degC",
            measured_by="temperature_c",
            device=plan.name_of(device),
        )
        with _mixing(plan, device, self.speed_rpm):
            kept, change_k = ("setpoint_c", switch), abs(setpoint_c - probe_c)
            plan.wait_until(
                f"Wait for the probe to read {target_c:g} °C",
                device,
                between("temperature_c", setpoint_c, slack_k),
                timeout_s=self.timeout_s or round(_LEAST_DEADLINE_S + _DEADLINE_S_PER_K * change_k),
                stable_s=_STEADY_S,
                expected_s=round(_STEADY_S + _EXPECTED_S_PER_K * change_k),
                main=False,
                maintain=kept,
                key=key,
                state=PROBE_AT_TEMPERATURE,
            )
            follow_s = _allowance_s(plan, self, barcode, setpoint_c, probe_c, slack_k)
            summary = f"Let the sample follow for {follow_s:g} s"
            plan.hold(summary, follow_s, device, main=False, maintain=kept, key=key, state=SAMPLE_READY)
            summary = f"Hold {target_c:g} °C for {self.duration_s:g} s"
            plan.hold(summary, self.duration_s, device, maintain=kept, key=key)
        readings["temperature_c"] = setpoint_c
        plan.setpoints[barcode] = key
        if barcode:
            plan.lab.temperatures[barcode] = {setpoint_c}

    @classmethod
    def take_over(cls, plan: PlanBuilder, done: CompiledStep) -> None:
        if done.state == SAMPLE_READY and done.key:
            plan.setpoints[plan.labware(None)] = done.key
            plan.set_condition("temperature_c", done.key.target)


class Shake(LabwareOperation):
    """Shake or stir for a time."""

    position, classes = 31, ("heater",)
    speed_rpm: Rpm
    duration_s: Seconds

    def compile(self, plan: PlanBuilder) -> None:
        device, _ = _placed(plan, self, {"speed_rpm": self.speed_rpm})
        with _mixing(plan, device, self.speed_rpm):
            summary = f"Mix for {self.duration_s:g} s"
            plan.hold(summary, self.duration_s, device, maintain=("speed_rpm", "mixing_on"))


def lag_s(kind: LabwareKind | None, volume_ul: float, step_k: float, within_k: float) -> float:
    """How long a first-order lag takes to bring a step of `step_k` to `within_k`."""
    time_constant_s = (kind and kind.time_constant_s) or USUAL_TIME_CONSTANT_S
    if kind and (vessel := kind.heat_capacity_j_per_k):
        half_full = vessel + kind.capacity_ul / 2 * _WATER_J_PER_K_UL
        time_constant_s *= (vessel + volume_ul * _WATER_J_PER_K_UL) / half_full
    return math.ceil(time_constant_s * math.log(1 + step_k / within_k))


def _allowance_s(
    plan: PlanBuilder,
    step: HeatEquilibrate,
    barcode: str | None,
    target_c: float,
    probe_c: float,
    slack_k: float,
) -> float:
    known_c = {probe_c, *plan.lab.temperatures.get(barcode or "", {ROOM_C})}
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
    plan: PlanBuilder, step: HeatEquilibrate | Shake, settings: dict[str, float | None]
) -> tuple[DevicePolicy, str | None]:
    """With no labware in the plan, it works on whatever a person has put there."""
    barcode = plan.labware(step.labware)
    wanted = {name: value for name, value in settings.items() if value is not None}

    def fits(device: DevicePolicy) -> bool:
        return _gets_down_to(device, wanted.get("setpoint_c", ROOM_C)) and all(
            name in device.type.actions and within_limit(device, name, value)
            for name, value in wanted.items()
        )

    device = plan.choose_device([barcode] if barcode else [], fits)
    if step.args:
        raise invalid(f"{plan.step_name} takes no args.", "Add a set step.")
    if barcode:
        plan.load(device, [barcode])
    return device, barcode or next(iter(plan.lab.held_by(device)), None)


def _gets_down_to(device: DevicePolicy, target_c: float) -> bool:
    return device.type.card.class_ == "circulator" or target_c >= _COOL_ROOM_C


@contextmanager
def _mixing(plan: PlanBuilder, device: DevicePolicy, speed_rpm: float | None) -> Iterator[None]:
    if speed_rpm is not None:
        plan.set(device, "speed_rpm", speed_rpm)
        plan.set(device, "mixing_on", True)
    yield
    if speed_rpm is not None:
        plan.set(device, "mixing_on", False)
