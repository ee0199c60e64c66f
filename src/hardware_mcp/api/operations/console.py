"""The operations that people need and agents do not. None of them is a tool."""

from hardware_mcp.api.operation import Operation
from hardware_mcp.api.operations import audit, curves, drafting, overview
from hardware_mcp.api.operations.inbox import Inbox
from hardware_mcp.api.service import Service
from hardware_mcp.results.service import Results


def console_operations(service: Service, results: Results) -> dict[str, Operation]:
    inbox = Inbox(service)
    operations = [
        inbox.operation,
        *overview.operations(service.kernel, inbox.count),
        *audit.operations(service.kernel.journal),
        *drafting.operations(service),
        *curves.operations(service.runs, results),
    ]
    return {each.name: each for each in operations}
