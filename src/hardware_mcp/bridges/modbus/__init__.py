"""`driver: modbus`: coils and registers, over TCP or RTU."""

from hardware_mcp.bridges.modbus.check import check
from hardware_mcp.bridges.modbus.driver import ModbusDriver
from hardware_mcp.bridges.modbus.options import ModbusConnection, ModbusOptions
from hardware_mcp.model.protocol import DriverInfo

INFO = DriverInfo(
    options=ModbusOptions,
    connection=ModbusConnection,
    create=ModbusDriver,
    check=check,
    can_halt=lambda files: files.options.halt is not None,
    timeout_s=lambda files: files.options.timeout_ms / 1000,
    extra="modbus",
)
