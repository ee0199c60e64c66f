"""`driver: visa`: SCPI over any VISA resource."""

from hardware_mcp.bridges.visa.check import check
from hardware_mcp.bridges.visa.driver import VisaDriver
from hardware_mcp.bridges.visa.options import VisaConnection, VisaOptions
from hardware_mcp.model.protocol import DriverInfo

INFO = DriverInfo(
    options=VisaOptions,
    connection=VisaConnection,
    create=VisaDriver,
    check=check,
    can_halt=lambda files: files.options.halt is not None,
    timeout_s=lambda files: files.options.timeout_ms / 1000,
    extra="visa",
)
