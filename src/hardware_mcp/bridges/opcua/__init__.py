"""`driver: opcua`: variables and methods of an OPC UA server, and the units and programs of LADS."""

from hardware_mcp.bridges.opcua.check import check
from hardware_mcp.bridges.opcua.driver import OpcUaDriver
from hardware_mcp.bridges.opcua.options import OpcUaConnection, OpcUaOptions
from hardware_mcp.model.protocol import DriverInfo

INFO = DriverInfo(
    options=OpcUaOptions,
    connection=OpcUaConnection,
    create=OpcUaDriver,
    check=check,
    can_halt=lambda files: files.options.halt is not None,
    timeout_s=lambda files: files.options.timeout_ms / 1000,
    extra="opcua",
)
