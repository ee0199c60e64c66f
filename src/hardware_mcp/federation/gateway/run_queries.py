"""What a gateway asks of its own runs. These operations are offered to no caller."""

from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import Cluster
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.record import Result
from hardware_mcp.runs.summaries import DeviceInRun


class DeviceRunsRequest(Request):
    device: str
    """As BENCH/NAME."""


class DeviceRuns(Result):
    runs: list[DeviceInRun]


@operation("viewer", cluster=Cluster.READS_RUNS)
async def device_runs(service: Service, caller: Caller, request: DeviceRunsRequest) -> DeviceRuns:
    return DeviceRuns(runs=service.runs.using(caller, request.device))
