"""Optional protocols of a driver whose devices belong to another system, which other people use too."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from hardware_mcp.driver.interface import Result
from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.record import Record


class Unreadable(Result):
    """Of a `set` that cannot be read back on this unit, which only the other system knows."""


class BoardDetails(Record):
    resources: list[str]
    reserved: bool
    aliases: list[str]
    comment: str


class BoardIdentity(Record):
    place: str
    coordinator: str
    tags: dict[str, str]
    identity: str
    """The name under which the agent holds it there."""
    resources: list[str]


class BoardAcquired(Record):
    board: BoardIdentity
    power: bool | None


class ConsoleSummary(Record):
    bytes: int
    lines: int
    truncated: bool
    trouble: list[str]
    last_lines: list[str]


class BoardReleased(Record):
    power: bool | None
    console: ConsoleSummary


class Standing(NamedTuple):
    """What the other system last said of a device."""

    tags: Mapping[str, str]
    holder: str | None
    """Who holds it there, unless that is one of this lab's agents."""
    changed_at: float
    """In Unix time. Its holder has had it at least since then."""
    about: BoardDetails
    """What `discover` adds."""


@runtime_checkable
class Supplies(Protocol):
    """Knows a changing set of devices."""

    def watch(self, changed: Callable[[], None]) -> None: ...

    def supplied(self) -> Mapping[str, Connection]:
        """The way to each, by the name that it is to have."""


@runtime_checkable
class Shared(Protocol):
    """A lease on its device is also a hold in the other system."""

    def watch(self, changed: Callable[[], None]) -> None: ...

    def standing(self) -> Standing: ...

    def obstacle(self, agent: str) -> str | None:
        """Why the other system would not give it to this agent now."""

    def holds(self, agent: str) -> bool: ...

    def reserve(
        self, agent: str, tags: Mapping[str, str] | None, first: bool
    ) -> AbstractAsyncContextManager[None]:
        """Stand in that system's queue, for any device with these tags or, with None, for this one."""

    async def evict(self) -> None:
        """End the hold of whoever `standing` names."""

    async def begin_lease(self, agent: str, lease_id: str) -> BoardAcquired:
        """Take hold of it, unless the agent has that already. Gives how it was found. Raises Refused."""

    async def end_lease(self, agent: str) -> BoardReleased:
        """Close its streams, and let go of it if the agent holds it. Gives how it was left."""

    def streams(self) -> Mapping[str, Path]:
        """By name, the files in which the streams of the latest lease are recorded as they come."""
