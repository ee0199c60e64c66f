"""Making a driver from a type's driver.py."""

from functools import partial
from typing import Any, cast

from hardware_mcp.bridges.python.awaited import awaited_properties
from hardware_mcp.bridges.python.check import FILE, driver_class
from hardware_mcp.driver import DeviceFault, Driver, LinkError, Setup
from hardware_mcp.driver.modules import load_module
from hardware_mcp.driver.worker import WorkerDriver, missing_module


def create(setup: Setup) -> Driver:
    file, options = setup.files.folder / FILE, setup.files.options
    found = driver_class(file)
    try:
        driver: Any = (
            WorkerDriver(setup, file, found.name, extra=options.extra)
            if options.worker
            else getattr(load_module(file), found.name)(setup)
        )
    except ModuleNotFoundError as error:
        raise LinkError(missing_module(error.name, options.extra), sent=False, lost=True) from None
    properties = setup.files.capabilities.properties
    driver.awaited_properties = partial(awaited_properties, file.read_bytes(), properties)
    # It still counts as a remote stop: cancelling the action keeps that from sending more.
    if found.has_empty_halt:
        driver.halt = _unconfirmed_halt
    return cast(Driver, driver)


async def _unconfirmed_halt() -> None:
    raise DeviceFault(f"The halt in its {FILE} sends and reads nothing.", hint="Stop it by hand.")
