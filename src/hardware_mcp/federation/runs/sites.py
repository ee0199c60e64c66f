"""The gateway's benches as runs use them. Its own devices are one more bench, reached with no network."""

import asyncio
import contextlib
from collections.abc import Collection, Iterable

from hardware_mcp.api.operation import declared_operations
from hardware_mcp.api.operations.bench.runs import ANSWERS, Steps
from hardware_mcp.federation.gateway.artifacts import bring
from hardware_mcp.federation.gateway.bench import Bench
from hardware_mcp.federation.gateway.follower import ITSELF
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Lost, Unreached
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.lab import HERE

_DELIVERY_S = 30.0


class Sites:
    """A bench goes by its name, so that a run finds it again after it was dropped and listed anew."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self.kernel, self._directory = gateway, gateway.kernel, gateway.directory
        self._own = Steps(self.kernel, lambda caller: True)

    def find(self, name: str) -> tuple[str, str]:
        """The bench, and the device's name there, case-folded."""
        site, plain = self._directory.find(name)
        return site.name, plain.casefold()

    def shown(self, bench: str, name: str) -> str:
        site = self._directory.site(bench)
        return self._directory.shown(site, name) if site else name

    def having(self, classes: Collection[str]) -> set[str]:
        entries = self._directory.entries() if classes else ()
        return {site.name for site, each in entries if each["summary"]["class"] in classes}

    def classes_of(self, devices: Iterable[tuple[str, str]]) -> set[str]:
        entries = (site.entry(name) for bench, name in devices if (site := self._directory.site(bench)))
        return {each["summary"]["class"] for each in entries if each}

    async def call(self, bench: str, caller: Caller, operation: str, params: Json) -> Json:
        if bench == HERE:
            request = declared_operations()[operation].request.model_validate(params)
            return await getattr(self._own, operation.removeprefix("run_"))(caller, request)
        try:
            answer = await self._bench(bench).call(caller, operation, params)
        except Refused as refusal:
            if refusal.code == "rate_limited":
                refusal.code = "device_busy"
            raise
        if not any(answer.keys() >= keys for keys in ANSWERS[operation]):
            raise Lost(bench, "did not answer as a lab does")
        return answer

    async def pay_debts(self, bench: str) -> None:
        """A stop that another gateway could not deliver comes before any step."""
        if bench != HERE:
            if not await self.gateway.debts.sync():
                message = "It cannot be told whether a stop is still on its way to the bench."
                raise Refused("unavailable", message, hint="See to the gateway's database.")
            if paying := self.gateway.debts.pay(site := self._bench(bench)):
                await asyncio.wait(paying, timeout=_DELIVERY_S if site.online else 0)
            if any(debt["operation"] == "stop" for debt in self.gateway.debts.of(site)):
                raise Unreached(bench, "has not yet been given a stop that it is owed")

    async def insist(self, bench: str, caller: Caller, operation: str, params: Json) -> None:
        """A bench that is away is told when it returns."""
        site = self._directory.site(bench)
        if isinstance(site, Bench):
            delivery = self.gateway.debts.owe(site, caller, operation, params)
            await asyncio.wait([delivery], timeout=_DELIVERY_S if site.online else 0)
            if self.gateway.debts.of(site):
                await self.gateway.debts.sync()
        elif site:
            await self.call(bench, caller, operation, params)

    async def supply(self, caller: Caller, bench: str, artifact_id: str) -> None:
        """A step's file goes to its bench when the plan is checked, so no gateway needs it afterwards."""
        site = self._bench(bench) if bench != HERE and caller.is_at_least("agent") else self._directory.here
        await bring(self._directory, caller, artifact_id, site)
        await site.call(caller, "artifact_read", {"id": artifact_id, "length": 0})

    async def fetch(self, artifact_ids: Iterable[str]) -> None:
        """Copy them here, as far as that can be done now."""
        for artifact_id in artifact_ids if self._directory.benches else ():
            with contextlib.suppress(Refused):
                await bring(self._directory, ITSELF, artifact_id, self._directory.here)

    def _bench(self, name: str) -> Bench:
        if (bench := self._directory.benches.get(name.casefold())) is None:
            raise Unreached(name, "is not one of this gateway's")
        return bench
