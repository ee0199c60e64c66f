"""Making a driver from a type's driver.py."""

from typing import cast

from hardware_mcp.bridges.python.check import FILE, driver_class
from hardware_mcp.driver import Driver, LinkError, Setup
from hardware_mcp.driver.modules import load_module
from hardware_mcp.driver.worker import WorkerDriver, missing_module


def create(setup: Setup) -> Driver:
    file, options = setup.files.folder / FILE, setup.files.options
    name = driver_class(file).name
    if options.worker:
        return WorkerDriver(setup, file, name, extra=options.extra)
    try:
        return cast(Driver, getattr(load_module(file), name)(setup))
    except ModuleNotFoundError as error:
        raise LinkError(missing_module(error.name, options.extra), sent=False, lost=True) from None
