"""`driver: sila2`: the properties and commands of a SiLA 2 server."""

from hardware_mcp.bridges.sila2.check import check
from hardware_mcp.bridges.sila2.driver import SilaDriver
from hardware_mcp.bridges.sila2.options import SilaConnection, SilaOptions
from hardware_mcp.model.protocol import DriverInfo

INFO = DriverInfo(
    options=SilaOptions,
    connection=SilaConnection,
    create=SilaDriver,
    check=check,
    can_halt=lambda files: files.options.halt is not None,
    timeout_s=lambda files: files.options.timeout_ms / 1000,
    extra="sila2",
)
