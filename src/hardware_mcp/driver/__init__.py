"""The public interface for those who write a driver."""

from hardware_mcp.driver.instrument import Instrument
from hardware_mcp.driver.interface import Args, Context, Driver, LinkError, Result, Setup, Value
from hardware_mcp.driver.link import Link
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused
from hardware_mcp.model.protocol import Connection, DriverInfo, Mismatch
from hardware_mcp.model.schema import Section

__all__ = [
    "Args",
    "Connection",
    "Context",
    "DeviceFault",
    "Driver",
    "DriverInfo",
    "Instrument",
    "Link",
    "LinkError",
    "Mismatch",
    "OutcomeUnknown",
    "Refused",
    "Result",
    "Section",
    "Setup",
    "Value",
]
