"""The parts of a gateway that its routes and its runs use."""

import asyncio

from hardware_mcp.api.operation import RequestT, ResultT
from hardware_mcp.federation.gateway.action_ids import ActionIds
from hardware_mcp.federation.gateway.client import Handler, LocalClient
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.link import Call
from hardware_mcp.federation.gateway.outbox import Outbox
from hardware_mcp.federation.gateway.store import Store
from hardware_mcp.federation.gateway.transfers import LabwareTransfers
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.errors import Refused


class Gateway:
    def __init__(self, kernel: Kernel, store: Store, instance: str, handle: Handler) -> None:
        self.kernel, self.store, self.instance, self.tasks = kernel, store, instance, Tasks()
        self.directory = Directory(LocalClient(kernel, handle))
        self.outbox = Outbox(store, self.tasks)
        self.action_ids = ActionIds(kernel, self.directory, store)
        self.transfers = LabwareTransfers(self.directory, store, self.tasks)
        self.barcode_lock = asyncio.Lock()
        """Held from seeing that no bench has a barcode until one has it."""
        self.artifact_benches: dict[str, str] = {}
        """The benches on which the last few artifacts were found."""

    async def call_for_run(self, bench: str, call: Call[RequestT, ResultT]) -> ResultT:
        """A run waits for a bench that has too much to do, as it does for a busy device."""
        try:
            return await self.directory.require(bench).call(call)
        except Refused as refusal:
            if refusal.code == "rate_limited":
                refusal.code = "device_busy"
            raise
