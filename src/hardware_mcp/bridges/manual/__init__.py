"""`driver: manual`: each write is an instruction to a person, or a task for a robot."""

from hardware_mcp.bridges.manual.check import check_properties, check_writes, tasks
from hardware_mcp.bridges.manual.driver import ManualDriver
from hardware_mcp.bridges.manual.options import HandsConnection, ManualOptions
from hardware_mcp.bridges.mapping.check import bridge_info

INFO = bridge_info(
    ManualOptions,
    HandsConnection,
    ManualDriver,
    check_properties,
    check_writes,
    timeout_s=lambda files: 2.0,
    tasks=tasks,
    caveat="A person or a robot works this instrument, and nothing here senses it. Success means that they "
    "reported the step done. A reading is what was last entered or confirmed, not a measurement made now. "
    "An action can take as long as a person needs to come.",
)
