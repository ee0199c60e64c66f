"""One bench as its gateway knows it, and the gateway's own devices in the same form."""

import contextlib
from collections.abc import Collection, Mapping
from typing import Protocol

from hardware_mcp.api.operation import AnyOperation
from hardware_mcp.api.operations.bench.report import entry
from hardware_mcp.federation.gateway.link import Address, Link, LinkError, Unreached
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller, Role
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.lab import HERE

CALL_S = 60.0
"""How long a bench whose heartbeat goes on may take over an answer, beyond the request's `wait_s`."""
MAX_IN_FLIGHT = 512


class Site(Protocol):
    """Where devices are: a bench, or the gateway itself. Names in its collections are case-folded."""

    name: str

    @property
    def online(self) -> bool: ...

    @property
    def slots(self) -> Collection[str]: ...

    @property
    def barcodes(self) -> Collection[str]: ...

    def entry(self, device: str) -> Json | None:
        """In the form of `report.Entry`."""

    def entries(self) -> Collection[Json]: ...

    async def call(self, caller: Caller, operation: str, params: Json, timeout_s: float = CALL_S) -> Json:
        """A record is returned whatever its status. Any other refusal is raised."""

    async def refresh(self) -> None:
        """Bring what is known of it up to date, if that can be done at once."""


class Bench:
    def __init__(self, name: str, address: Address | Refused, *, joined: bool) -> None:
        self.name, self.joined = name, joined
        self.link = Link(name, address) if isinstance(address, Address) else None
        self.online = False
        self.problem = f"The bench {name} has not answered yet."
        if isinstance(address, Refused):
            self.problem = f"The bench {name} cannot be used. {address.message}"
        self.devices: dict[str, Json] = {}
        self.slots: Collection[str] = ()
        self.barcodes: Collection[str] = ()
        self.role: Role | None = None
        self.release: str | None = None
        self.instance: str | None = None
        self.heard_at: str | None = None
        self.overdue: set[object] = set()
        """Stops that it has not answered, and that no request may overtake."""
        self.follower: _Follower | None = None

    def entry(self, device: str) -> Json | None:
        return self.devices.get(device)

    def entries(self) -> Collection[Json]:
        return self.devices.values()

    async def call(self, caller: Caller, operation: str, params: Json, timeout_s: float = CALL_S) -> Json:
        if not (self.online and self.link):
            raise self.unreached()
        if self.overdue:
            raise Unreached(self.name, "has not yet answered a stop")
        if self.link.in_flight >= MAX_IN_FLIGHT:
            message = f"The bench {self.name} has {MAX_IN_FLIGHT} requests under way."
            raise Refused("rate_limited", message, hint="Try again later. A stop is always accepted.")
        try:
            return await self.link.call(caller, operation, params, timeout_s + params.get("wait_s", 0))
        except Refused as refusal:
            lowered = self.role and self.role != caller.role and caller.is_at_least(self.role)
            if refusal.code == "not_permitted" and lowered:
                refusal.hint = (
                    f"{self.name} gave this gateway only the role {self.role}. Do it on that bench."
                )
            raise

    async def refresh(self) -> None:
        if self.online and self.follower:
            with contextlib.suppress(Refused):
                await self.follower.refresh()

    def unreached(self) -> LinkError:
        error = Unreached(self.name, "")
        error.message = self.problem
        return error


class _Follower(Protocol):
    async def refresh(self) -> None: ...

    def lose(self, problem: str) -> None: ...


class Here:
    name, online = HERE, True

    def __init__(self, kernel: Kernel) -> None:
        self.operations: Mapping[str, AnyOperation] = {}
        """As they are before routing."""
        self._kernel = kernel

    @property
    def slots(self) -> Collection[str]:
        return self._kernel.policy.slots

    @property
    def barcodes(self) -> Collection[str]:
        return {name for name, _ in self._kernel.inventory.books.all("labware")}

    def entry(self, device: str) -> Json | None:
        found = self._kernel.devices.get(device)
        return entry(self._kernel, found) if found else None

    def entries(self) -> Collection[Json]:
        return [entry(self._kernel, device) for device in self._kernel.devices]

    async def call(self, caller: Caller, operation: str, params: Json, timeout_s: float = CALL_S) -> Json:
        own = self.operations[operation]
        if not (own.checks_role or caller.is_at_least(own.role)):
            raise Refused("not_permitted", f"{operation} needs the role {own.role}.", hint="Ask an operator.")
        return await own.handler(None, caller, own.request.model_validate(params))

    async def refresh(self) -> None:
        return None
