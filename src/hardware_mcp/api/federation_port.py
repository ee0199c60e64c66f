"""All that the API knows of a lab's benches. `federation` implements it."""

from collections.abc import Iterable
from typing import Protocol

from pydantic import Field

from hardware_mcp.api.operation import Operation, Request, RequestT, ResultT
from hardware_mcp.journal.events import Event
from hardware_mcp.model.access import Caller, Role
from hardware_mcp.model.alerts import Alert, AlertKind
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.lab import LinkUrl
from hardware_mcp.model.layout import state_dir
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.model.record import Record, Result
from hardware_mcp.model.secrets import TOKEN_PREFIX

STORE_FILE = "gateway.sqlite"


class BenchStatus(Record):
    name: str
    url: str | None
    online: bool
    devices: int
    role: Role | None
    release: str | None
    joined: bool
    heard_at: str | None
    stop_owed: bool
    problem: str | None

    def alert(self) -> Alert:
        """While it is not online."""
        return Alert(f"bench_lost/{self.name}", AlertKind.DEVICE_LOST, self.name, self.problem or "")


class Invitation(Result):
    code: str
    expires_at: str


class JoinRequest(Request):
    """The body of `POST /join`."""

    url: LinkUrl
    token: str = Field(pattern=rf"^{TOKEN_PREFIX}[A-Za-z0-9_-]{{20,100}}$")
    ca: str | None = Field(default=None, max_length=65_536)


class Joined(Result):
    lab: str
    role: Role
    devices: int


def invalid_invitation() -> Refused:
    return Refused(
        "not_permitted",
        "The code is not valid, has been used or has expired.",
        hint="An operator of the gateway makes a new one with `hwmcp bench invite NAME`.",
    )


class RegistrationPort(Protocol):
    async def invite(self, caller: Caller, name: str, ttl_s: float) -> Invitation: ...

    async def require_invitation(self, code: str) -> object: ...

    async def join(self, code: str, request: JoinRequest) -> Joined: ...

    async def remove(self, caller: Caller, name: str) -> None: ...


class FederationPort(Protocol):
    @property
    def registration(self) -> RegistrationPort: ...

    async def dispatch(
        self, operation: Operation[RequestT, ResultT], caller: Caller, request: RequestT
    ) -> ResultT:
        """Take the request where its operation's `route` and `cluster` say."""

    async def reload(self) -> None:
        """Follow the benches that lab.yaml now lists."""

    async def stops_recorded(self) -> bool:
        """Whether every stop that a bench has yet to get is on the disk."""

    def unwrap(self, event: Event) -> Event:
        """The copy of a bench's event as that bench gave it, with the names that callers know."""

    def full_name(self, device: str) -> str:
        """A device as a grant keeps it."""

    def benches(self) -> list[BenchStatus]: ...

    async def fetch_artifacts(self, artifact_ids: Iterable[str]) -> None:
        """Copy them here from the benches, as far as that can be done now."""


def is_gateway(policy: LabPolicy) -> bool:
    """A lab that has invited a bench, or has had one, has the gateway's store."""
    settings = policy.settings
    return bool(settings.benches or settings.database) or (state_dir(policy.root) / STORE_FILE).exists()
