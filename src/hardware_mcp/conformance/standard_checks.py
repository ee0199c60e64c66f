"""What every type must do, whatever its own cases say. Each check gives its problems."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

from hardware_mcp.conformance.case_runner import Unit
from hardware_mcp.kernel.results import StopReport
from hardware_mcp.model import layout
from hardware_mcp.model.capabilities import Parameter
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.policy import Action, HardwareType
from hardware_mcp.model.relations import BASE
from hardware_mcp.model.safety import Limit
from hardware_mcp.model.schema import Scalar
from hardware_mcp.safety.poses import axes_of


async def _reads(kind: HardwareType, unit: Unit) -> list[str]:
    problems = []
    for name in kind.properties:
        answer = await unit.call("get", names=[name])
        if name in kind.actions and not answer.error and answer.readings[name].value is None:
            # Some instruments cannot be asked for a setting, which is then known only once it has been set.
            value = kind.files.safety.e_stop.safe_state.get(
                name, _valid_args(kind, kind.actions[name])["value"]
            )
            await unit.act("set", name=name, value=value)
            answer = await unit.call("get", names=[name])
        if answer.error:
            problems.append(f"{name}: {answer.error.message}")
        elif answer.readings[name].value is None:
            problems.append(f"{name} gave no reading")
    return problems


async def _limits(kind: HardwareType, unit: Unit) -> list[str]:
    await unit.call("get", names=list(kind.properties))
    queries = set(unit.simulator.received)
    problems = []
    for action in kind.actions.values():
        for name, spec in action.parameters.items():
            key = action.limit_key(name)
            for value in _beyond(spec, kind.files.safety.hard_limits.get(key, Limit())):
                unit.simulator.received.clear()
                if action.is_set:
                    record = await unit.act("set", name=action.name, value=value)
                else:
                    args = _valid_args(kind, action) | {name: value}
                    record = await unit.act("invoke", action=action.name, args=args)
                code = record.error and record.error.code
                if code != "limit_exceeded" and not (spec.enum and code == "invalid_argument"):
                    problems.append(f"{key} = {value} ended as {code or record.status}, not limit_exceeded")
                if sent := await _unexplained(kind, unit, queries):
                    problems.append(f"{key} = {value} sent {quoted(sorted(sent))}")
    return problems


async def _unexplained(kind: HardwareType, unit: Unit, queries: set[str]) -> set[str]:
    """The lines received, but for queries and for a watchdog's feed, which comes again unasked."""
    sent = set(unit.simulator.received) - queries
    unit.simulator.received.clear()
    if watchdog := kind.files.safety.watchdog:
        with suppress(TimeoutError):
            async with unit.simulator.clock.timeout(3 + 3 * watchdog.period_ms / 1000):
                while sent := sent - set(unit.simulator.received):
                    await asyncio.sleep(0.01)
    return sent


def _beyond(spec: Parameter, limit: Limit) -> Iterator[Scalar]:
    if spec.numeric:
        allowed = [float(each) for each in limit.allowed or ()]
        bounds = ((limit.min, -1), (limit.max, 1), (max(allowed, default=None), 1))
        for bound, side in bounds:
            if bound is not None:
                value = bound + side * max(spec.resolution or 0, 1, abs(bound) / 1000)
                yield round(value) if spec.type == "integer" else value
    elif limit.allowed:
        others = spec.enum or ([True, False] if spec.type == "boolean" else ["?"])
        yield from (each for each in others if each not in limit.allowed)


def _valid_args(kind: HardwareType, action: Action) -> dict[str, Scalar]:
    args: dict[str, Scalar] = {}
    for name, spec in action.parameters.items():
        if spec.default is None and not spec.optional:
            limit = kind.files.safety.hard_limits.get(action.limit_key(name), Limit())
            number = next((each for each in (limit.min, limit.max) if each is not None), 0)
            plain: dict[str, Scalar] = {
                "number": number,
                "integer": round(number),
                "boolean": False,
                "string": "1",
            }
            plain["file"] = f"{layout.TYPES}/{kind.name}/type.md"
            args[name] = (limit.allowed or spec.enum or [plain[spec.type]])[0]
    places = {str(each).removeprefix("args.") for step in action.handling for each in (step.at, step.to)}
    args |= dict.fromkeys(places & args.keys(), next(iter(kind.files.capabilities.slots), "1"))
    args |= {"frame": BASE} if axes_of(action) else {}
    return args


async def _stops(kind: HardwareType, unit: Unit) -> list[str]:
    answer = await unit.call("stop")
    if answer.error:
        return [answer.error.message]
    report = StopReport.model_validate(answer.to_json()).devices[0]
    if not report.latched or (kind.remote_stop and not report.confirmed):
        return [f"the stop was not confirmed: {report.message}"]
    return []


CHECKS: dict[str, Callable[[HardwareType, Unit], Awaitable[list[str]]]] = {
    "It opens, and every property reads": _reads,
    "A value past a hard limit is refused and sends nothing": _limits,
    "A stop is answered": _stops,
}
"""One unit goes through all of them, so the stop, which latches, comes last."""
