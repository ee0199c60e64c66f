"""Every place where a `line` section and capabilities.yaml disagree."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction

from hardware_mcp.bridges.line.options import Command, LineOptions, ValueMap, Write
from hardware_mcp.bridges.line.values import Template, wire_text
from hardware_mcp.bridges.mapping.check import (
    Found,
    Keys,
    arguments,
    condition,
    mismatches,
    parameters,
    scope,
)
from hardware_mcp.driver.framing import frame
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.model.capabilities import Parameter, ValueSpec
from hardware_mcp.model.conditions import compile_condition
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.protocol import Mismatch, TypeFiles

_KINDS = {"number": (int, float), "integer": (int,), "boolean": (bool,), "string": (str,), "file": ()}


def check(files: TypeFiles) -> Iterator[Mismatch]:
    options: LineOptions = files.options
    yield from mismatches(files, _replies, _queries, _writes, _others)
    if discovery := files.protocol.question:
        found = [*framed(("send",), discovery.send, options), *pattern(("expect",), discovery.expect)]
        for keys, message in found:
            yield Mismatch("protocol.yaml", ("discovery", *keys), message)


def _replies(options: LineOptions, files: TypeFiles) -> Found:
    for index, text in enumerate(options.errors):
        yield from pattern(("error",) if isinstance(options.error, str) else ("error", index), text)
    if options.error_codes and not options.errors:
        yield ("error_codes",), "These need an `error` pattern, such as 'ERR {code}'."
    for index, text in enumerate(options.unsolicited):
        yield from (wrong := list(pattern(("unsolicited", index), text)))
        if not wrong and not Pattern(text).has_fixed_text:
            yield ("unsolicited", index), "This would pass over every reply. Give it some fixed text."
    for key in ("terminator", "reply_terminator"):
        if not (getattr(options, key) or "").isascii():
            yield (key,), "A terminator is made of ASCII characters."
        elif re.search(r"\\[rn]", getattr(options, key) or ""):
            yield (key,), 'Write it in double quotes, as in "\\r\\n". Otherwise the backslash itself is sent.'


def _queries(options: LineOptions, files: TypeFiles) -> Found:
    for name, query in options.get.items():
        keys = ("get", name)
        yield from _command((*keys, "send"), query.send, {}, {}, options)
        yield from (wrong := list(pattern((*keys, "expect"), query.expect)))
        if not wrong and "value" not in Pattern(query.expect).kinds:
            yield (*keys, "expect"), "It needs {value} where the reading stands."
        if spec := files.capabilities.properties.get(name):
            yield from value_map((*keys, "map"), query.map, spec)


def _writes(options: LineOptions, files: TypeFiles) -> Found:
    capabilities = files.capabilities
    for name, setter in options.set.items():
        if spec := capabilities.properties.get(name):
            yield from _write(("set", name), name, setter, {"value": setter.map}, files)
            yield from value_map(("set", name, "map"), setter.map, spec)
    for name, action in options.actions.items():
        if name not in capabilities.actions:
            continue
        yield from _write(("actions", name), name, action, action.maps, files)
        for field, mapping in action.maps.items():
            keys = ("actions", name, "maps", field)
            if parameter := capabilities.actions[name].parameters.get(field):
                yield from value_map(keys, mapping, parameter)
            elif not re.search(rf"\{{{field}[:}}]", action.expect or ""):
                yield keys, f"{field} is neither a parameter nor a field of the reply."


def _others(options: LineOptions, files: TypeFiles) -> Found:
    commands: dict[str, Command | None] = {"halt": options.halt, "feed": options.feed}
    for key, command in commands.items():
        if command:
            yield from _command((key, "send"), command.send, {}, {}, options)
            yield from pattern((key, "expect"), command.expect)
    for index, alarm in enumerate(options.alarms):
        keys, names = ("alarms", index, "when"), scope(files.capabilities)
        yield from (wrong := list(condition(keys, alarm.when, names)))
        if not wrong and len(compile_condition(alarm.when, names).names) != 1:
            yield keys, "An alarm reads exactly one property."


def _write(keys: Keys, name: str, write: Write, maps: dict[str, ValueMap], files: TypeFiles) -> Found:
    declared = parameters(files.capabilities, name)
    yield from _command((*keys, "send"), write.send, declared, maps, files.options)
    yield from pattern((*keys, "expect"), write.expect)


def _command(
    keys: Keys, text: str, declared: Mapping[str, ValueSpec], maps: dict[str, ValueMap], options: LineOptions
) -> Found:
    try:
        fields = Template(text).fields
    except ValueError as error:
        yield keys, str(error)
        return
    yield from framed(keys, re.sub(r"\{\w+(:[^{}]*)?\}", "0", text), options)
    yield from arguments(keys, [name for name, _ in fields], declared)
    for name, spec in fields:
        if name in declared and (problem := alteration(declared[name], spec, maps.get(name))):
            yield keys, f"{name}: {problem}"


def alteration(declared: ValueSpec, spec: str, mapping: ValueMap | None) -> str | None:
    """Why the wire would not carry the value that the limits judged."""
    if declared.type == "file":
        return "A file does not fit in a line. Use `driver: python`."
    if isinstance(declared, Parameter) and declared.optional and declared.default is None:
        return "A command cannot leave a field out. Give the parameter a default."
    if spec and (mapping or declared.type == "string"):
        return "Text and mapped values take no format."
    if choices := [True, False] if declared.type == "boolean" else declared.enum:
        lost = [each for each in choices if wire_text(each, spec, mapping) is None]
        return f"The value {quoted(lost[0])} cannot be written with this format or map." if lost else None
    if mapping:
        return "A map needs an `enum` in capabilities.yaml, so that every value has its wire text."
    if not spec:
        return None
    if spec[-1] in "eEg":
        return None  # Whether the digits suffice depends on the value, which is checked when it is sent.
    digits = int(spec[:-1].partition(".")[2] or 6) if spec[-1] == "f" else 0
    step = Decimal(1).scaleb(-digits)
    resolution = declared.resolution or (1 if declared.type == "integer" else None)
    if resolution is None or (Fraction(str(resolution)) * 10**digits).denominator != 1:
        return (
            f"The format {spec} would round a value after the limits have judged it. "
            f"Declare a `resolution` of {step:f} or a multiple in capabilities.yaml, or send more digits."
        )
    return None


def value_map(keys: Keys, mapping: ValueMap, declared: ValueSpec) -> Found:
    for wire, value in mapping.items():
        if value is None:
            continue
        if type(value) not in _KINDS[declared.type]:
            yield (*keys, wire), f"{quoted(value)} is not of the declared type, {declared.type}."
        elif declared.enum and value not in declared.enum:
            yield (*keys, wire), f"{quoted(value)} is not in the declared `enum`."


def framed(keys: Keys, text: str, options: LineOptions) -> Found:
    try:
        frame(text, options.terminator if options.terminator.isascii() else "\n", options.encoding)
    except Refused as error:
        yield keys, error.message


def pattern(keys: Keys, text: str | None) -> Found:
    try:
        Pattern(text or "")
    except ValueError as error:
        yield keys, str(error)
