"""The connection.yaml of a coordinator or of one of its places."""

import os

from pydantic import Field

from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.schema import Name, Section

STATE_PREFIX = "state_"
PLACE_NAME = r"^\w[\w.+-]{0,99}$"
_PORT = 20408


class LabgridOptions(Section):
    """There are none: labgrid says what each place has."""


class LabgridConnection(Connection):
    """Places that have no folder take their coordinator's settings. Paths start at the lab's folder."""

    coordinator: str | None = Field(default=None, pattern=r"^(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d{1,5})?$")
    """HOST or HOST:PORT. The default is the daemon's LG_COORDINATOR."""
    place: str | None = Field(default=None, pattern=PLACE_NAME)
    """Makes this instance that one place. Without it, it is the coordinator."""
    environment: str | None = None
    """A labgrid environment file, whose drivers are then used."""
    target: str | None = None
    """The target in that file. The default is the one whose RemotePlace is this place."""
    states: list[Name] = []
    """States of the target's strategy. Each becomes the action `state_<name>`."""
    ssh_identity: str | None = None
    """The file with the private key for the board, unless the environment names one."""
    flash_script: str | None = None
    """Run on the exporter with the image's path as its last argument. The default is the environment's."""
    max_failures: int = Field(default=3, ge=1)
    """Failed flashes in a row after which the next needs an operator."""
    power_off_at_end: bool = True
    """Whether the end of a lease switches the board off."""

    @property
    def address(self) -> str:
        address = self.coordinator or os.environ.get("LG_COORDINATOR", "").strip()
        return address if not address or ":" in address.rpartition("]")[2] else f"{address}:{_PORT}"

    def supplied_as(self) -> str | None:
        return f"labgrid:{self.address}/{self.place}" if self.place else None

    def mistakes(self) -> list[tuple[str, str]]:
        needy = [key for key in ("target", "states") if getattr(self, key) and not self.environment]
        return [(key, f"{key} needs an environment file.") for key in needy]
