"""Puts together a daemon's runs: on its own devices, across benches, and shared with other gateways."""

from contextlib import AsyncExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from hardware_mcp.api.auth import Tokens
from hardware_mcp.api.federation_port import BenchStatus, Invitation, Joined, JoinRequest
from hardware_mcp.api.operation import AnyOperation, Operation, RequestT, ResultT
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.campaigns.execution import execute_step
from hardware_mcp.federation.gateway import events, registration
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.routes.request import Asked
from hardware_mcp.federation.routes.table import router_for
from hardware_mcp.federation.runs.audit import SharedAuditTrail
from hardware_mcp.federation.runs.benches import GatewayBenches
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.alerts import Unattended
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.model.lab import HERE
from hardware_mcp.model.record import Record
from hardware_mcp.results.service import Results
from hardware_mcp.runs.procedures import Procedures
from hardware_mcp.runs.service import Runs
from hardware_mcp.runs.step_execution import Performer

if TYPE_CHECKING:
    from hardware_mcp.federation.cluster.cluster import Cluster


def cluster_of(kernel: Kernel, tokens: Tokens) -> "Cluster | None":
    """PostgreSQL's library is imported only by a lab that has a database."""
    if (database := kernel.policy.settings.database) is None:
        return None
    from hardware_mcp.federation.cluster.cluster import Cluster

    return Cluster(kernel, tokens, database)


class Experiments:
    def __init__(self, gateway: Gateway, cluster: "Cluster | None") -> None:
        kernel, benches, self._cluster = gateway.kernel, GatewayBenches(gateway, cluster), cluster
        performers: dict[str, Performer] = {
            "run": lambda run, step: execute_step(self.runs, self.results, run, step)
        }
        shared = (SharedAuditTrail(kernel, cluster), cluster.reader) if cluster else ()
        self.runs: Runs = Runs(kernel, performers, benches, *shared)
        self.results: Results = Results(kernel, self.runs, benches.transport.fetch_artifacts)
        self.procedures = Procedures(kernel.policy.root, self.runs)

    async def start(self, before_kernel: AsyncExitStack, after_kernel: AsyncExitStack) -> None:
        """Each stack is given what must end before, or after, the kernel does."""
        if self._cluster:
            after_kernel.push_async_callback(self._cluster.close)
        after_kernel.push_async_callback(self.runs.close)
        before_kernel.push_async_callback(self.runs.suspend)
        before_kernel.push_async_callback(self.results.close)
        if self._cluster:
            before_kernel.push_async_callback(self._cluster.stand_still)
            await self._cluster.start(self.runs, self.results)


class Federation:
    """The API's `FederationPort`."""

    def __init__(self, service: Service, gateway: Gateway, cluster: "Cluster | None") -> None:
        self.gateway, self._service = gateway, service

        def bound(name: str) -> AnyOperation:
            async def handler(_: object, caller: Caller, request: object) -> Json:
                result = await service.operations[name].handler(service, caller, request)
                return result.to_json() if isinstance(result, Record) else result

            return replace(service.operations[name], handler=handler)

        operations = {name: bound(name) for name in service.operations}
        self._parts = self._own_parts
        if cluster:
            from hardware_mcp.federation.cluster.forwarding import Passing

            passing = Passing(service.kernel, cluster, service.runs, service.procedures)
            operations, self._parts = passing.around(operations), passing.parts
        self._here = gateway.directory.here.operations = operations

    async def dispatch(
        self, operation: Operation[RequestT, ResultT], caller: Caller, request: RequestT
    ) -> ResultT:
        # What has come through one gateway is never passed on, so no request can go round in a loop.
        if caller.gateway or operation.route is Route.LOCAL or not self.gateway.directory.benches:
            return await self._here[operation.name].handler(None, caller, request)
        params = request.model_dump(exclude_unset=True, warnings=False)
        told = await router_for(operation)(Asked(self.gateway, caller, operation.name, request, params))
        if operation.name != "describe" or "bench" not in told or "device" not in told:
            return told
        device = f"{told['bench']}/{told['device'].removeprefix(told['bench'] + '/')}"
        found = await self._parts(caller, device)
        found += filter(
            None, [told.get("run"), *told.get("other_runs", ())] if told["bench"] != HERE or not found else ()
        )
        return told | {"run": found[0] if found else None, "other_runs": found[1:6]}

    async def _own_parts(self, caller: Caller, device: str) -> list[Json]:
        return [part.to_json() for part in self._service.runs.using(caller, device)]

    async def reload(self) -> None:
        await self.gateway.load(secrets_too=True)

    async def stops_recorded(self) -> bool:
        return await self.gateway.debts.sync()

    def unwrap(self, event: Event) -> Event:
        return events.unwrapped(self.gateway.directory, event)

    def unattended(self) -> list[Unattended]:
        return self.gateway.unattended()

    def full_name(self, device: str) -> str:
        return self.gateway.directory.full_name(device)

    def benches(self) -> list[BenchStatus]:
        return registration.benches(self.gateway)

    async def invite(self, caller: Caller, name: str, ttl_s: float) -> Invitation:
        return await registration.invite(self.gateway, caller, name, ttl_s)

    async def require_invitation(self, code: str) -> None:
        await registration.invitation(self.gateway, code)

    async def join(self, code: str, request: JoinRequest) -> Joined:
        return await registration.join(self.gateway, code, request)

    async def remove(self, caller: Caller, bench: BenchStatus) -> None:
        await registration.remove(self.gateway, caller, bench.name)
