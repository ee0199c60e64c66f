"""The operations that people need and agents do not. None of them is a tool."""

from hardware_mcp.experiments.results.service import Results
from hardware_mcp.server.operation import Operation
from hardware_mcp.server.operations import curves, drafting, overview, trail
from hardware_mcp.server.operations.inbox import Inbox
from hardware_mcp.server.service import Service


def console_operations(service: Service, results: Results) -> dict[str, Operation]:
    inbox = Inbox(service)
    operations = [
        inbox.operation,
        *overview.operations(service.kernel, inbox.count),
        *trail.operations(service.kernel.journal),
        *drafting.operations(service),
        *curves.operations(service.runs, results),
    ]
    return {each.name: each for each in operations}
