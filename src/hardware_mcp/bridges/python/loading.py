"""Making a driver from a type's driver.py."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import cast

from hardware_mcp.bridges.python.check import FILE, driver_class
from hardware_mcp.driver import Driver, LinkError, Setup
from hardware_mcp.driver.worker import WorkerDriver, missing_module


def create(setup: Setup) -> Driver:
    file, options = setup.files.folder / FILE, setup.files.options
    name = driver_class(file).name
    if options.worker:
        return WorkerDriver(setup, file, name, extra=options.extra)
    try:
        return cast(Driver, getattr(_load(file), name)(setup))
    except ModuleNotFoundError as error:
        raise LinkError(missing_module(error.name, options.extra), sent=False, lost=True) from None


def _load(file: Path) -> ModuleType:
    """Compiled here and not imported, since the applied copy must not gain a __pycache__."""
    source = file.read_bytes()
    name = "hardware_mcp_type_" + hashlib.sha256(bytes(file) + source).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
