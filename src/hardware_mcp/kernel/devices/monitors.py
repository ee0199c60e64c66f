"""What goes on for a device without anybody asking: standing interlocks, series and its own watchdog."""

import asyncio
import contextlib
import time

from hardware_mcp.driver.interface import FeedsWatchdog
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices import interlocks
from hardware_mcp.kernel.devices.connection import explain
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.tasks import catch_exit
from hardware_mcp.model.errors import Refused

# A fast simulation samples faster in real time, but no faster than this.
_SHORTEST_SIMULATED_PERIOD_S = 0.5


def start(devices: Devices, journal: Journal, device: Device) -> None:
    policy = device.policy
    if policy.card.status == "maintenance":
        return
    standing = [each for each in policy.interlocks if each.hazard]
    for interlock in standing:
        device.monitors.start(interlocks.watch_standing(devices, device, interlock))
    if watchdog := policy.type.files.safety.watchdog:
        device.monitors.start(_feed(device, watchdog.period_ms / 1000))
    if device.twin_of:
        return
    for name, spec in policy.type.properties.items():
        if spec.poll_ms:
            device.monitors.start(_sample(journal, device, name, spec.poll_ms / 1000))
    if not policy.connection.startup_ms:
        device.connection.start()


async def _sample(journal: Journal, device: Device, name: str, period_s: float) -> None:
    period_s = min(period_s, max(period_s / device.clock.speed, _SHORTEST_SIMULATED_PERIOD_S))
    device.connection.start()
    while True:
        began = time.monotonic()
        if device.connection.driver is not None:
            with contextlib.suppress(Refused):
                reading = (await device.connection.read([name]))[name]
                if reading.value is not None:
                    journal.sample(device.name, name, reading)
        await asyncio.sleep(max(began + period_s - time.monotonic(), period_s / 10))


async def _feed(device: Device, period_s: float) -> None:
    fed: object = None
    due = 0.0
    while True:
        driver = device.connection.driver
        if isinstance(driver, FeedsWatchdog) and (driver is not fed or device.clock.monotonic() >= due):
            fed, due = driver, device.clock.monotonic() + period_s
            try:
                async with asyncio.timeout(3 * device.policy.type.link_timeout_s):
                    await catch_exit(driver.feed())
                device.on_cleared("watchdog")
            except Exception as error:
                device.connection.failed(driver, error)
                device.on_alarm("watchdog", f"Its watchdog could not be fed. {explain(error)}", False)
        await asyncio.sleep(min(period_s / device.clock.speed / 2, 0.5))
