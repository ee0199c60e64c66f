"""The gateway's benches as runs use them. Its own devices are one more bench, reached with no network."""

import asyncio
import contextlib
from collections.abc import Collection, Iterable
from typing import TypeVar

from pydantic import ValidationError

from hardware_mcp.api.operation import AnyOperation, Request
from hardware_mcp.api.operations.bench.run_messages import RunEndRequest
from hardware_mcp.api.operations.bench.runs import RunHost, run_end
from hardware_mcp.federation.gateway.artifacts import bring
from hardware_mcp.federation.gateway.bench import Bench
from hardware_mcp.federation.gateway.follower import ITSELF
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Lost, Unreached
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.lab import HERE
from hardware_mcp.model.record import Result

R = TypeVar("R", bound=Result)
_DELIVERY_S = 30.0


class BenchTransport:
    """A bench goes by its name, so that a run finds it again after it was dropped and listed anew."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self.kernel, self._directory = gateway, gateway.kernel, gateway.directory
        self._own = RunHost(self.kernel, lambda caller: True)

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

    def bench_names(self) -> list[str]:
        return [bench.name for bench in self._directory.benches.values()]

    async def call(
        self, bench: str, caller: Caller, operation: AnyOperation, request: Request, shape: type[R]
    ) -> R:
        if bench == HERE:
            return shape.model_validate(await getattr(self._own, operation.name)(caller, request))
        try:
            params = request.model_dump(mode="json", exclude_unset=True)
            return shape.model_validate(await self._bench(bench).call(caller, operation.name, params))
        except ValidationError:
            raise Lost(bench, "did not answer as a lab does") from None
        except Refused as refusal:
            if refusal.code == "rate_limited":
                refusal.code = "device_busy"
            raise

    async def deliver_stops(self, bench: str) -> None:
        """A stop that another gateway could not deliver comes before any step."""
        if bench != HERE:
            if not await self.gateway.debts.sync():
                message = "It cannot be told whether a stop is still on its way to the bench."
                raise Refused("unavailable", message, hint="See to the gateway's database.")
            if paying := self.gateway.debts.pay(site := self._bench(bench)):
                await asyncio.wait(paying, timeout=_DELIVERY_S if site.online else 0)
            if any(debt["operation"] == "stop" for debt in self.gateway.debts.of(site)):
                raise Unreached(bench, "has not yet been given a stop that it is owed")

    async def end_run(self, bench: str, caller: Caller, run_id: str, end: RunEnd) -> None:
        """A bench that is away is told when it returns."""
        site = self._directory.site(bench)
        request = RunEndRequest(
            run_id=run_id, succeeded=end.succeeded, leave_on=list(end.leave_on), campaign=end.campaign
        )
        if isinstance(site, Bench):
            delivery = self.gateway.debts.owe(
                site, caller, run_end.name, request.model_dump(exclude_unset=True)
            )
            await asyncio.wait([delivery], timeout=_DELIVERY_S if site.online else 0)
            if self.gateway.debts.of(site):
                await self.gateway.debts.sync()
        elif site:
            await self._own.run_end(caller, request)

    async def upload(self, caller: Caller, bench: str, artifact_id: str) -> None:
        """A step's file goes to its bench when the plan is checked, so no gateway needs it afterwards."""
        site = self._bench(bench) if bench != HERE and caller.is_at_least("agent") else self._directory.here
        await bring(self._directory, caller, artifact_id, site)
        await site.call(caller, "artifact_read", {"id": artifact_id, "length": 0})

    async def fetch_artifacts(self, artifact_ids: Iterable[str]) -> None:
        """Copy them here, as far as that can be done now."""
        for artifact_id in artifact_ids if self._directory.benches else ():
            with contextlib.suppress(Refused):
                await bring(self._directory, ITSELF, artifact_id, self._directory.here)

    def _bench(self, name: str) -> Bench:
        if (bench := self._directory.benches.get(name.casefold())) is None:
            raise Unreached(name, "is not one of this gateway's")
        return bench
