"""The parts of a gateway that its routes and its runs use."""

import asyncio

from hardware_mcp.federation.gateway.action_ids import ActionIds
from hardware_mcp.federation.gateway.client import Handler, LocalClient
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.outbox import Outbox
from hardware_mcp.federation.gateway.store import Store
from hardware_mcp.federation.gateway.transfers import LabwareTransfers
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.tasks import Tasks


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
