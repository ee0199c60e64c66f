"""Every place where a `sila2` section and capabilities.yaml disagree."""

from collections.abc import Iterator

from hardware_mcp.bridges.mapping.check import Found, arguments, mismatches, parameters, writes
from hardware_mcp.bridges.mapping.options import parameters_in
from hardware_mcp.bridges.sila2.options import SilaOptions, Switch
from hardware_mcp.model.capabilities import Parameter
from hardware_mcp.model.protocol import Mismatch, TypeFiles


def check(files: TypeFiles) -> Iterator[Mismatch]:
    return mismatches(files, _parameters)


def _parameters(options: SilaOptions, files: TypeFiles) -> Found:
    if options.feed:
        yield from arguments(("feed", "parameters"), parameters_in(options.feed.parameters), ())
    for keys, name, write in writes(options, files):
        declared = parameters(files.capabilities, name)
        if not isinstance(write, Switch):
            yield from arguments((*keys, "parameters"), parameters_in(write.parameters), declared)
        elif declared["value"].type != "boolean":
            yield keys, "Only a boolean is set with `when_true` and `when_false`."
        else:
            yield from arguments(
                keys, parameters_in([write.when_true.parameters, write.when_false.parameters]), ()
            )
        for key, spec in declared.items():
            if spec.type == "file":
                yield keys, f"{key} is a file, which this driver cannot send."
            elif isinstance(spec, Parameter) and spec.optional and spec.default is None:
                yield keys, f"SiLA has no optional parameters. Give {key} a default."
