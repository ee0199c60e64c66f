"""`driver: python`: the type's own driver.py, in the daemon or in a worker process."""

from functools import partial
from typing import Any, cast

from hardware_mcp.bridges.python.check import FILE, can_halt, check, driver_class
from hardware_mcp.bridges.python.conditions import awaited_properties
from hardware_mcp.bridges.python.options import PythonConnection, PythonOptions
from hardware_mcp.driver import Args, Context, DeviceFault, Driver, LinkError, Refused, Result, Setup
from hardware_mcp.driver.instrument import nothing_sent
from hardware_mcp.driver.loading import load_module
from hardware_mcp.driver.worker import WorkerDriver
from hardware_mcp.driver.worker_transport import missing_module
from hardware_mcp.model.protocol import DriverInfo, TypeFiles


def _create(setup: Setup) -> Driver:
    file, options = setup.files.folder / FILE, setup.files.options
    found = driver_class(file)
    try:
        driver: Any = (
            WorkerDriver(setup, file, found.name, extra=options.extra)
            if options.worker
            else getattr(load_module(file), found.name)(setup)
        )
    except ModuleNotFoundError as error:
        raise LinkError.unreachable(missing_module(error.name, options.extra)) from None
    properties = setup.files.capabilities.properties
    driver.awaited_properties = partial(awaited_properties, file.read_bytes(), properties)
    if found.has_empty_halt and _has_writes(setup.files):
        guard = _EmptyHalt(driver, setup.files)
        driver.act, driver.halt = guard.act, guard.halt
    return cast(Driver, driver)


def _has_writes(files: TypeFiles) -> bool:
    settable = any(spec.access == "get_set" for spec in files.capabilities.properties.values())
    return settable or bool(files.capabilities.actions)


class _EmptyHalt:
    """Such a halt confirms nothing. It stays a remote stop, since the cancelled action then sends no more."""

    def __init__(self, driver: Driver, files: TypeFiles) -> None:
        self._act, self._halt, self._files = driver.act, driver.halt, files
        self._unfinished = False

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        self._unfinished = True
        try:
            result = await self._act(name, args, ctx)
        except (Refused, DeviceFault):
            self._unfinished = False
            raise
        self._unfinished = False
        return result

    async def halt(self) -> None:
        interrupted, self._unfinished = self._unfinished, False
        await self._halt()  # A worker waits for its action to end.
        nothing_sent(self._files, f"The halt in its {FILE} sends and reads nothing.", interrupted=interrupted)


INFO = DriverInfo(
    options=PythonOptions,
    connection=PythonConnection,
    create=_create,
    check=check,
    can_halt=can_halt,
    timeout_s=lambda files: files.options.timeout_ms / 1000,
)
