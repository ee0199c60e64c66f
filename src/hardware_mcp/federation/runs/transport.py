"""The gateway's benches as runs use them. Its own devices are one more bench, reached with no network."""

import asyncio
import contextlib
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TypeVar, cast

from hardware_mcp.api.operation import AnyOperation, Request
from hardware_mcp.api.operations.artifacts import ArtifactReadRequest, artifact_read
from hardware_mcp.api.operations.bench.run_messages import RunEndRequest
from hardware_mcp.api.operations.bench.runs import RunHost, run_end
from hardware_mcp.federation.gateway.artifacts import copy_to
from hardware_mcp.federation.gateway.client import RemoteClient
from hardware_mcp.federation.gateway.follower import GATEWAY_CALLER
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Call, Unreached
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
        client, plain = self._directory.find(name)
        return client.name, plain.casefold()

    def shown(self, bench: str, name: str) -> str:
        client = self._directory.bench(bench)
        return self._directory.public_name(client, name) if client else name

    def having(self, classes: Collection[str]) -> set[str]:
        entries = self._directory.entries() if classes else ()
        return {client.name for client, each in entries if each.summary.class_ in classes}

    def classes_of(self, devices: Iterable[tuple[str, str]]) -> set[str]:
        entries = (client.entry(name) for bench, name in devices if (client := self._directory.bench(bench)))
        return {each.summary.class_ for each in entries if each}

    def bench_names(self) -> list[str]:
        return [bench.name for bench in self._directory.remote.values()]

    async def call(
        self, bench: str, caller: Caller, operation: AnyOperation, request: Request, shape: type[R]
    ) -> R:
        if bench == HERE:
            return shape.model_validate(await getattr(self._own, operation.name)(caller, request))
        try:
            return cast(
                R, await self._bench(bench).call(Call(replace(operation, result=shape), caller, request))
            )
        except Refused as refusal:
            if refusal.code == "rate_limited":
                refusal.code = "device_busy"
            raise

    async def deliver_stops(self, bench: str) -> None:
        """A stop that another gateway could not deliver comes before any step."""
        if bench != HERE:
            if not await self.gateway.outbox.sync():
                message = "It cannot be told whether a stop is still on its way to the bench."
                raise Refused("unavailable", message, hint="See to the gateway's database.")
            if deliveries := self.gateway.outbox.deliver(client := self._bench(bench)):
                await asyncio.wait(deliveries, timeout=_DELIVERY_S if client.online else 0)
            if self.gateway.outbox.has_stop(client):
                raise Unreached(bench, "has not yet been given a stop that it is owed")

    async def end_run(self, bench: str, caller: Caller, run_id: str, end: RunEnd) -> None:
        """A bench that is away is told when it returns."""
        client = self._directory.bench(bench)
        request = RunEndRequest(
            run_id=run_id, succeeded=end.succeeded, leave_on=list(end.leave_on), campaign=end.campaign
        )
        if isinstance(client, RemoteClient):
            delivery = self.gateway.outbox.enqueue(client, Call(run_end, caller, request))
            await asyncio.wait([delivery], timeout=_DELIVERY_S if client.online else 0)
            if self.gateway.outbox.pending(client):
                await self.gateway.outbox.sync()
        elif client:
            await self._own.run_end(caller, request)

    async def upload(self, caller: Caller, bench: str, artifact_id: str) -> None:
        """A step's file goes to its bench when the plan is checked, so no gateway needs it afterwards."""
        client = (
            self._bench(bench) if bench != HERE and caller.is_at_least("agent") else self._directory.local
        )
        await copy_to(client, self._directory, caller, artifact_id)
        await client.call(Call(artifact_read, caller, ArtifactReadRequest(id=artifact_id, length=0)))

    async def fetch_artifacts(self, artifact_ids: Iterable[str]) -> None:
        """Copy them here, as far as that can be done now."""
        for artifact_id in artifact_ids if self._directory.remote else ():
            with contextlib.suppress(Refused):
                await copy_to(self._directory.local, self._directory, GATEWAY_CALLER, artifact_id)

    def _bench(self, name: str) -> RemoteClient:
        if (bench := self._directory.remote.get(name.casefold())) is None:
            raise Unreached(name, "is not one of this gateway's")
        return bench
