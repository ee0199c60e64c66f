"""`driver: sila2`: the properties and commands of a SiLA 2 server."""

from hardware_mcp.bridges.mapping.check import Problems, bridge_info, check_calls, unsendable, writes
from hardware_mcp.bridges.sila2.driver import SilaDriver
from hardware_mcp.bridges.sila2.options import SilaConnection, SilaOptions
from hardware_mcp.model.protocol import TypeFiles


def _check(options: SilaOptions, files: TypeFiles) -> Problems:
    yield from check_calls(options, files, "parameters")
    for write in writes(options, files):
        yield from unsendable(write.keys, write.parameters)


INFO = bridge_info(SilaOptions, SilaConnection, SilaDriver, _check, extra="sila2")
