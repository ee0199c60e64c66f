"""Plain device steps, which are compiled as they are written."""

import re
from collections.abc import Iterable
from itertools import islice, product

from hardware_mcp.model.capabilities import Property
from hardware_mcp.model.conditions import Condition, compile_condition
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.plans.builder import Builder
from hardware_mcp.plans.compiled import KeyParameter
from hardware_mcp.plans.language import Invoke, Set, Wait
from hardware_mcp.safety.gates import effects
from hardware_mcp.safety.permission import require_binding

_SLOW_UNITS = re.compile(r"deg[CF]|°[CF]|℃|K|[mhkM]?Pa|m?bar|psi|m?[Tt]orr|atm")
_ATMOSPHERE = re.compile(r"(^|_)(atmosphere|gas|purge|vacuum|humidity|co2|o2|n2)(_|$)")
_LITERAL = re.compile(r"(-?\d+\.?\d*(?:e-?\d+)?)|\"([^\"]*)\"|'([^']*)'")
_TRIES = 500


def set_(plan: Builder, step: Set) -> None:
    device = plan.lab.device(step.device)
    before = plan.lab.readings(device).get(step.name)
    if plan.set(device, step.name, step.value, main=True).args["value"] != before:
        _changed(plan, device, [step.name])


def invoke(plan: Builder, step: Invoke) -> None:
    verdict = plan.lab.judge(plan.lab.device(step.device), step.action, step.args, is_set=False)
    require_settled(plan)
    if plan.act(verdict, main=True, tolerance=step.tolerance).key is None and step.tolerance:
        message = f"{step.action} reports no actual value that a tolerance could judge."
        raise Refused("invalid_argument", message, hint="Remove tolerance.")
    _changed(plan, verdict.device, effects(verdict.action, verdict.args))


def wait(plan: Builder, step: Wait) -> None:
    device = plan.lab.device(step.device) if step.device else None
    if device:
        require_binding(plan.lab.caller, device)
        if trouble := plan.lab.troubles.get(device.name):
            plan.refuse(trouble)
    if step.duration_s is not None:
        if step.duration_s:
            plan.bench.unsettled.clear()
        plan.pause("hold", device, f"Wait {step.duration_s:g} s", main=True, duration_s=step.duration_s)
    elif device and step.until is not None:
        _until(plan, device, step, step.until)
    else:
        plan.pause("wait", device, "Read", main=True, timeout_s=step.timeout_s)


def require_settled(plan: Builder) -> None:
    """Before a step that works on samples."""
    for (device, name), number in plan.bench.unsettled.items():
        plan.report.warn(
            number,
            "no_settling",
            f"{name} of {device} changes, and step {plan.entry.number} goes on before it has settled.",
            "Add a wait in between, or use heat_equilibrate.",
        )
    plan.bench.unsettled.clear()


def maintained(plan: Builder, device: DevicePolicy, names: Iterable[str]) -> str | None:
    """A condition that those settings are still as the plan left them, as far as the instrument can tell."""
    terms = []
    for name in names:
        spec, value = device.type.properties.get(name), plan.lab.readings(device).get(name)
        if spec is None or spec.remembered or value is None:
            continue
        if spec.numeric:
            slack = max(spec.tolerance or 0, (spec.resolution or 0) / 2, 1e-6)
            terms.append(between(name, value, slack))
        elif spec.type == "boolean":
            terms.append(name if value else f"!{name}")
    return " && ".join(terms) or None


def between(name: str, value: float, slack: float) -> str:
    return f"{name} >= {round(float(value - slack), 6)} && {name} <= {round(float(value + slack), 6)}"


def _changed(plan: Builder, device: DevicePolicy, names: Iterable[str]) -> None:
    for name in names:
        spec = device.type.properties[name]
        slow = _SLOW_UNITS.fullmatch(spec.unit or "") or _ATMOSPHERE.search(name)
        heating = name in ("heater_on", "circulating") and plan.lab.readings(device).get(name)
        if (slow or heating) and not spec.settle_ms:
            plan.bench.unsettled[device.name, name] = plan.entry.number


def _until(plan: Builder, device: DevicePolicy, step: Wait, text: str) -> None:
    properties, readings = device.type.properties, plan.lab.readings(device)
    try:
        condition = compile_condition(text, properties)
    except ValueError as error:
        hint = "Write it over the device's properties, such as `temperature_c > 36.5`."
        raise Refused("invalid_argument", f"until cannot be used. {error}", hint=hint) from None
    if step.stable_s >= step.timeout_s:
        raise Refused("invalid_argument", "stable_s must be shorter than timeout_s.", hint="Allow longer.")
    set_before = sorted(plan.bench.targets.get(device.name, ()))
    targets = [name for name in set_before if properties[name].measured_by in condition.names]
    key = None
    for name in targets[:1]:
        if (spec := properties[name]).numeric and spec.measured_by and name in readings:
            key = KeyParameter(name=name, target=readings[name], unit=spec.unit, measured_by=spec.measured_by)
    plan.pause(
        "wait",
        device,
        f"Wait until {text}",
        main=True,
        until=text,
        stable_s=step.stable_s,
        timeout_s=step.timeout_s,
        duration_s=step.stable_s,
        maintain=maintained(plan, device, targets),
        key=key,
    )
    plan.bench.unsettled.clear()
    if not condition.holds(readings):
        readings.update(_just_met(condition, device, readings))


def _just_met(condition: Condition, device: DevicePolicy, readings: Json) -> Json:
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
