"""`driver: python`: the type's own driver.py, in the daemon or in a worker process."""

from hardware_mcp.bridges.python.check import can_halt, check
from hardware_mcp.bridges.python.loader import create
from hardware_mcp.bridges.python.options import PythonConnection, PythonOptions
from hardware_mcp.model.protocol import DriverInfo

INFO = DriverInfo(
    options=PythonOptions,
    connection=PythonConnection,
    create=create,
    check=check,
    can_halt=can_halt,
    timeout_s=lambda files: files.options.timeout_ms / 1000,
)
