"""`driver: command`: a vendor's command-line program, run with a list of arguments and never a shell."""

from hardware_mcp.bridges.command.driver import CommandDriver
from hardware_mcp.bridges.command.options import CommandOptions, Query
from hardware_mcp.bridges.line.check import pattern, reading_pattern, templates
from hardware_mcp.bridges.mapping.check import Keys, Problems, bridge_info, writes
from hardware_mcp.bridges.mapping.program import ProgramConnection
from hardware_mcp.model.protocol import TypeFiles


def _check(options: CommandOptions, files: TypeFiles) -> Problems:
    queries: dict[Keys, Query] = {("get", name): query for name, query in options.get.items()}
    for keys, query in (queries | ({("serial",): options.serial} if options.serial else {})).items():
        yield from templates((*keys, "args"), query.args, {}, {})
        if (query.expect is None) == (query.field is None):
            yield from pattern((*keys, "expect"), query.expect)
            yield keys, "Give either `expect` or `field`."
        elif query.expect is not None:
            yield from reading_pattern((*keys, "expect"), query.expect)
    for keys, name, write, declared in writes(options, files):
        yield from templates((*keys, "args"), write.args or [], declared, write.maps if name else {})
        yield from pattern((*keys, "expect"), write.expect if name else None)


INFO = bridge_info(CommandOptions, ProgramConnection, CommandDriver, _check)
