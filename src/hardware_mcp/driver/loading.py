"""Making a device's driver, and a module of a Python file in its type's folder."""

import hashlib
import sys
from collections.abc import Awaitable
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from hardware_mcp.driver.interface import Driver, Reporter, Setup
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.protocol import Connection
from hardware_mcp.safety.poses import slots_in_base


async def create_driver(
    device: DevicePolicy, connection: Connection, lab: Path, clock: Clock, report: Reporter
) -> Driver:
    """Not yet opened."""
    relations = slots_in_base(device.relations).plain()
    setup = Setup(
        device.name, device.card.serial, device.type.files, connection, lab, clock, report, relations
    )
    driver: Driver | Awaitable[Driver] = device.type.driver.create(setup)
    return await driver if isinstance(driver, Awaitable) else driver


def load_module(file: Path) -> ModuleType:
    """Compiled here and not imported, since the applied copy must not gain a __pycache__."""
    source = file.read_bytes()
    name = "hardware_mcp_type_" + hashlib.sha256(bytes(file) + source).hexdigest()[:16]
    if name not in sys.modules:
        spec = ModuleSpec(name, SourceFileLoader(name, str(file)))
        module = sys.modules[name] = module_from_spec(spec)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
