"""A place's side of a lease: the acquisition at the coordinator, and the worker that lives as long."""

import asyncio
import contextlib
import hashlib
import os
import re
import shutil
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hardware_mcp.bridges.labgrid.console import PAGE_BYTES, Log
from hardware_mcp.bridges.labgrid.flash_history import FlashHistory
from hardware_mcp.bridges.labgrid.places import Client
from hardware_mcp.bridges.labgrid.session import Session
from hardware_mcp.bridges.labgrid.text import printable
from hardware_mcp.bridges.labgrid.worker import FLASH_LOCK
from hardware_mcp.driver import LinkError, Refused, Setup
from hardware_mcp.driver.endpoint import is_locked
from hardware_mcp.driver.shared import BoardAcquired, BoardDetails, BoardIdentity, BoardReleased, Standing
from hardware_mcp.model.errors import LabError
from hardware_mcp.model.layout import state_dir

_SETTLE_S, _POLL_S = 2.0, 0.2


class LeasedPlace(Client):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.place = self.connection.place or setup.name
        self.folder = state_dir(setup.lab).absolute() / "boards" / _short(self.connection.supplied_as(), 16)
        self.console, self.flash_log = Log(self.folder / "console.log"), Log(self.folder / "flash.log")
        self.flashes = FlashHistory(self.folder / "ledger.json")
        # The lab is part of the host, so that no person and no other lab can be taken for one of our agents.
        host = os.environ.get("LG_HOSTNAME") or socket.gethostname()
        self._host = f"{host.replace('/', '_')}+hwmcp-{_short(setup.lab.resolve(), 6)}"
        self._agent: str | None = None
        self._session: Session | None = None
        self._changing = asyncio.Lock()

    async def open(self) -> None:
        await super().open()
        if self.place not in self.coordinator.places:
            raise LinkError.unreachable(f"The coordinator has no place {self.place}.")
        self._watch(self.place, self._check_presence)

    async def close(self) -> None:
        try:
            await self._end_session()
        finally:
            await super().close()
        if self.connection.simulated is True:
            shutil.rmtree(self.folder, ignore_errors=True)

    async def halt(self) -> None:
        """labgrid's calls cannot be interrupted, so one that goes on is ended with its process."""
        if (session := self._session) and not await session.settles(_SETTLE_S):
            await session.kill()

    def watch(self, changed: Callable[[], None]) -> None:
        self._watch(self.place, lambda: changed() if self.place in self.coordinator.places else None)

    def standing(self) -> Standing:
        place = self.coordinator.places[self.place]
        ours = place.acquired.startswith(f"{self._host}/")
        about = BoardDetails(
            resources=sorted(map(_line, self.coordinator.resources(self.place))),
            reserved=bool(place.reservation),
            aliases=sorted(map(_line, place.aliases)),
            comment=_line(place.comment),
        )
        tags = {_line(key): _line(value) for key, value in place.tags.items()}
        return Standing(tags, None if ours else _line(place.acquired) or None, place.changed, about)

    def obstacle(self, agent: str) -> str | None:
        place, identity = self.coordinator.places[self.place], self._identity(agent)
        if place.acquired and place.acquired != identity:
            return f"{_line(place.acquired)} holds {self.place} in labgrid."
        if place.reservation and self.coordinator.reserved_by.get(place.reservation) != identity:
            return f"{self.place} is reserved for somebody else in labgrid."
        return None

    def holds(self, agent: str) -> bool:
        place = self.coordinator.places.get(self.place)
        return place is not None and place.acquired == self._identity(agent)

    def reserve(
        self, agent: str, tags: Mapping[str, str] | None, first: bool
    ) -> contextlib.AbstractAsyncContextManager[None]:
        known = self.coordinator.places[self.place].tags
        wanted = {"name": self.place} if tags is None else {k: known[k] for k in tags if k in known}
        return self.coordinator.reservation(self._identity(agent), wanted, first)

    async def evict(self) -> None:
        holder = self.coordinator.places[self.place].acquired
        await self.coordinator.change("ReleasePlace", placename=self.place, fromuser=holder)

    async def begin_lease(self, agent: str, lease_id: str) -> BoardAcquired:
        identity = self._identity(agent)
        if lease_id == self.flashes.state.lease:
            # The daemon or its link to the coordinator has been away, but a flash does not end with those.
            while self.holds(agent) and self._is_flashing():
                await asyncio.sleep(_POLL_S)
            if not self.holds(agent):
                message = f"{self.place} was released while the coordinator was away."
                raise Refused("leased", message, hint="Acquire it again.")
        elif self._is_flashing():
            raise Refused("leased", f"{self.place} is still being flashed.", hint="Queue with wait_s.")
        else:
            if not self.holds(agent):
                await self.coordinator.change("AcquirePlace", identity=identity, placename=self.place)
            self._start_logs(lease_id)
        self._agent = agent
        await self.session()
        standing = self.standing()
        board = BoardIdentity(
            place=self.place,
            coordinator=self.connection.address,
            tags=dict(standing.tags),
            identity=identity,
            resources=standing.about.resources,
        )
        return BoardAcquired(board=board, power=await self.get_power())

    async def end_lease(self, agent: str) -> BoardReleased:
        power = await self.get_power()
        self._agent = None
        await self._end_session()
        if self.holds(agent):
            # With `fromuser` the coordinator releases it only if it is still this agent's.
            with contextlib.suppress(Refused):
                await self.coordinator.change(
                    "ReleasePlace", placename=self.place, fromuser=self._identity(agent)
                )
        return BoardReleased(power=power, console=await asyncio.to_thread(self.console.summary))

    def streams(self) -> Mapping[str, Path]:
        return {"console": self.console.file} if self.console.file.exists() else {}

    async def get_power(self) -> bool | None:
        """Only a place's holder may use its resources, and labgrid does one thing at a time."""
        with contextlib.suppress(LabError):
            if not (session := await self.session()).in_long_call:
                power: bool | None = await session.call("get_power")
                return power
        return None

    async def call(self, operation: str, /, **arguments: Any) -> Any:
        return await (await self.session()).call(operation, **arguments)

    async def session(self) -> Session:
        async with self._changing:
            if self._agent is None or not self.holds(self._agent):
                message = f"{self.place} has not been acquired in labgrid."
                raise Refused("leased", message, hint="Call acquire, and wait for its answer.")
            if self._session is None or self._session.ended:
                self._session = await Session.start(self.folder, self._environ(self._agent), self._settings())
            return self._session

    def _is_flashing(self) -> bool:
        return is_locked(self.folder / FLASH_LOCK)

    def _start_logs(self, lease_id: str) -> None:
        if "console" in self.flashes.state.unread:
            tail = self.console.page(-PAGE_BYTES // 2).text
            self.flash_log.append(f"\nThe end of the console in the lease that failed:\n{tail}\n")
        self.flashes.begin(lease_id, self.flash_log.size)
        self.console.empty()

    async def _end_session(self) -> None:
        async with self._changing:
            session, self._session = self._session, None
        if session:
            await session.close()

    def _identity(self, agent: str) -> str:
        """labgrid splits it at its one slash."""
        return f"{self._host}/{agent.replace('%', '%25').replace('/', '%2F')}"

    def _environ(self, agent: str) -> dict[str, str]:
        host, user = self._identity(agent).split("/")
        own = {"LG_HOSTNAME": host, "LG_USERNAME": user, "LG_COORDINATOR": self.connection.address}
        own |= {"no_proxy": "127.0.0.1", "LG_PROXY": ""} if self.connection.simulated else {}
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("HWMCP_")}
        return inherited | own | {"LG_PLACE": self.place}

    def _settings(self) -> dict[str, str | None]:
        paths = self.connection.model_dump(include={"environment", "ssh_identity", "flash_script"})
        found = {k: v and str(self.setup.lab.absolute() / Path(v).expanduser()) for k, v in paths.items()}
        return found | {"place": self.place, "role": self.connection.target, "folder": str(self.folder)}

    def _check_presence(self) -> None:
        if self.place not in self.coordinator.places:
            self.setup.report.lost(f"The place {self.place} has been deleted.")


def _short(what: object, digits: int) -> str:
    return hashlib.sha256(str(what).encode(errors="replace")).hexdigest()[:digits]


def _line(text: str) -> str:
    """Anybody who reaches the coordinator can write these."""
    return re.sub(r"\s", " ", printable(text[:200].encode()))
