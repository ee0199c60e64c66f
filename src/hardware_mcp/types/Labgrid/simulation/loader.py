"""What the virtual board's labgrid environment imports: its loader, and a strategy."""

import enum
import os
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from labgrid import target_factory
from labgrid.driver import Driver
from labgrid.protocol import BootstrapProtocol
from labgrid.strategy import Strategy, never_retry


@target_factory.reg_driver
class VirtualLoader(Driver, BootstrapProtocol):  # type: ignore[misc]
    def load(self, filename: str) -> None:
        image = Path(filename).read_bytes()
        print(f"Writing {len(image)} bytes to {os.environ['LG_PLACE']}: 0%")
        try:
            with urlopen(Request(self.target.env.config.get_option("loader_url"), image, method="PUT")):
                print("Written and verified: 100%")
        except HTTPError as error:
            raise RuntimeError(error.read().decode()) from None


Status = enum.Enum("Status", "unknown off shell")


@target_factory.reg_driver
class VirtualStrategy(Strategy):  # type: ignore[misc]
    """Like labgrid's own, it skips the state that it is in, closes the console, and never retries."""

    bindings = {"power": "PowerProtocol", "console": "ConsoleProtocol"}
    status = Status.unknown

    @never_retry  # type: ignore[untyped-decorator]
    def transition(self, status: str) -> None:
        if Status[status] is self.status:
            return
        self.target.deactivate(self.console)
        self.target.activate(self.power)
        self.power.off()
        if status == "shell":
            self.target.activate(self.console)
            self.power.on()
            if self.console.expect(["login: ", "Kernel panic"], timeout=30)[0]:
                raise RuntimeError("The kernel panicked.")
        self.status = Status[status]
