"""Finding a type's simulator, making one, and the connection that reaches it."""

import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from hardware_mcp.driver.loading import load_module
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import HardwareType
from hardware_mcp.model.protocol import Connection
from hardware_mcp.sim.simulator import Simulator
from hardware_mcp.sim.world import World

SOURCE = Path("simulation", "simulator.py")


def why_derived(kind: HardwareType) -> str | None:
    """Why the type's own simulator cannot be used, or None if it can."""
    if not (kind.files.folder / SOURCE).is_file():
        return f"it has no {SOURCE.as_posix()}"
    extra = kind.driver.extra or getattr(kind.files.options, "extra", None)
    if extra and not _installed(extra):
        return f"the extra {extra} is not installed"
    return None


def _installed(extra: str) -> bool:
    for requirement in metadata.requires("hardware-mcp") or ():
        if wanted := re.fullmatch(rf"([\w.-]+)[^;]*; *extra == ['\"]{re.escape(extra)}['\"]", requirement):
            try:
                metadata.distribution(wanted[1])
            except metadata.PackageNotFoundError:
                return False
    return True


def make_simulator(
    folder: Path,
    name: str,
    serial: str | None,
    clock: Clock,
    settings: Mapping[str, Any],
    world: World | None = None,
) -> Simulator:
    """Run the simulator.py of the type in `folder`, and make its simulator, not yet started."""
    try:
        simulator = _load(folder / SOURCE)(name, serial, clock)
    except Exception as error:
        raise Refused(
            "unavailable",
            f"The simulator of {name} cannot be made: {type(error).__name__}: {error}",
            hint=f"Correct the type's {SOURCE.as_posix()}.",
        ) from error
    simulator.world = world or simulator.world
    simulator.change(**settings)
    return simulator


def _load(file: Path) -> type[Simulator]:
    module = load_module(file)
    found = [
        each
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, Simulator) and each.__module__ == module.__name__
    ]
    if len(found) != 1:
        raise TypeError(f"It must define one subclass of Simulator, not {len(found)}.")
    return found[0]


def connection_to(kind: HardwareType, address: Mapping[str, Any]) -> Connection:
    """Built without the instance's connection.yaml, so that nothing in it can lead to the real unit."""
    keys = {**kind.files.protocol.transport, "startup_ms": 0, **address, "simulated": True}
    return kind.driver.connection.model_validate(keys)
