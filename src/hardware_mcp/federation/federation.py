"""Puts a gateway together: its benches, its routes, and the cluster if it shares a database."""

from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import cast

from hardware_mcp.api.auth import Tokens
from hardware_mcp.api.operation import Operation, RequestT, ResultT
from hardware_mcp.api.service import Service
from hardware_mcp.federation.gateway import artifacts
from hardware_mcp.federation.gateway.follower import GATEWAY_CALLER
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Call
from hardware_mcp.federation.gateway.membership import Membership
from hardware_mcp.federation.gateway.registration import Registration
from hardware_mcp.federation.gateway.store import SqliteStore
from hardware_mcp.federation.routes.routed import Routed
from hardware_mcp.federation.routes.router import router_for
from hardware_mcp.federation.runs.benches import GatewayBenches
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.secrets import Secret
from hardware_mcp.runs.repository import RepositoryFactory, RunRepository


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
        self._service, self._cluster, self._forwarder, self.audit = service, None, None, None
        self.repository: RepositoryFactory = RunRepository
        if database:
            from hardware_mcp.federation.cluster.cluster import Cluster
            from hardware_mcp.federation.cluster.forwarding import Forwarder
            from hardware_mcp.federation.cluster.repositories import ReaderRepository, SharedAuditTrail

            self._cluster = cluster = Cluster(kernel, tokens, database)
            self._forwarder, self.audit = Forwarder(service, cluster), SharedAuditTrail(kernel, cluster)
            self.repository = partial(ReaderRepository, cluster)
        store = self._cluster.store if self._cluster else SqliteStore(kernel.policy.root)
        self.gateway = gateway = Gateway(kernel, store, instance, self._handle)
        self._membership = Membership(gateway)
        self.registration = Registration(gateway, self._membership)
        self.run_benches = GatewayBenches(gateway, self._cluster.permit if self._cluster else None)
        self.full_name, self.unwrap = gateway.directory.full_name, gateway.directory.unwrap
        self.benches, self.stops_recorded = self._membership.statuses, gateway.outbox.sync

    async def start(self, after_runs: AsyncExitStack) -> None:
        """The stack is given what must end after the runs have been stored."""
        after_runs.push_async_callback(self.gateway.store.close)
        after_runs.push_async_callback(self._membership.close)
        if self._cluster:
            after_runs.push_async_callback(self._cluster.close)
        await self._membership.start()

    async def join_cluster(self, before_runs: AsyncExitStack) -> None:
        """Once there is a service. The stack is given what must end before the runs are suspended."""
        if self._cluster and self._forwarder:
            from hardware_mcp.federation.cluster.failover import Failover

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

    async def fetch_artifacts(self, artifact_ids: Iterable[str]) -> None:
        directory = self.gateway.directory
        for artifact_id in artifact_ids if directory.remote else ():
            with suppress(Refused):
                await artifacts.copy_to(directory.local, directory, GATEWAY_CALLER, artifact_id)
