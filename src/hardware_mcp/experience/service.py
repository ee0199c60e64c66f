"""The experience loop as the daemon holds it."""

from typing import Any

from hardware_mcp.experience import advice
from hardware_mcp.experience.files import Shelf
from hardware_mcp.model.errors import Json
from hardware_mcp.model.policy import DevicePolicy


class Experience:
    def __init__(self, kernel: Any) -> None:
        self.shelf = Shelf(kernel.policy.root)

    def describe(self, policy: DevicePolicy, query: str | None = None) -> Json:
        return advice.describe(self.shelf, policy, query)

    def explaining(self, policy: DevicePolicy, record: Json) -> list[Json]:
        return advice.explaining(self.shelf, policy, record)

    async def close(self) -> None:
        pass
