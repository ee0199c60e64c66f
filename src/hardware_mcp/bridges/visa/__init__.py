"""`driver: visa`: SCPI over any VISA resource."""

from hardware_mcp.bridges.mapping.info import bridge_info
from hardware_mcp.bridges.visa.check import check_discovery, check_queries, check_writes
from hardware_mcp.bridges.visa.driver import VisaDriver
from hardware_mcp.bridges.visa.options import VisaConnection, VisaOptions

INFO = bridge_info(
    VisaOptions,
    VisaConnection,
    VisaDriver,
    check_queries,
    check_writes,
    check_discovery=check_discovery,
    extra="visa",
)
