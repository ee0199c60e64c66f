"""A twin: the real driver against a simulator in this process, on a fast clock of its own."""

from dataclasses import dataclass
from pathlib import Path
from weakref import WeakSet

from hardware_mcp.driver.interface import Driver, Reporter
from hardware_mcp.driver.loading import create_driver
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.protocol import Connection
from hardware_mcp.sim.derived import DerivedSimulator
from hardware_mcp.sim.loading import connection_to, make_simulator, why_derived
from hardware_mcp.sim.simulator import Simulator
from hardware_mcp.sim.world import World

SPEED = 100


@dataclass(frozen=True, eq=False)
class Twin:
    policy: DevicePolicy
    lab: Path
    simulator: Simulator
    connection: Connection | None

    @property
    def clock(self) -> Clock:
        return self.simulator.clock

    @property
    def derived(self) -> bool:
        return isinstance(self.simulator, DerivedSimulator)

    async def driver(self, report: Reporter) -> Driver:
        """A new driver, not yet opened. The simulator keeps its state from one to the next."""
        if isinstance(self.simulator, DerivedSimulator):
            return self.simulator
        assert self.connection
        return await create_driver(self.policy, self.connection, self.lab, self.clock, report)

    async def close(self) -> None:
        running.discard(self)
        await self.simulator.stop()


running: WeakSet[Twin] = WeakSet()
"""The twins of this process. The standard cases find here the derived ones that the kernel has started."""


async def start_twin(policy: DevicePolicy, lab: Path, world: World | None = None) -> Twin:
    """Raises Refused if the type's simulator is broken."""
    clock = Clock(SPEED)
    if why_derived(policy.type):
        twin = Twin(policy, lab, DerivedSimulator(policy, clock), None)
    else:
        folder = policy.type.files.folder
        simulator = make_simulator(
            folder, policy.name, policy.card.serial, clock, policy.connection.simulator, world
        )
        twin = Twin(policy, lab, simulator, connection_to(policy.type, await simulator.start()))
    running.add(twin)
    return twin
