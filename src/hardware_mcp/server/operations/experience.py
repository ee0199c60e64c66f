"""The operations of the experience loop."""

from hardware_mcp.experience import Experience
from hardware_mcp.server.operation import Operation


def operations(experience: Experience) -> list[Operation]:
    return []
