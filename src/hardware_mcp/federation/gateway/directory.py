"""Which bench has which device, and the name by which callers know it."""

from collections.abc import Iterator
from typing import NamedTuple

from hardware_mcp.federation.gateway.bench import Bench, Here, Site
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.lab import HERE
from hardware_mcp.model.layout import TWIN_SUFFIX


class Place(NamedTuple):
    site: Site
    name: str
    """As that site takes it."""


class Directory:
    """It keeps the devices of a bench that is away, so that a plain name never slips to another bench."""

    def __init__(self, here: Here) -> None:
        self.here = here
        self.benches: dict[str, Bench] = {}
        """By case-folded name, in that order."""
        self._owners: dict[str, list[Site]] = {}

    @property
    def sites(self) -> list[Site]:
        return [self.here, *self.benches.values()]

    def index(self) -> None:
        """Call it when a bench has come or gone, or has other devices."""
        self.benches = dict(sorted(self.benches.items()))
        self._owners = {}
        for bench in self.benches.values():
            for name in bench.devices:
                self._owners.setdefault(name, []).append(bench)

    def site(self, name: str) -> Site | None:
        return self.here if name.casefold() == HERE else self.benches.get(name.casefold())

    def find(self, name: str) -> Place:
        """By a plain name or BENCH/NAME, also a twin's."""
        if place := self.prefixed(name):
            return place
        owners = self._owners_of(name)
        if not owners:
            known = (self.shown(site, each["summary"]["name"]) for site, each in self.entries())
            away = ", ".join(each.name for each in self.benches.values() if not each.online)
            hint = suggest(name, known) + (f" These benches are away: {away}." if away else "")
            hint += " A new one appears after `hwmcp apply`."
            raise Refused("not_found", f"The lab has no device {quoted(name)}.", hint=hint)
        return Place(only(name, owners), name)

    def find_slot(self, name: str) -> Place:
        """By OWNER/SLOT or BENCH/OWNER/SLOT."""
        name = name.strip()
        if name.count("/") > 1 and (place := self.prefixed(name)):
            return place
        if owners := [site for site in self.sites if name.casefold() in site.slots]:
            return Place(only(name, owners), name)
        hint = suggest(name, (slot for site in self.sites for slot in site.slots))
        raise Refused("not_found", f"The lab has no slot {quoted(name)}.", hint=hint)

    def full_name(self, name: str) -> str:
        """A device as a grant keeps it."""
        site, plain = self.find(name)
        if (known := site.entry(_folded(plain))) is None:
            raise Refused("not_found", f"{site.name} has no device {quoted(plain)}.", hint="Call discover.")
        return ("" if site is self.here else f"{site.name}/") + str(known["summary"]["name"])

    def shown(self, site: Site, name: str) -> str:
        """The plain name while that means this device."""
        owners = self._owners_of(name)
        return name if owners in ([], [site]) and not self.prefixed(name) else f"{site.name}/{name}"

    def shown_slot(self, site: Site, name: str) -> str:
        clash = any(name.casefold() in other.slots for other in self.sites if other is not site)
        return f"{site.name}/{name}" if clash else name

    def labelled(self, site: Site, item: Json) -> Json:
        """A site's answer, or an item of one, with its `bench`, and its `device` as callers know it."""
        device = item.get("device")
        renamed = {"device": self.shown(site, device)} if isinstance(device, str) else {}
        return item | renamed | {"bench": site.name}

    def entries(self) -> Iterator[tuple[Site, Json]]:
        return ((site, each) for site in self.sites for each in site.entries())

    def summary(self, site: Site, entry: Json) -> Json:
        summary: Json = entry["summary"]
        named = {"name": self.shown(site, summary["name"]), "bench": site.name}
        return summary | named | ({} if site.online else {"state": "OFFLINE"})

    def prefixed(self, name: str) -> Place | None:
        bench, slash, rest = name.partition("/")
        return Place(site, rest) if slash and rest and (site := self.site(bench)) else None

    def _owners_of(self, name: str) -> list[Site]:
        owners = self._owners.get(folded := _folded(name), [])
        return [self.here, *owners] if self.here.entry(folded) else owners


def only(name: str, owners: list[Site]) -> Site:
    if len(owners) > 1:
        full = " and ".join(f"{site.name}/{name}" for site in owners[:10])
        message = f"{quoted(name)} is on more than one bench: {full}."
        raise Refused("invalid_argument", message, hint="Give one of these full names.")
    return owners[0]


def _folded(name: str) -> str:
    return name.casefold().removesuffix(TWIN_SUFFIX)
