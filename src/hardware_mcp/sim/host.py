"""Starting and ending the process that serves a lab's `simulated: true` devices.

It is detached, so that the instruments outlive a killed daemon, as real ones would.
"""

import asyncio
import hashlib
import sys
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from hardware_mcp.client import platform
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.model.protocol import Connection
from hardware_mcp.sim.control import TIMEOUT_S, NotRunning, Recipe, address_file, ask
from hardware_mcp.sim.loading import SOURCE, connection_to, why_derived


async def connection_for(lab_policy: LabPolicy, device: DevicePolicy) -> Connection | None:
    """The way to the device's simulator, or None if it needs a derived twin. Raises Refused.

    Ask again before each reconnection: a process that had to be started anew has other ports.
    """
    if why_derived(device.type):
        return None
    return await asyncio.to_thread(_connection, lab_policy, device)


async def stop(lab: Path) -> None:
    """End the lab's simulators, if they run."""
    with suppress(NotRunning):
        await asyncio.to_thread(ask, lab, "end")


def _connection(policy: LabPolicy, device: DevicePolicy) -> Connection:
    lab = policy.root
    with FileLock(address_file(lab).with_suffix(".lock")):
        try:
            current = ask(lab, "serves", policy=policy.digest)
        except NotRunning:
            _start(lab)
            current = False
        if not current:
            served = [
                each
                for each in policy.devices.values()
                if each.connection.simulated is True and not why_derived(each.type)
            ]
            folders = {each.name: str(each.type.files.folder.resolve()) for each in served}
            recipes = {each.name: _recipe(policy, each)._asdict() for each in served}
            ask(lab, "serve", policy=policy.digest, folders=folders, recipes=recipes)
        return connection_to(device.type, ask(lab, "address", device=device.name))


def _recipe(policy: LabPolicy, device: DevicePolicy) -> Recipe:
    code = hashlib.sha256((device.type.files.folder / SOURCE).read_bytes()).hexdigest()
    return Recipe(code, device.card.serial, policy.settings.simulation.speed, device.connection.simulator)


def _start(lab: Path) -> None:
    file = address_file(lab)
    file.unlink(missing_ok=True)
    log = file.with_suffix(".log")
    argv = [sys.executable, "-P", "-m", "hardware_mcp.sim.process", str(lab.resolve())]
    process = platform.spawn_detached(argv, log, cwd=Path(lab.resolve().anchor))
    deadline = time.monotonic() + TIMEOUT_S
    while not file.exists():
        if process.returncode is not None or time.monotonic() > deadline:
            process.kill()
            raise Refused("unavailable", "The lab's simulators did not start.", hint=f"Read {log}.")
        time.sleep(0.02)
