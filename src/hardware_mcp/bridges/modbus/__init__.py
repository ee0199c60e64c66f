"""`driver: modbus`: coils and registers, over TCP or RTU."""

from hardware_mcp.bridges.mapping.info import bridge_info
from hardware_mcp.bridges.modbus.check import check_reads, check_writes
from hardware_mcp.bridges.modbus.driver import ModbusDriver
from hardware_mcp.bridges.modbus.options import ModbusConnection, ModbusOptions

INFO = bridge_info(ModbusOptions, ModbusConnection, ModbusDriver, check_reads, check_writes, extra="modbus")
