"""Interlocks in time: the guards of an action while it runs, and the standing ones always."""

import asyncio
import time

from hardware_mcp.driver.interface import Args
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.halt import halt, make_safe
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.job import Outcome
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind, SafetyResponse
from hardware_mcp.model.policy import DevicePolicy, Interlock, LabPolicy
from hardware_mcp.model.schema import Scalar
from hardware_mcp.safety.preconditions import Values, guard_breach, hazard_stands, inputs_of, standing_breach

_SHORTEST_PERIOD_S = 0.02
_CLOSING_PERIOD_S = 0.5
_RETRY_S = 2.0


def stale_after_s(lab: LabPolicy, device: DevicePolicy, interlock: Interlock) -> float:
    """A reading older than this counts as open. It is also the longest that a trip can go unnoticed."""
    types = [device.type, *(lab.devices[name].type for name in interlock.other_devices)]
    return 3 * interlock.spec.period_ms / 1000 + max(each.link_timeout_s for each in types)


class _Sampler:
    """Reads an interlock's inputs once a period, and never waits longer than they stay fresh."""

    def __init__(self, devices: Devices, device: Device, interlock: Interlock, period_s: float) -> None:
        self._devices, self._device, self._period_s = devices, device, period_s
        self._inputs = inputs_of([(device.policy.name, interlock.names)])
        self._timeout_s = (
            stale_after_s(devices.policy, device.policy, interlock) - interlock.spec.period_ms / 1000
        )
        self._last_read = time.monotonic()

    async def next(self) -> Values:
        await asyncio.sleep(self._last_read + self._period_s - time.monotonic())
        return await self.now()

    async def now(self) -> Values:
        self._last_read = time.monotonic()
        return await self._devices.read(self._device, self._inputs, self._timeout_s)


async def guard(devices: Devices, device: Device, interlock: Interlock, args: Args) -> None:
    """Watch until cancelled, and halt the device if the interlock opens."""
    period_s = interlock.spec.period_ms / 1000
    period_s = min(period_s, max(period_s / device.clock.speed, _SHORTEST_PERIOD_S))
    sampler = _Sampler(devices, device, interlock, period_s)
    while not (breach := guard_breach(device.policy.name, interlock, await sampler.next(), args)):
        pass
    halt(device, Outcome(ActionStatus.FAILED, breach))
    if interlock.spec.name not in device.trips:
        device.monitors.start(_await_closing(devices, device, interlock, args))
    _tripped(device, interlock, breach)


async def _await_closing(devices: Devices, device: Device, interlock: Interlock, args: Args) -> None:
    """A tripped guard needs a person only for as long as it is open."""
    sampler, name = _Sampler(devices, device, interlock, _CLOSING_PERIOD_S), interlock.spec.name
    while name in device.trips:
        if not guard_breach(device.policy.name, interlock, await sampler.next(), args):
            device.trips.pop(name, None)


async def watch_standing(devices: Devices, device: Device, interlock: Interlock) -> None:
    """Watch a standing interlock for as long as the device exists."""
    owner, name = device.policy.name, interlock.spec.name
    sampler = _Sampler(devices, device, interlock, interlock.spec.period_ms / 1000)
    hazard = False
    while True:
        values = await sampler.next()
        if device.connection.driver is not None:
            hazard = hazard_stands(owner, interlock, values)
        elif hazard:
            device.lost_in_use = True
        if not guard_breach(owner, interlock, values, {}):
            device.trips.pop(name, None)
        elif hazard and (breach := standing_breach(owner, interlock, values)):
            secured = make_safe(device, Outcome(ActionStatus.FAILED, breach))
            # While the device is away there is no write to record, only the first trip.
            if name not in device.trips or device.connection.driver is not None:
                _tripped(device, interlock, breach, dict(device.policy.type.off_state))
            problem = await asyncio.shield(secured)
            values = values if problem else await sampler.now()
            if problem or standing_breach(owner, interlock, values):
                device.trips[name] = f"{breach.message} It is not confirmed safe. {problem or ''}".strip()
                await asyncio.sleep(_RETRY_S)
            else:
                # A device that is lost before the next sample was not lost in use.
                hazard = hazard_stands(owner, interlock, values)


async def under_hazard(devices: Devices, device: Device) -> bool:
    """Whether anything stands under one of its standing interlocks."""
    for interlock in (each for each in device.policy.interlocks if each.hazard):
        values = await _Sampler(devices, device, interlock, 0).now()
        if hazard_stands(device.policy.name, interlock, values):
            return True
    return False


def _tripped(
    device: Device, interlock: Interlock, breach: Refused, safe_state: dict[str, Scalar] | None = None
) -> None:
    device.trips[interlock.spec.name] = breach.message
    response = SafetyResponse(
        interlock=interlock.spec.name, message=breach.message, halt=True, safe_state=safe_state
    )
    device.note(EventKind.INTERLOCK_TRIPPED, response)
