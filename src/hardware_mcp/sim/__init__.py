"""The public interface for those who write a simulator, or question one in a test."""

from hardware_mcp.model.clock import Clock
from hardware_mcp.sim.conformance import conformance
from hardware_mcp.sim.control import RemoteSimulator
from hardware_mcp.sim.labware import Contents, Labware, Tip
from hardware_mcp.sim.lines import LineSimulator
from hardware_mcp.sim.panel import PanelSimulator
from hardware_mcp.sim.simulator import Simulator, fault
from hardware_mcp.sim.world import World

__all__ = [
    "Clock",
    "Contents",
    "Labware",
    "LineSimulator",
    "PanelSimulator",
    "RemoteSimulator",
    "Simulator",
    "Tip",
    "World",
    "conformance",
    "fault",
]
