"""Puts the gateway's parts together, and keeps its benches as lab.yaml and the store list them."""

import asyncio
import contextlib

from hardware_mcp.federation.gateway.action_ids import ActionIds
from hardware_mcp.federation.gateway.addresses import JOINED, address_of
from hardware_mcp.federation.gateway.bench import Bench, Here
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.follower import LISTINGS, Follower, adopt
from hardware_mcp.federation.gateway.outbox import Debts
from hardware_mcp.federation.gateway.store import Store
from hardware_mcp.federation.gateway.transfers import Handovers
from hardware_mcp.kernel.actions.records import until_set
from hardware_mcp.kernel.alerts import Unattended
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model import lab
from hardware_mcp.model.errors import Json, Refused

_FIRST_CONTACT_S, _KEEP_UP_S, _STORE_S = 3.0, 1.0, 3.0


class Gateway:
    """Every daemon has one. While it has no benches, it does nothing."""

    def __init__(self, kernel: Kernel, store: Store, instance: str) -> None:
        self.kernel, self.store, self.tasks = kernel, store, Tasks()
        self.directory = directory = Directory(Here(kernel))
        self.debts = Debts(store, self.tasks)
        self.action_ids = ActionIds(kernel, directory, store)
        self.handovers = Handovers(directory, store, self.tasks)
        self.bookkeeping = asyncio.Lock()
        """Held from seeing that no bench has a barcode until one has it."""
        self.artifact_homes: dict[str, str] = {}
        """The benches on which the last few were found."""
        self.instance = instance
        self._joined: dict[str, Json] = {}
        self._sources: dict[str, lab.Bench | Json] = {}
        self._following: dict[str, asyncio.Task[None]] = {}
        self._loading = asyncio.Lock()

    async def start(self) -> None:
        await self.load()
        self.tasks.start(self._keep_up())

    async def close(self) -> None:
        await self.debts.sync()
        await self.tasks.close()
        await asyncio.gather(*(each.link.close() for each in self.directory.benches.values() if each.link))

    async def load(self, *, secrets_too: bool = False) -> None:
        """Follow the benches that are new and drop those that are gone. A slow one is not waited for."""
        async with self._loading:
            with contextlib.suppress(Refused, TimeoutError):
                async with asyncio.timeout(_STORE_S):
                    self._joined = await self.store.all(JOINED)
            listed = {each.name.casefold(): each for each in self.kernel.policy.settings.benches}
            wanted: dict[str, lab.Bench | Json] = {**self._joined, **listed}
            for key, source in list(self._sources.items()):
                if wanted.get(key) != source or (secrets_too and self._has_new_secrets(key)):
                    await self._drop(key)
            new = [await self._add(key, each) for key, each in wanted.items() if key not in self._sources]
        await asyncio.gather(*(until_set(each.tried, _FIRST_CONTACT_S) for each in new if each))

    def unattended(self) -> list[Unattended]:
        away = [each for each in self.directory.benches.values() if not each.online]
        return [
            Unattended(f"bench_lost/{each.name}", "device_lost", each.name, each.problem) for each in away
        ]

    async def _keep_up(self) -> None:
        """Other gateways may share the store."""
        while True:
            await asyncio.sleep(_KEEP_UP_S)
            await self.debts.sync()
            await self.load()
            await self.handovers.go_on()

    def _has_new_secrets(self, key: str) -> bool:
        source, link = self._sources[key], self.directory.benches[key].link
        root = self.kernel.policy.root
        return isinstance(source, lab.Bench) and (link is None or link.address != address_of(source, root))

    async def _add(self, key: str, source: lab.Bench | Json) -> Follower | None:
        name = source.name if isinstance(source, lab.Bench) else source["name"]
        address = address_of(source, self.kernel.policy.root)
        bench = Bench(name, address, joined=not isinstance(source, lab.Bench))
        with contextlib.suppress(Refused, TimeoutError):
            async with asyncio.timeout(_STORE_S):
                if listing := await self.store.get(LISTINGS, key):
                    adopt(bench, listing)
        self._sources[key], self.directory.benches[key] = source, bench
        self.directory.index()
        if bench.link is None:
            return None
        bench.follower = follower = Follower(bench, bench.link, self)
        self._following[key] = self.tasks.start(follower.run())
        return follower

    async def _drop(self, key: str) -> None:
        bench = self.directory.benches.pop(key)
        bench.online, bench.problem = False, f"The bench {bench.name} is no longer linked."
        del self._sources[key]
        self.directory.index()
        self.kernel.journal.note(self.kernel.journal.event("bench_listed", bench=bench.name, devices=0))
        if bench.link:
            self._following.pop(key).cancel()
            await bench.link.close()
