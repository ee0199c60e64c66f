"""`driver: opcua`: variables and methods of an OPC UA server, and the units and programs of LADS."""

from hardware_mcp.bridges.mapping.info import bridge_info
from hardware_mcp.bridges.opcua.check import check_reads, check_writes
from hardware_mcp.bridges.opcua.driver import OpcUaDriver
from hardware_mcp.bridges.opcua.options import OpcUaConnection, OpcUaOptions

INFO = bridge_info(OpcUaOptions, OpcUaConnection, OpcUaDriver, check_reads, check_writes, extra="opcua")
