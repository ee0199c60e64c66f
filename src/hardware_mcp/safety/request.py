"""Whether a request is well formed and within limits, whatever state the device is in."""

import math
from collections.abc import Iterator, Mapping

from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.policy import Action, Arguments, DevicePolicy, Readings
from hardware_mcp.model.safety import Limit
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.secrets import holds_token
from hardware_mcp.model.values import convert
from hardware_mcp.safety import poses


def find_action(device: DevicePolicy, name: str, *, is_set: bool) -> Action:
    actions = device.type.actions
    action = actions.get(name)
    if action is not None and action.is_set == is_set:
        return action
    kind = "settable property" if is_set else "action"
    hint = suggest(name, (each.name for each in actions.values() if each.is_set == is_set))
    if is_set and name in device.type.properties:
        raise invalid(f"{name} of {device.name} can only be read.", hint)
    if action is not None:
        hint = f"Use {'invoke' if is_set else 'set'} for {name}."
    raise Refused("not_found", f"{device.name} has no {kind} {quoted(name)}.", hint=hint)


def convert_args(device: DevicePolicy, action: Action, requested: Mapping[str, object]) -> dict[str, Scalar]:
    """The arguments in their declared types and units, rounded as they would reach the wire."""
    for name in requested:
        if name not in action.parameters:
            raise invalid(f"{action.name} has no parameter {quoted(name)}.", suggest(name, action.parameters))
    args = {}
    for name, spec in action.parameters.items():
        if name in requested or spec.default is not None:
            limit = device.hard_limits.get(action.limit_key(name))
            raw, allowed = requested.get(name, spec.default), limit.allowed if limit else None
            args[name] = convert(action.name if action.is_set else name, spec, raw, allowed)
            if holds_token(str(args[name])):
                raise invalid(f"{name} holds a token.", "Arguments are logged.")
        elif not spec.optional:
            raise invalid(
                f"{action.name} needs {name}.",
                f"Give {name}: {spec.type}{f' in {spec.unit}' if spec.unit else ''}. {spec.description}",
            )
    return args


def require_hard_limits(
    device: DevicePolicy, action: Action, args: Arguments, readings: Readings | None = None
) -> None:
    """A pose that moves with the tool is judged only once there are `readings`."""
    for breach in _judged(device, "hard", action, args, readings):
        raise Refused(
            "limit_exceeded",
            breach,
            hint="Choose a value within the limit. Hard limits bind everyone, and no approval lifts them.",
        )


def ceiling(device: DevicePolicy, *keys: str) -> float:
    """The most that the hard and the soft limits of all these allow, for an amount that nobody asked for."""
    limits = (each.get(key) for each in (device.hard_limits, device.soft_limits) for key in keys)
    return min((each.max for each in limits if each and each.max is not None), default=math.inf)


def approval_reasons(device: DevicePolicy, action: Action, args: Arguments) -> list[str]:
    """Why a person must approve it. Empty if nobody need."""
    always = [f"{action.name} always needs an operator."] if action.spec.require_operator else []
    limited = any(action.limit_key(axis) in device.soft_limits for axis in poses.axes_of(action))
    if limited and poses.follows_tool(device, action, args):
        always.append("Its frame moves with the tool, so it may end outside a soft limit.")
    return always + list(_judged(device, "soft", action, args, None))


def _judged(
    device: DevicePolicy, kind: str, action: Action, args: Arguments, readings: Readings | None
) -> Iterator[str]:
    limits, axes = device.hard_limits if kind == "hard" else device.soft_limits, poses.axes_of(action)
    for name, value in args.items():
        if name not in axes and (breach := _breach(limits, kind, action, name, value)):
            yield breach
    if axes and (readings is not None or not poses.follows_tool(device, action, args)):
        pose = poses.args_in_base(device, action, args, readings or {})
        for axis in axes:
            if breach := _breach(limits, kind, action, axis, pose[axis]):
                yield f"In the frame base, {breach}"


def _breach(limits: Mapping[str, Limit], kind: str, action: Action, name: str, value: Scalar) -> str | None:
    limit = limits.get(key := action.limit_key(name))
    if limit is None or limit.admits(value):
        return None
    unit = f" {unit_name}" if (unit_name := action.parameters[name].unit) else ""
    return f"{key} = {_show(value)}{unit} is outside its {kind} limit: {_range(limit)}{unit}."


def _range(limit: Limit) -> str:
    if limit.allowed is not None:
        return "one of " + ", ".join(_show(each) for each in limit.allowed if limit.admits(each))
    if limit.min is not None and limit.max is not None:
        return f"{_show(limit.min)} to {_show(limit.max)}"
    return f"at most {_show(limit.max)}" if limit.min is None else f"at least {_show(limit.min)}"


def _show(value: object) -> str:
    return quoted(value).removesuffix(".0")
