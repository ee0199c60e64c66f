"""Puts a gateway together: its benches, its routes, and the cluster if it shares a database."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, cast

from hardware_mcp.api.auth import Tokens
from hardware_mcp.api.federation_port import BenchStatus
from hardware_mcp.api.operation import Operation, RequestT, ResultT
from hardware_mcp.api.service import Service
from hardware_mcp.federation.gateway import events
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Call
from hardware_mcp.federation.gateway.membership import Membership
from hardware_mcp.federation.gateway.registration import Registration
from hardware_mcp.federation.gateway.store import SqliteStore
from hardware_mcp.federation.routes.routed import Routed
from hardware_mcp.federation.routes.router import router_for
from hardware_mcp.federation.runs.audit import SharedAuditTrail
from hardware_mcp.federation.runs.benches import GatewayBenches
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.secrets import Secret
from hardware_mcp.runs.repository import RepositoryFactory, RunRepository

if TYPE_CHECKING:
    from hardware_mcp.federation.cluster.forwarding import Forwarder


class Federation:
    """The API's `FederationPort`. PostgreSQL's library is imported only if there is a `database`."""

    def __init__(
        self,
        kernel: Kernel,
        tokens: Tokens,
        instance: str,
        service: Callable[[], Service],
        database: Secret | None,
    ) -> None:
        """The service is made afterwards, since its runs need the benches."""
        self._service, self._cluster, self.audit = service, None, None
        self._forwarder: Forwarder | None = None
        self.repository: RepositoryFactory = RunRepository
        if database:
            from hardware_mcp.federation.cluster.cluster import Cluster
            from hardware_mcp.federation.cluster.repositories import ReaderRepository

            self._cluster = cluster = Cluster(kernel, tokens, database)
            self.audit, self.repository = (
                SharedAuditTrail(kernel, cluster),
                partial(ReaderRepository, cluster),
            )
        store = self._cluster.store if self._cluster else SqliteStore(kernel.policy.root)
        self.gateway = Gateway(kernel, store, instance, self._handle)
        self._membership = Membership(self.gateway)
        self.registration = Registration(self.gateway, self._membership)
        self.run_benches = GatewayBenches(self.gateway, self._cluster)
        self.fetch_artifacts = self.run_benches.transport.fetch_artifacts
        self.full_name, self.stops_recorded = self.gateway.directory.full_name, self.gateway.outbox.sync

    async def start(self, after_runs: AsyncExitStack) -> None:
        """The stack is given what must end after the runs have been stored."""
        after_runs.push_async_callback(self.gateway.store.close)
        after_runs.push_async_callback(self._membership.close)
        if self._cluster:
            after_runs.push_async_callback(self._cluster.close)
        await self._membership.start()

    async def join_cluster(self, before_runs: AsyncExitStack) -> None:
        """Once there is a service. The stack is given what must end before the runs are suspended."""
        if self._cluster:
            from hardware_mcp.federation.cluster.failover import Failover
            from hardware_mcp.federation.cluster.forwarding import Forwarder

            self._forwarder = Forwarder(self._service(), self._cluster)
            failover = Failover(self._service(), self._cluster, self._forwarder)
            before_runs.push_async_callback(failover.close)
            await failover.start()

    async def dispatch(
        self, operation: Operation[RequestT, ResultT], caller: Caller, request: RequestT
    ) -> ResultT:
        # What has come through one gateway is never passed on, so no request can go round in a loop.
        if caller.gateway or not self.gateway.directory.remote:
            return await self._handle(Call(operation, caller, request))
        return cast(ResultT, await router_for(operation)(Routed(operation, caller, request, self.gateway)))

    async def _handle(self, call: Call[RequestT, ResultT]) -> ResultT:
        if self._forwarder:
            return await self._forwarder.handle(call)
        return await call.operation.handler(self._service(), call.caller, call.request)

    async def reload(self) -> None:
        await self._membership.load(secrets_too=True)

    def unwrap(self, event: Event) -> Event:
        return events.unwrap(self.gateway.directory, event)

    def benches(self) -> list[BenchStatus]:
        return self._membership.statuses()
