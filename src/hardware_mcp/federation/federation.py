"""Puts together a daemon's runs: on its own devices, across benches, and shared with other gateways."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

from hardware_mcp.api.auth import Tokens
from hardware_mcp.api.operation import Operation
from hardware_mcp.campaigns import execution
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.routes.table import with_benches
from hardware_mcp.federation.runs.bench_client import GatewayLab
from hardware_mcp.federation.runs.operations import with_gateway_runs
from hardware_mcp.federation.runs.sites import Sites
from hardware_mcp.federation.runs.survey import Surveyor
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.results.service import Results
from hardware_mcp.runs.procedures import Procedures
from hardware_mcp.runs.service import Runs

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
        self._gateway, self._cluster, sites = gateway, cluster, Sites(gateway)
        self.lab = GatewayLab(sites, Surveyor(sites), cluster)
        self.runs = Runs(self.lab, cluster.reader() if cluster else None)
        self.results = Results(gateway.kernel, self.runs, sites.fetch)
        self.procedures = Procedures(gateway.kernel.policy.root, self.runs)
        self.lab.performers["run"] = partial(execution.carry_out, self.runs, self.results)

    async def start(self, before_kernel: AsyncExitStack, after_kernel: AsyncExitStack) -> None:
        """Each stack is given what must end before, or after, the kernel does."""
        if self._cluster:
            after_kernel.push_async_callback(self._cluster.close)
        after_kernel.push_async_callback(self.runs.close)
        before_kernel.push_async_callback(self.runs.stand_still)
        before_kernel.push_async_callback(self.results.close)
        if self._cluster:
            before_kernel.push_async_callback(self._cluster.stand_still)
            await self._cluster.start(self.runs, self.results)

    def routed(self, operations: Mapping[str, Operation], tokens: Tokens) -> dict[str, Operation]:
        """Each operation on its way to the benches, and to the gateway that conducts the runs."""
        kernel, parts = self._gateway.kernel, self._parts
        if self._cluster:
            from hardware_mcp.federation.cluster.forwarding import Passing

            passing = Passing(kernel, self._cluster, self.runs, self.procedures)
            operations, parts = passing.around(operations), passing.parts
        return with_gateway_runs(with_benches(operations, self._gateway), kernel, tokens, parts)

    async def _parts(self, caller: Caller, device: str) -> list[Json]:
        return self.runs.part_of(caller, device)
