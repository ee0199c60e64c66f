"""Whether readings allow an action: preconditions, interlocks and standing interlocks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hardware_mcp.model.capabilities import ActionSpec, Property
from hardware_mcp.model.conditions import Condition
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.policy import Action, Arguments, DevicePolicy, Interlock, Readings
from hardware_mcp.model.schema import Scalar
from hardware_mcp.safety import poses
from hardware_mcp.safety.request import require_hard_limits

Values = Mapping[str, Readings]
"""Readings by device."""


@dataclass(frozen=True)
class Checks:
    """Everything that readings must satisfy before one request may start."""

    device: DevicePolicy
    action: Action
    args: Arguments
    guards: tuple[Interlock, ...]
    """Also watched while it runs."""
    standing: tuple[tuple[str, Interlock], ...]
    """Each with the device that it belongs to."""

    @property
    def _follows_tool(self) -> bool:
        return "frame" in self.args and poses.follows_tool(self.device, self.action, self.args)

    @property
    def _limits_to_confirm(self) -> dict[str, float]:
        """The most that each setting may be if this switches the device on. A hand may have turned one up."""
        kind = self.device.type
        after = effects(self.action, self.args)
        switches_on = any(after.get(name, off) != off for name, off in kind.off_state.items())
        hazardous = not self.action.is_set and any(each.hazard for each in self.guards)
        limits = self.device.hard_limits.items() if switches_on or hazardous else ()
        return {
            name: limit.max
            for name, limit in limits
            if name in kind.properties and name not in after and limit.max is not None
        }

    def inputs(self) -> dict[str, set[str]]:
        own = self.device.name
        return inputs_of(
            [(own, check.require.names) for check in self.action.preconditions]
            + [(own, guard.require.names) for guard in self.guards]
            + [(own, list(self._limits_to_confirm))]
            + [(own, poses.axes_of(self.action) if self._follows_tool else [])]
            + [(owner, interlock.names) for owner, interlock in self.standing]
        )

    def shared_locks(self) -> set[str]:
        """The other devices that must hold still while it runs."""
        own = self.device.name
        interlocks = [*self.guards, *(interlock for owner, interlock in self.standing if owner == own)]
        return {name for interlock in interlocks for name in interlock.other_devices} - {own}

    def without_args(self) -> "Checks":
        """Only those conditions that can be judged before the arguments are known."""

        def needs_no_args(condition: Condition) -> bool:
            return not any(name.startswith("args.") for name in condition.names)

        checks = tuple(check for check in self.action.preconditions if needs_no_args(check.require))
        guards = tuple(guard for guard in self.guards if needs_no_args(guard.require))
        return replace(self, action=replace(self.action, preconditions=checks), guards=guards)

    def in_base(self, readings: Readings) -> "Checks":
        """Conditions judge a pose in `base`, or another frame would be a way round them."""
        if "frame" not in self.args:
            return self
        return replace(self, args=poses.args_in_base(self.device, self.action, self.args, readings))

    def require_open(self, values: Values) -> None:
        readings = values.get(self.device.name, {})
        if self._follows_tool:
            require_hard_limits(self.device, self.action, self.args, readings)
        self.in_base(readings)._require_open(values)

    def _require_open(self, values: Values) -> None:
        own = self.device.name
        for check in self.action.preconditions:
            if not check.require.holds(seen := seen_by(own, check.require, values, self.args)):
                raise Refused(
                    "precondition_failed",
                    f"{self.action.name} requires {_unmet_text(check.require, seen)}.",
                    hint=check.hint or "Make that true, then try again.",
                )
        for guard in self.guards:
            if breach := guard_breach(own, guard, values, self.args):
                raise breach
        for name, most in self._limits_to_confirm.items():
            value = values.get(own, {}).get(name)
            if value is not None and float(value) > most:
                message = f"{name} stands at {quoted(value)}, above its hard limit of {most:g}."
                raise Refused("limit_exceeded", message, hint=f"Set {name} within the limit first.")
        after = {**values, own: {**values.get(own, {}), **effects(self.action, self.args)}}
        for owner, interlock in self.standing:
            if breach := standing_breach(owner, interlock, after):
                breach.message = f"With {self.action.name} done: {breach.message}"
                raise breach


def checks_for(
    device: DevicePolicy, action: Action, args: Arguments, standing: Iterable[tuple[str, Interlock]]
) -> Checks:
    """`standing` are the standing interlocks that belong to the device or name it."""
    guards = tuple(each for each in device.interlocks if action.name in each.spec.guards)
    if makes_safe(device, action, args):
        # An open interlock of its own must never keep the laser from being switched off.
        return Checks(device, action, args, (), tuple(each for each in standing if each[0] != device.name))
    return Checks(device, action, args, guards, tuple(standing))


def makes_safe(device: DevicePolicy, action: Action, args: Arguments) -> bool:
    off_state = device.type.off_state
    return action.is_set and action.name in off_state and off_state[action.name] == args.get("value")


def guard_breach(owner: str, interlock: Interlock, values: Values, args: Arguments) -> Refused | None:
    seen = seen_by(owner, interlock.require, values, args)
    if interlock.require.holds(seen):
        return None
    return Refused(
        "interlock_open",
        f"The interlock {interlock.spec.name} of {owner} requires {_unmet_text(interlock.require, seen)}.",
        hint=interlock.spec.hint or "Restore that condition, then try again.",
    )


def hazard_stands(owner: str, interlock: Interlock, values: Values) -> bool:
    """A hazard that cannot be read is taken to be there."""
    hazard = interlock.hazard
    return hazard is not None and hazard.evaluate(seen_by(owner, hazard, values, {})) is not False


def standing_breach(owner: str, interlock: Interlock, values: Values) -> Refused | None:
    return guard_breach(owner, interlock, values, {}) if hazard_stands(owner, interlock, values) else None


def effects(action: Action, args: Arguments) -> Readings:
    """The property values that hold once the action is done."""
    if not isinstance(action.spec, ActionSpec):
        return {action.name: args.get("value")}
    return {
        name: args.get(str(value).removeprefix("args.")) if str(value).startswith("args.") else value
        for name, value in action.spec.effects.items()
    }


def agrees(spec: Property, wanted: Any, read: Any) -> bool:
    """Whether a read-back confirms a `set`."""
    if read is None or not spec.numeric:
        return bool(read == wanted)
    tolerance = (spec.resolution or 0) / 2 if spec.tolerance is None else spec.tolerance
    return bool(abs(read - wanted) <= tolerance + 1e-9 * abs(wanted))


def inputs_of(needs: Iterable[tuple[str, Iterable[str]]]) -> dict[str, set[str]]:
    """Sort the names in conditions, each given with its owner, into the properties to read per device."""
    inputs: dict[str, set[str]] = {}
    for owner, names in needs:
        for device, _, name in (each.rpartition(".") for each in names):
            if device != "args":
                inputs.setdefault(device or owner, set()).add(name)
    return inputs


def seen_by(owner: str, condition: Condition, values: Values, args: Arguments) -> Readings:
    """The values under the names by which a condition of `owner` knows them."""
    seen = {}
    for full_name in condition.names:
        device, _, name = full_name.rpartition(".")
        seen[full_name] = (args if device == "args" else values.get(device or owner, {})).get(name)
    return seen


def _unmet_text(condition: Condition, seen: Readings) -> str:
    values = ", ".join(f"{name} = {_shown(seen[name])}" for name in sorted(seen))
    return f"`{condition.text}`, but {values}"


def _shown(value: Scalar | None) -> str:
    if value is None:
        return "no reading"
    return str(value).lower() if isinstance(value, bool) else quoted(value)
