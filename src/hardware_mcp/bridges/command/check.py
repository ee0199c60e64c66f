"""Every place where a `command` section and capabilities.yaml disagree."""

from collections.abc import Iterator, Mapping

from hardware_mcp.bridges.command.options import CommandOptions, Query
from hardware_mcp.bridges.line.check import alteration, pattern
from hardware_mcp.bridges.line.options import ValueMap
from hardware_mcp.bridges.line.values import Template
from hardware_mcp.bridges.mapping.check import Found, Keys, arguments, mismatches, parameters, writes
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.protocol import Mismatch, TypeFiles


def check(files: TypeFiles) -> Iterator[Mismatch]:
    return mismatches(files, _queries, _writes)


def _queries(options: CommandOptions, files: TypeFiles) -> Found:
    queries: dict[Keys, Query] = {("get", name): query for name, query in options.get.items()}
    for keys, query in (queries | ({("serial",): options.serial} if options.serial else {})).items():
        yield from _args((*keys, "args"), query.args, {}, {})
        yield from (wrong := list(pattern((*keys, "expect"), query.expect)))
        if (query.expect is None) == (query.field is None):
            yield keys, "Give either `expect` or `field`."
        elif query.expect is not None and not wrong and "value" not in Pattern(query.expect).kinds:
            yield (*keys, "expect"), "It needs {value} where the reading stands."


def _writes(options: CommandOptions, files: TypeFiles) -> Found:
    for keys, name, write in writes(options, files):
        yield from _args(
            (*keys, "args"),
            write.args or [],
            parameters(files.capabilities, name),
            write.maps if name else {},
        )
        yield from pattern((*keys, "expect"), write.expect if name else None)


def _args(keys: Keys, args: list[str], declared: Mapping[str, ValueSpec], maps: dict[str, ValueMap]) -> Found:
    try:
        fields = [field for each in args for field in Template(each).fields]
    except ValueError as error:
        yield keys, str(error)
        return
    yield from arguments(keys, [name for name, _ in fields], declared)
    for name, spec in (
        field for field in fields if field[0] in declared and declared[field[0]].type != "file"
    ):
        if problem := alteration(declared[name], spec, maps.get(name)):
            yield keys, f"{name}: {problem}"
