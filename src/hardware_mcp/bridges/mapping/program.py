"""A program that a bridge starts, as connection.yaml names it."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from hardware_mcp.driver import LinkError
from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.secrets import Secret

# Windows runs these through cmd.exe, which reads their arguments as shell code.
_BATCH = (".bat", ".cmd")


class ProgramConnection(Connection):
    program: str | None = None
    """A name on the PATH, or a path. A relative one starts at the lab folder."""
    arguments: list[str] = []
    """What always follows the program, such as the unit's port."""
    environment: dict[str, Secret | str] = {}

    def mistakes(self) -> Iterable[tuple[str, str]]:
        if not self.program:
            yield "program", "It needs the `program` to run."

    def command_line(self, lab: Path) -> list[str]:
        name = self.program or ""
        found = shutil.which(name if Path(name).name == name else str(lab / Path(name).expanduser()))
        if found is None:
            raise LinkError.unreachable(f"The program {name} was not found, or cannot be run.")
        if found.lower().endswith(_BATCH):
            raise LinkError.unreachable(f"{found} is a batch file. Name the program that it runs.")
        return [found, *self.arguments]

    def variables(self, lab: Path) -> dict[str, str]:
        own = {
            key: each.reveal(lab) if isinstance(each, Secret) else each
            for key, each in self.environment.items()
        }
        return {key: value for key, value in os.environ.items() if not key.startswith("HWMCP_")} | own
