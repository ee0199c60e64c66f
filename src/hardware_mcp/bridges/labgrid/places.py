"""The coordinator as a device: it supplies its places, and they are managed through it."""

import re
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack

from hardware_mcp.bridges.labgrid.coordinator import connected
from hardware_mcp.bridges.labgrid.options import PLACE_NAME, LabgridConnection
from hardware_mcp.driver import Context, Instrument, Refused, Setup
from hardware_mcp.model.errors import quoted, suggest
from hardware_mcp.model.protocol import Connection


class Client(Instrument):
    """What the drivers of a coordinator and of a place have in common."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.connection: LabgridConnection = setup.connection
        self._opened = AsyncExitStack()

    async def open(self) -> None:
        link = connected(self.connection.address, self.setup.report.lost)
        self.coordinator = await self._opened.enter_async_context(link)

    async def close(self) -> None:
        await self._opened.aclose()

    async def get_address(self) -> str:
        return self.connection.address

    def _watch(self, place: str | None, changed: Callable[[], None]) -> None:
        self.coordinator.watchers[place].append(changed)
        self._opened.callback(self.coordinator.watchers[place].remove, changed)


class Places(Client):
    def watch(self, changed: Callable[[], None]) -> None:
        self._watch(None, changed)

    def supplied(self) -> Mapping[str, Connection]:
        # The places of the lab's own simulator are reached at its address, and start none of their own.
        simulated = self.connection.simulated and "external"
        return {
            name: self.connection.model_copy(update={"place": name, "simulated": simulated})
            for name in sorted(self.coordinator.places)
            if re.fullmatch(PLACE_NAME, name)
        }

    async def halt(self) -> None:
        """A coordinator moves nothing."""

    async def get_reservations(self) -> str:
        return await self.coordinator.reservations()

    async def do_add_place(self, ctx: Context, place: str) -> None:
        _require(PLACE_NAME, place, "Use letters, digits and . _ + -")
        await self.coordinator.change("AddPlace", name=place)

    async def do_delete_place(self, ctx: Context, place: str) -> None:
        await self.coordinator.change("DeletePlace", name=self._free(place))

    async def do_set_tag(self, ctx: Context, place: str, key: str, value: str) -> None:
        await self.coordinator.change("SetPlaceTags", placename=place, tags={key: value})

    async def do_set_comment(self, ctx: Context, place: str, comment: str) -> None:
        await self.coordinator.change("SetPlaceComment", placename=place, comment=comment)

    async def do_add_alias(self, ctx: Context, place: str, alias: str) -> None:
        await self.coordinator.change("AddPlaceAlias", placename=place, alias=alias)

    async def do_delete_alias(self, ctx: Context, place: str, alias: str) -> None:
        await self.coordinator.change("DeletePlaceAlias", placename=place, alias=alias)

    async def do_add_match(self, ctx: Context, place: str, pattern: str, rename: str | None = None) -> None:
        await self._match("AddPlaceMatch", place, pattern, rename)

    async def do_delete_match(self, ctx: Context, place: str, pattern: str) -> None:
        await self._match("DeletePlaceMatch", place, pattern, None)

    async def _match(self, method: str, place: str, pattern: str, rename: str | None) -> None:
        _require(r"[^/]+(/[^/]+){2,3}", pattern, "Give exporter/group/class or exporter/group/class/name.")
        await self.coordinator.change(method, placename=self._free(place), pattern=pattern, rename=rename)

    def _free(self, name: str) -> str:
        """The coordinator itself would change a place under its holder."""
        places = self.coordinator.places
        if name not in places:
            raise Refused("not_found", f"There is no place {quoted(name)}.", hint=suggest(name, places))
        if places[name].acquired or places[name].reservation:
            message = f"{name} is held by {quoted(places[name].acquired or 'a reservation')}."
            raise Refused("leased", message, hint="Try again once it is free.")
        return name


def _require(pattern: str, text: str, hint: str) -> None:
    if not re.fullmatch(pattern, text):
        raise Refused("invalid_argument", f"{quoted(text)} is not of the right form.", hint=hint)
