"""A gateway's client of one bench, and the gateway's own devices in the same form."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, cast

from hardware_mcp.api.operation import RequestT, ResultT
from hardware_mcp.api.operations.bench.report import DeviceEntry, Listing, device_entry
from hardware_mcp.federation.gateway.link import Call, Link, LinkError, Unreached
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Role
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.lab import HERE

CALL_S = 60.0
"""How long a bench whose heartbeat goes on may take over an answer, beyond the request's `wait_s`."""
MAX_IN_FLIGHT = 512
Handler = Callable[[Call[Any, Any]], Awaitable[Any]]
"""Answers a call for the gateway alone."""


class RemoteClient:
    """By itself, of a bench that is out of reach. A `LinkedClient` follows it and brings it online."""

    def __init__(self, name: str, problem: str, link: Link | None = None) -> None:
        self.name, self.problem, self.link = name, problem, link
        self.online = False
        self.devices: Mapping[str, DeviceEntry] = {}
        self.role: Role | None = None
        self.release: str | None = None
        self.instance: str | None = None
        self.heard_at: str | None = None
        self.overdue: set[object] = set()
        """Stops that it has not answered, and that no request may overtake."""
        self.slots = self.barcodes = frozenset[str]()

    def entry(self, device: str) -> DeviceEntry | None:
        return self.devices.get(device)

    def entries(self) -> Collection[DeviceEntry]:
        return self.devices.values()

    def adopt(self, listing: Listing) -> None:
        self.devices = {entry.summary.name.casefold(): entry for entry in listing.devices}
        self.slots, self.barcodes = frozenset(listing.slots), frozenset(listing.barcodes)

    async def call(self, call: Call[RequestT, ResultT], timeout_s: float = CALL_S) -> ResultT:
        """An action's record is returned whatever its status. Any other refusal is raised."""
        if not (self.online and self.link):
            raise self.unreached()
        if self.overdue:
            raise Unreached(self.name, "has not yet answered a stop")
        if self.link.in_flight >= MAX_IN_FLIGHT:
            message = f"The bench {self.name} has {MAX_IN_FLIGHT} requests under way."
            raise Refused("rate_limited", message, hint="Try again later. A stop is always accepted.")
        try:
            return await self.link.call(call, timeout_s)
        except Refused as refusal:
            lowered = self.role and self.role != call.caller.role and call.caller.is_at_least(self.role)
            if refusal.code == "not_permitted" and lowered:
                why = f"{self.name} gave this gateway only the role {self.role}."
                refusal.hint = f"{why} Do it on that bench."
            raise

    async def refresh(self) -> None:
        """Bring what is known of it up to date, if that can be done at once."""

    def mark_offline(self, problem: str) -> None:
        self.online, self.problem = False, problem

    def unreached(self) -> LinkError:
        error = Unreached(self.name, "")
        error.message = self.problem
        return error


class LocalClient:
    """The gateway's own devices."""

    def __init__(self, kernel: Kernel, handle: Handler) -> None:
        self.name, self.online = HERE, True
        self._kernel, self._handle = kernel, handle

    @property
    def slots(self) -> Collection[str]:
        return self._kernel.policy.slots

    @property
    def barcodes(self) -> Collection[str]:
        return {name for name, _ in self._kernel.inventory.state.all("labware")}

    def entry(self, device: str) -> DeviceEntry | None:
        found = self._kernel.devices.get(device)
        return device_entry(self._kernel, found) if found else None

    def entries(self) -> Collection[DeviceEntry]:
        return [device_entry(self._kernel, device) for device in self._kernel.devices]

    async def call(self, call: Call[RequestT, ResultT], timeout_s: float = CALL_S) -> ResultT:
        operation = call.operation
        if not (operation.checks_role or call.caller.is_at_least(operation.role)):
            message = f"{operation.name} needs the role {operation.role}."
            raise Refused("not_permitted", message, hint="Ask an operator.")
        return cast(ResultT, await self._handle(call))

    async def refresh(self) -> None:
        """It is always up to date."""


BenchClient = LocalClient | RemoteClient
"""Where devices are. The names of their devices, slots and barcodes are case-folded."""
