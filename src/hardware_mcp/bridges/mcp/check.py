"""Every place where an `mcp` section and capabilities.yaml disagree."""

from collections.abc import Iterator

from hardware_mcp.bridges.mapping.check import Found, arguments, mismatches, parameters, switch, writes
from hardware_mcp.bridges.mapping.options import parameters_in
from hardware_mcp.bridges.mcp.options import McpOptions, Switch
from hardware_mcp.model.protocol import Mismatch, TypeFiles


def check(files: TypeFiles) -> Iterator[Mismatch]:
    return mismatches(files, _arguments)


def _arguments(options: McpOptions, files: TypeFiles) -> Found:
    for key, query in options.get.items():
        yield from arguments(("get", key, "arguments"), parameters_in(query.arguments), ())
    for keys, name, write in writes(options, files):
        declared = parameters(files.capabilities, name)
        if isinstance(write, Switch):
            yield from switch(keys, declared["value"], write.when_true.arguments, write.when_false.arguments)
        else:
            yield from arguments((*keys, "arguments"), parameters_in(write.arguments), declared)
