"""Plain device steps, which are compiled as they are written."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice, product
from typing import Annotated, Self

from pydantic import Field, model_validator

from hardware_mcp.model.capabilities import Property, ValueSpec
from hardware_mcp.model.conditions import Condition, compile_until
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans.builder import PlanBuilder
from hardware_mcp.plans.compiled import KeyParameter
from hardware_mcp.plans.forecast import Forecast
from hardware_mcp.plans.key_types import Args, Deadline, Label, Prose, Seconds
from hardware_mcp.plans.step import PlanStep
from hardware_mcp.safety.permission import require_binding
from hardware_mcp.safety.preconditions import effects
from hardware_mcp.safety.request import find_action

_SLOW_UNITS = re.compile(r"deg[CF]|°[CF]|℃|K|[mhkM]?Pa|m?bar|psi|m?[Tt]orr|atm")
_ATMOSPHERE = re.compile(r"(^|_)(atmosphere|gas|purge|vacuum|humidity|co2|o2|n2)(_|$)")
_LITERAL = re.compile(r"(-?\d+\.?\d*(?:e-?\d+)?)|\"([^\"]*)\"|'([^']*)'")
_TRIES = 500


class Set(PlanStep):
    """Set a device's property."""

    position = 1
    device: Label
    name: Label
    value: Scalar

    def compile(self, plan: PlanBuilder) -> None:
        device = plan.lab.device(self.device)
        before = plan.lab.readings(device).get(self.name)
        if plan.set(device, self.name, self.value, main=True).args["value"] != before:
            _changed(plan, device, [self.name])

    @classmethod
    def sweep_key(cls, parameter: str, keys: Mapping[str, object], named: bool) -> str | None:
        return "value" if parameter in ("value", keys.get("name")) else None

    def sweep_spec(self, parameter: str, lab: Forecast) -> ValueSpec | None:
        return find_action(lab.device(self.device), self.name, is_set=True).parameters["value"]

    def at(self, parameter: str, value: float) -> Self:
        return super().at("value", value)


class Invoke(PlanStep):
    """Invoke a device's action. No move or peel is added."""

    position = 2
    device: Label
    action: Label
    args: Args = {}
    tolerance: Annotated[float, Field(gt=0)] | None = None
    """On the argument whose actual value the device reports, in its unit."""

    def compile(self, plan: PlanBuilder) -> None:
        verdict = plan.lab.judge(plan.lab.device(self.device), self.action, self.args, is_set=False)
        plan.emitter.warn_of_unsettled()
        if plan.emitter.act(verdict, main=True, tolerance=self.tolerance).key is None and self.tolerance:
            message = f"{self.action} reports no actual value that a tolerance could judge."
            raise invalid(message, "Remove tolerance.")
        _changed(plan, verdict.device, effects(verdict.action, verdict.args))

    @classmethod
    def sweep_key(cls, parameter: str, keys: Mapping[str, object], named: bool) -> str | None:
        args = keys.get("args")
        return "args" if named or (isinstance(args, dict) and parameter in args) else None

    def sweep_spec(self, parameter: str, lab: Forecast) -> ValueSpec | None:
        parameters = find_action(lab.device(self.device), self.action, is_set=False).parameters
        if parameter not in parameters:
            message = f"{self.action} has no parameter {quoted(parameter)} to sweep."
            raise Refused("not_found", message, hint=suggest(parameter, parameters))
        return parameters[parameter]

    def at(self, parameter: str, value: float) -> Self:
        return self.model_copy(update={"args": self.args | {parameter: value}})


class Wait(PlanStep):
    """Wait until a CEL condition on a device holds, or for duration_s, or just read the device."""

    position = 3
    device: Label | None = None
    until: Prose | None = None
    stable_s: Seconds = 0
    timeout_s: Deadline = 600
    duration_s: Seconds | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.until is not None and self.duration_s is not None:
            raise ValueError("Give until or duration_s, not both. The deadline of until is timeout_s.")
        if self.device is None and self.duration_s is None:
            raise ValueError("A wait needs device and until, or duration_s.")
        return self

    def compile(self, plan: PlanBuilder) -> None:
        device = plan.lab.device(self.device) if self.device else None
        if device:
            require_binding(plan.lab.caller, device)
            if blocker := plan.lab.blockers.get(device.name):
                plan.emitter.refuse(blocker)
        if self.duration_s is not None:
            if self.duration_s:
                plan.emitter.unsettled.clear()
            plan.hold(f"Wait {self.duration_s:g} s", self.duration_s, device)
        elif device and self.until is not None:
            _until(plan, device, self, self.until)
        else:
            plan.emitter.pause("wait", device, "Read", main=True, timeout_s=self.timeout_s)


def _changed(plan: PlanBuilder, device: DevicePolicy, names: Iterable[str]) -> None:
    for name in names:
        spec = device.type.properties[name]
        slow = _SLOW_UNITS.fullmatch(spec.unit or "") or _ATMOSPHERE.search(name)
        heating = name in ("heater_on", "circulating") and plan.lab.readings(device).get(name)
        if (slow or heating) and not spec.settle_ms:
            plan.emitter.unsettled[device.name, name] = plan.step_number


def _until(plan: PlanBuilder, device: DevicePolicy, step: Wait, text: str) -> None:
    properties, readings = device.type.properties, plan.lab.readings(device)
    condition = compile_until(text, device.type.properties)
    if step.stable_s >= step.timeout_s:
        raise invalid("stable_s must be shorter than timeout_s.", "Allow longer.")
    set_before = sorted(plan.emitter.properties_set.get(device.name, ()))
    targets = [name for name in set_before if properties[name].measured_by in condition.names]
    key = None
    for name in targets[:1]:
        if (spec := properties[name]).numeric and spec.measured_by and name in readings:
            key = KeyParameter(name=name, target=readings[name], unit=spec.unit, measured_by=spec.measured_by)
    plan.wait_until(
        f"Wait until {text}",
        device,
        text,
        timeout_s=step.timeout_s,
        stable_s=step.stable_s,
        expected_s=step.stable_s,
        maintain=targets,
        key=key,
    )
    if not condition.holds(readings):
        readings.update(_just_met(condition, device, readings))


def _just_met(
    condition: Condition, device: DevicePolicy, readings: Mapping[str, object]
) -> dict[str, object]:
    """Readings at the condition's edge: all that later steps may count on."""
    literals = _LITERAL.findall(condition.text)[:20]

    def choices(spec: Property, now: object) -> list[object]:
        if spec.type == "boolean":
            return [now, True, False]
        if not spec.numeric:
            return [now, *(one or other for _, one, other in literals), *(spec.enum or ())]
        nudge = 1 if spec.type == "integer" else 1e-6
        edges = [float(number) for number, _, _ in literals if number]
        return [now, *(edge + sign * nudge for edge in edges for sign in (0, 1, -1))]

    names = sorted(condition.names)
    options = (choices(device.type.properties[name], readings.get(name)) for name in names)
    tries = (dict(zip(names, each, strict=True)) for each in islice(product(*options), _TRIES))
    return next(filter(condition.holds, tries), {})
