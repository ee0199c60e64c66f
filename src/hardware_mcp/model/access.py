"""Who is calling, and what they have been granted."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from hardware_mcp.model.capabilities import Category
from hardware_mcp.model.protocol import Via
from hardware_mcp.model.schema import Section

Role = Literal["viewer", "agent", "operator"]
_RANK = {"viewer": 0, "agent": 1, "operator": 2}
_TIME = r"([01]\d|2[0-3]):[0-5]\d"
UNNAMED_PREFIX = "mcp-"


class Grant(Section):
    """Categories of action, on the devices and at the hours that every given condition admits."""

    categories: list[Category] = Field(default=["operate"], min_length=1)
    devices: list[str] | None = None
    tags: dict[str, str] = {}
    hours: str | None = Field(default=None, pattern=rf"^{_TIME}-({_TIME}|24:00)$")
    """In the daemon's local time, such as `08:00-18:00` or `22:00-06:00`."""


@dataclass(frozen=True)
class Credentials:
    """What a connection presents. Nothing in it has been believed yet."""

    via: Via
    local: bool = False
    """It knew the secret in `.hwmcp/`."""
    token: str | None = field(default=None, repr=False)
    agent: str | None = None
    """The name asked for. A token's own name wins."""
    unnamed: bool = False
    """`agent` was made up, starting with `mcp-`, for an `hwmcp mcp` that was given no name."""
    read_only: bool = False
    allow: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    via: Via
    grants: tuple[Grant, ...] = ()
    allow: frozenset[str] | None = None
    """The categories to which the caller narrowed itself."""
    token_id: str | None = None
    unnamed: bool = False
    stdio: bool = False
    """Its leases end with its last `hwmcp mcp` process."""

    def is_at_least(self, role: Role) -> bool:
        return _RANK[self.role] >= _RANK[role]
