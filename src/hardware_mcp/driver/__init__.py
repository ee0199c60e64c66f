"""The public interface for those who write a driver."""

from hardware_mcp.driver.instrument import Instrument
from hardware_mcp.driver.interface import Args, Context, Driver, LinkError, Result, Setup, Value
from hardware_mcp.driver.link import Link
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused

__all__ = [
    "Args",
    "Context",
    "DeviceFault",
    "Driver",
    "Instrument",
    "Link",
    "LinkError",
    "OutcomeUnknown",
    "Refused",
    "Result",
    "Setup",
    "Value",
]
