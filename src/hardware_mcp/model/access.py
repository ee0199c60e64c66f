"""Who is calling, and what they have been granted."""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer, PlainValidator

from hardware_mcp.model.capabilities import Category
from hardware_mcp.model.errors import Json
from hardware_mcp.model.protocol import Via
from hardware_mcp.model.rules import Rule
from hardware_mcp.model.schema import Section

Role = Literal["viewer", "agent", "operator"]
_RANK = {"viewer": 0, "agent": 1, "operator": 2}
_TIME = r"([01]\d|2[0-3]):[0-5]\d"
GROUP = "group:"
"""In `allow`, it starts a word of LABGRID_MCP_ALLOW. With any such word, only those groups are allowed."""
GROUPS = (
    *("read", "acquire", "reservation", "power", "io", "mux"),
    *("console", "ssh", "flash", "metadata", "place_delete"),
)
UPLOADS = "uploads"
_RUN_MARK = "#run-"
_UNNAMED = re.compile(r"mcp-[0-9a-f]{12}")


class Grant(Section):
    """Categories of action, on the devices and at the hours that every given condition admits."""

    categories: list[Category] = Field(default=["operate"], min_length=1)
    devices: list[str] | None = None
    tags: dict[str, str] = {}
    hours: str | None = Field(default=None, pattern=rf"^{_TIME}-({_TIME}|24:00)$")
    """In the daemon's local time, such as `08:00-18:00` or `22:00-06:00`."""
    images: list[str] | None = None
    """Where what is flashed may come from: folders, images' hashes, or `uploads` for any stored artifact."""


CALLER_HEADER = "X-HWMCP-Caller"


class Delegation(Section):
    """For whom a gateway calls a bench. It travels as JSON in `CALLER_HEADER`."""

    name: str = Field(max_length=200, pattern=r"^\PC+$")
    role: Role
    via: Via
    grants: list[Grant]
    allow: list[str] | None = None
    has_token: bool = False
    stdio: bool = False
    rules: list[Rule] = []
    """The gateway's own, for a `set` or an `invoke`."""


@dataclass(frozen=True)
class Credentials:
    """What a connection presents. Nothing in it has been believed yet."""

    via: Via
    local: bool = False
    """It knew the secret in `.hwmcp/`."""
    token: str | None = field(default=None, repr=False)
    agent: str | None = None
    """The name asked for. A token's own name wins, but keeps any `#suffix` of this one."""
    read_only: bool = False
    allow: tuple[str, ...] | None = None
    delegation: Delegation | None = None


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    via: Via
    grants: tuple[Grant, ...] = ()
    allow: frozenset[str] | None = None
    """The categories to which the caller narrowed itself."""
    token_id: str | None = None
    stdio: bool = False
    """Its leases end with its last `hwmcp mcp` process."""
    gateway: str | None = None
    """The name of the token with which a gateway calls for it."""
    delegated: tuple[Grant, ...] = ()
    """What it has been granted at that gateway."""
    rules: tuple[Rule, ...] = ()
    """That gateway's rules, which bind it beside this lab's."""
    run_id: str | None = None
    """Set if the caller is a run."""

    def for_run(self, run_id: str) -> "Caller":
        """A run holds leases and labware under a name of its own, which no other work of its agent shares."""
        return replace(self, name=holder_name(self.name, run_id), run_id=run_id)

    def to_json(self) -> Json:
        """All but its grants, which are looked up afresh whenever they matter."""
        allow = None if self.allow is None else sorted(self.allow)
        through = {"gateway": self.gateway, "delegated": [each.model_dump() for each in self.delegated]}
        through |= {"rules": [each.model_dump() for each in self.rules]} if self.rules else {}
        return {
            "name": self.name,
            "role": self.role,
            "via": self.via,
            "allow": allow,
            "token_id": self.token_id,
        } | (through if self.gateway else {})

    @classmethod
    def from_json(cls, data: Json) -> "Caller":
        fields: Json = data | {"allow": None if data["allow"] is None else frozenset(data["allow"])}
        fields["delegated"] = tuple(Grant(**each) for each in data.get("delegated", ()))
        fields["rules"] = tuple(Rule(**each) for each in data.get("rules", ()))
        return cls(**fields, run_id=parse_holder(data["name"])[1])

    def is_at_least(self, role: Role) -> bool:
        return _RANK[self.role] >= _RANK[role]


StoredCaller = Annotated[
    Caller,
    PlainValidator(lambda given: Caller.from_json(given.to_json() if isinstance(given, Caller) else given)),
    PlainSerializer(Caller.to_json),
]
"""For a record's field. It has only what is stored, so that it is the same after a restart."""
DAEMON = Caller("hwmcp", "operator", "sdk")
"""The daemon itself, when it carries out what the applied policy says."""


def same_agent(one: str, other: str) -> bool:
    """For repeating an `action_id`, all the names that `hwmcp mcp` makes up count as one agent."""
    return one == other or bool(_UNNAMED.fullmatch(one) and _UNNAMED.fullmatch(other))


def holder_name(agent: str, run_id: str) -> str:
    return agent + _RUN_MARK + run_id


def parse_holder(name: str) -> tuple[str, str | None]:
    """The agent and the run in a `holder_name`, for where only the name was stored or sent."""
    agent, _, run_id = name.partition(_RUN_MARK)
    return agent, run_id or None
