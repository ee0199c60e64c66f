"""What the worker process runs as its driver: each action is one of `Operations`."""

import logging
import os
import sys
import time
import traceback
from typing import Any

from hardware_mcp.bridges.labgrid.text import printable
from hardware_mcp.bridges.labgrid.worker.operations import Operations
from hardware_mcp.bridges.labgrid.worker.target import Unable, reason
from hardware_mcp.client.platform import end_group
from hardware_mcp.driver import Args, DeviceFault, OutcomeUnknown, Refused, Result

_POLL_S = 0.2
_SWITCHING = ("set_power", "set_io", "set_sd_mux", "set_usb_mux")


class PlaceDriver:
    def __init__(self, setup: Any) -> None:
        logging.basicConfig(level=logging.WARNING, stream=sys.stderr, format="%(message)s")
        self._operations = Operations(setup.connection)
        self._running: str | None = None
        self.close = self._operations.close

    def open(self) -> None:
        self.act("open", {}, None)

    def act(self, name: str, args: Args, ctx: object) -> Result:
        self._running = name
        try:
            return Result({"value": getattr(self._operations, name)(**args)})
        except Exception as error:
            message = printable(reason(error).encode(errors="replace"))
            if isinstance(error, Unable):
                hint = "`describe` lists the place's resources."
                raise Refused("precondition_failed", message, hint=hint) from None
            traceback.print_exc()
            # A switch that was lost in mid-request may have switched.
            if isinstance(error, OSError) and name in _SWITCHING:
                raise OutcomeUnknown(message) from None
            raise DeviceFault(message, hint="Read the console, and check the place's exporter.") from None
        finally:
            self._running = None

    def on_end_of_input(self) -> None:
        """Only a flash goes on. A strategy might switch a board that is free by then."""
        if self._running:
            self._operations.cut_ssh()
        while self._running == "flash":
            time.sleep(_POLL_S)
        if self._running:
            end_group(os.getpid())
