"""Which bench has which device, and the name by which callers know it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

from hardware_mcp.api.operations.bench.report import DeviceEntry
from hardware_mcp.federation.gateway.client import BenchClient, LocalClient, RemoteClient
from hardware_mcp.federation.gateway.link import Unreached
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.results import DeviceSummary
from hardware_mcp.model.devices import DeviceState
from hardware_mcp.model.errors import Json, Refused, invalid, quoted, suggest
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.lab import HERE
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.record import Located, Record

ItemT = TypeVar("ItemT", bound=Located)


class BenchEvent(Record):
    """A bench's event, wrapped in the kind `bench_event` so that nothing takes it for the gateway's own."""

    bench: str
    seq: int | None
    """On the bench. None if the gateway speaks for a bench that it has lost or found."""
    at: str
    kind: str
    data: Json


class Location(NamedTuple):
    bench: BenchClient
    name: str
    """As that bench takes it."""

    @property
    def entry(self) -> DeviceEntry | None:
        """Of a device, or of the device that a twin stands for."""
        return self.bench.entry(_folded(self.name))


class Directory:
    """It keeps the devices of a bench that is away, so that a plain name never slips to another bench."""

    def __init__(self, local: LocalClient) -> None:
        self.local = local
        self.remote: dict[str, RemoteClient] = {}
        """By case-folded name, in that order."""
        self._owners: dict[str, list[BenchClient]] = {}

    @property
    def benches(self) -> list[BenchClient]:
        return [self.local, *self.remote.values()]

    def index(self) -> None:
        """Call it when a bench has come or gone, or has other devices."""
        self.remote = dict(sorted(self.remote.items()))
        self._owners = {}
        for bench in self.remote.values():
            for name in bench.devices:
                self._owners.setdefault(name, []).append(bench)

    def bench(self, name: str) -> BenchClient | None:
        return self.local if name.casefold() == HERE else self.remote.get(name.casefold())

    def require(self, name: str) -> BenchClient:
        """A run keeps its benches' names, so that it finds one again that was dropped and listed anew."""
        if bench := self.bench(name):
            return bench
        raise Unreached(name, "is not one of this gateway's")

    def find(self, name: str) -> Location:
        """By a plain name or BENCH/NAME, also a twin's."""
        if location := self.prefixed(name):
            return location
        owners = self._owners_of(name)
        if not owners:
            known = (self.public_name(bench, entry.summary.name) for bench, entry in self.entries())
            away = ", ".join(bench.name for bench in self.benches if not bench.online)
            hint = suggest(name, known) + (f" These benches are away: {away}." if away else "")
            hint += " A new one appears after `hwmcp apply`."
            raise Refused("not_found", f"The lab has no device {quoted(name)}.", hint=hint)
        return sole_location(name, owners)

    def find_slot(self, name: str) -> Location:
        """By OWNER/SLOT or BENCH/OWNER/SLOT."""
        name = name.strip()
        if name.count("/") > 1 and (location := self.prefixed(name)):
            return location
        if owners := self.with_slot(name):
            return sole_location(name, owners)
        hint = suggest(name, (slot for bench in self.benches for slot in bench.slots))
        raise Refused("not_found", f"The lab has no slot {quoted(name)}.", hint=hint)

    def with_slot(self, name: str) -> list[BenchClient]:
        return [bench for bench in self.benches if name.casefold() in bench.slots]

    def full_name(self, name: str) -> str:
        """A device as a grant keeps it."""
        bench, plain = location = self.find(name)
        if location.entry is None:
            raise Refused("not_found", f"{bench.name} has no device {quoted(plain)}.", hint="Call discover.")
        return ("" if bench is self.local else f"{bench.name}/") + location.entry.summary.name

    def public_name(self, bench: BenchClient, name: str) -> str:
        """The plain name while that means this device, and otherwise BENCH/NAME."""
        owners = self._owners_of(name)
        return name if owners in ([], [bench]) and not self.prefixed(name) else f"{bench.name}/{name}"

    def public_slot(self, bench: BenchClient, name: str) -> str:
        return name if self.with_slot(name) in ([], [bench]) else f"{bench.name}/{name}"

    def label(self, bench: BenchClient, item: ItemT) -> ItemT:
        """A bench's result, or an item of one, with its `bench`, and its `device` as callers know it."""
        device = getattr(item, "device", None)
        renamed = {"device": self.public_name(bench, device)} if isinstance(device, str) else {}
        return item.model_copy(update={"bench": bench.name, **renamed})

    def unwrap(self, event: Event) -> Event:
        """As its bench gave it, with the gateway's `seq` and names, and with `bench` in its data."""
        if event.kind != EventKind.BENCH_EVENT:
            return event
        copied, device = event.payload(BenchEvent), event.device
        data = copied.data | {"bench": copied.bench}
        if bench := self.bench(copied.bench):
            device = device and self.public_name(bench, device.partition("/")[2])
            if isinstance(data.get("device"), str):
                data["device"] = self.public_name(bench, data["device"])
        return replace(event, at=copied.at, kind=copied.kind, device=device, data=data)

    def entries(self) -> Iterator[tuple[BenchClient, DeviceEntry]]:
        return ((bench, entry) for bench in self.benches for entry in bench.entries())

    def summary(self, bench: BenchClient, device: DeviceSummary) -> DeviceSummary:
        name, state = self.public_name(bench, device.name), state_of(bench, device)
        return device.model_copy(update={"name": name, "bench": bench.name, "state": state})

    def prefixed(self, name: str) -> Location | None:
        prefix, _, rest = name.partition("/")
        bench = self.bench(prefix)
        return Location(bench, rest) if bench and rest else None

    def _owners_of(self, name: str) -> list[BenchClient]:
        owners = self._owners.get(_folded(name), [])
        return [self.local, *owners] if self.local.entry(_folded(name)) else owners


def state_of(bench: BenchClient, device: DeviceSummary) -> DeviceState:
    return device.state if bench.online else DeviceState.OFFLINE


def sole_location(name: str, owners: list[BenchClient]) -> Location:
    if len(owners) > 1:
        full = " and ".join(f"{bench.name}/{name}" for bench in owners[:10])
        message = f"{quoted(name)} is on more than one bench: {full}."
        raise invalid(message, "Give one of these full names.")
    return Location(owners[0], name)


def _folded(name: str) -> str:
    return name.casefold().removesuffix(TWIN_SUFFIX)
