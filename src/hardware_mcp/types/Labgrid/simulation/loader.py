"""What the virtual board's labgrid environment imports: its loader, and a strategy."""

import os
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from labgrid import target_factory
from labgrid.driver import Driver
from labgrid.protocol import BootstrapProtocol
from labgrid.strategy import Strategy


@target_factory.reg_driver  # type: ignore[untyped-decorator]
class VirtualLoader(Driver, BootstrapProtocol):  # type: ignore[misc]
    def load(self, filename: str) -> None:
        image = Path(filename).read_bytes()
        print(f"Writing {len(image)} bytes to {os.environ['LG_PLACE']}: 0%")
        try:
            with urlopen(Request(self.target.env.config.get_option("loader_url"), image, method="PUT")):
                print("Written and verified: 100%")
        except HTTPError as error:
            raise RuntimeError(error.read().decode()) from None


@target_factory.reg_driver  # type: ignore[untyped-decorator]
class VirtualStrategy(Strategy):  # type: ignore[misc]
    bindings = {"power": "PowerProtocol", "console": "ConsoleProtocol"}

    def transition(self, status: str) -> None:
        if status not in ("off", "shell"):
            raise ValueError(f"there is no state {status}")
        self.target.activate(self.power)
        self.power.off()
        if status == "shell":
            self.target.activate(self.console)
            time.sleep(0.1)
            self.power.on()
            self.console.expect("login: ", timeout=30)
