"""Keeps the gateway's benches as lab.yaml and the store list them."""

import asyncio
import contextlib
from pathlib import Path

from pydantic import Field

from hardware_mcp.api.federation_port import BenchStatus
from hardware_mcp.federation.gateway.client import RemoteClient
from hardware_mcp.federation.gateway.follower import LISTINGS, LinkedClient
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Address
from hardware_mcp.federation.gateway.store import Kind
from hardware_mcp.kernel.tasks import until_set
from hardware_mcp.model import lab
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.record import Record

_FIRST_CONTACT_S, _KEEP_UP_S, _STORE_S = 3.0, 1.0, 3.0


class JoinedBench(Record):
    name: str
    url: str
    token: str = Field(repr=False)
    ca: str | None


JOINED = Kind("joined", JoinedBench)
BenchSettings = lab.Bench | JoinedBench


def address_of(bench: BenchSettings, root: Path) -> Address | Refused:
    if isinstance(bench, JoinedBench):
        return Address(bench.url, bench.token, bench.ca)
    try:
        # `ssl` takes ASCII only, and a bundle's comments may be in any language.
        ca = bench.ca and (root / Path(bench.ca).expanduser()).read_text(encoding="ascii", errors="ignore")
        return Address(bench.url, bench.token.reveal(root), ca if bench.ca else None)
    except Refused as refusal:
        return refusal
    except (OSError, ValueError) as error:
        return Refused("unavailable", f"{bench.ca} cannot be read ({type(error).__name__}).", hint="")


class Membership:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._kernel, self._directory = gateway, gateway.kernel, gateway.directory
        self._joined: dict[str, JoinedBench] = {}
        self._settings: dict[str, BenchSettings] = {}
        self._following: dict[str, asyncio.Task[None]] = {}
        self._loading = asyncio.Lock()

    async def start(self) -> None:
        await self.load()
        self._gateway.tasks.start(self._keep_up())

    async def close(self) -> None:
        await self._gateway.outbox.sync()
        await self._gateway.tasks.close()
        links = [bench.link for bench in self._directory.remote.values() if bench.link]
        await asyncio.gather(*(link.aclose() for link in links))

    async def load(self, *, secrets_too: bool = False) -> None:
        """Follow the benches that are new and drop those that are gone. A slow one is not waited for."""
        async with self._loading:
            with contextlib.suppress(Refused, TimeoutError):
                async with asyncio.timeout(_STORE_S):
                    self._joined = await self._gateway.store.collection(JOINED).all()
            listed = {bench.name.casefold(): bench for bench in self._kernel.policy.settings.benches}
            wanted: dict[str, BenchSettings] = {**self._joined, **listed}
            for key, settings in list(self._settings.items()):
                if wanted.get(key) != settings or (secrets_too and self._has_new_secrets(key)):
                    await self._drop(key)
            added = [await self._add(key, wanted[key]) for key in wanted if key not in self._settings]
        linked = [bench for bench in added if isinstance(bench, LinkedClient)]
        await asyncio.gather(*(until_set(bench.tried, _FIRST_CONTACT_S) for bench in linked))

    def statuses(self) -> list[BenchStatus]:
        return [
            BenchStatus(
                name=bench.name,
                url=bench.link.address.url if bench.link else None,
                online=bench.online,
                devices=len(bench.devices),
                role=bench.role,
                release=bench.release,
                joined=isinstance(self._settings[key], JoinedBench),
                heard_at=bench.heard_at,
                stop_owed=self._gateway.outbox.has_stop(bench),
                problem=None if bench.online else bench.problem,
            )
            for key, bench in self._directory.remote.items()
        ]

    async def _keep_up(self) -> None:
        """Other gateways may share the store."""
        while True:
            await asyncio.sleep(_KEEP_UP_S)
            await self._gateway.outbox.sync()
            await self.load()
            await self._gateway.transfers.resume()

    def _has_new_secrets(self, key: str) -> bool:
        link = self._directory.remote[key].link
        return link is None or link.address != address_of(self._settings[key], self._kernel.policy.root)

    async def _add(self, key: str, settings: BenchSettings) -> RemoteClient:
        name, address = settings.name, address_of(settings, self._kernel.policy.root)
        if isinstance(address, Refused):
            bench = RemoteClient(name, f"The bench {name} cannot be used. {address.message}")
        else:
            bench = LinkedClient(name, address, self._gateway)
        with contextlib.suppress(Refused, TimeoutError):
            async with asyncio.timeout(_STORE_S):
                if listing := await self._gateway.store.collection(LISTINGS).get(key):
                    bench.adopt(listing)
        self._settings[key], self._directory.remote[key] = settings, bench
        self._directory.index()
        if isinstance(bench, LinkedClient):
            self._following[key] = self._gateway.tasks.start(bench.follow())
        return bench

    async def _drop(self, key: str) -> None:
        bench, journal = self._directory.remote.pop(key), self._kernel.journal
        bench.online, bench.problem = False, f"The bench {bench.name} is no longer linked."
        del self._settings[key]
        self._directory.index()
        journal.note(journal.event(EventKind.BENCH_LISTED, bench=bench.name, devices=0))
        if bench.link:
            self._following.pop(key).cancel()
            await bench.link.aclose()
