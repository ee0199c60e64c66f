"""Every place where a `line` section and capabilities.yaml disagree."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hardware_mcp.bridges.line.options import LineOptions, Setter, ValueMap
from hardware_mcp.bridges.line.values import PYTHON_TYPES, Template, wire_text
from hardware_mcp.bridges.mapping.check import Keys, Problems, arguments, condition, scope, writes
from hardware_mcp.driver.framing import frame
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.model.capabilities import Parameter, ValueSpec
from hardware_mcp.model.conditions import compile_condition
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.protocol import Mismatch, TypeFiles


def check_discovery(files: TypeFiles, options: LineOptions | None = None) -> Iterator[Mismatch]:
    if discovery := files.protocol.question:
        send = framed(("send",), discovery.send, options or files.options)
        for keys, message in (*send, *pattern(("expect",), discovery.expect)):
            yield Mismatch("protocol.yaml", ("discovery", *keys), message)


def check_section(options: LineOptions, files: TypeFiles) -> Problems:
    yield from _replies(options)
    for name, query in options.get.items():
        yield from text_query(name, query, files, options)
    yield from _writes(options, files)
    yield from _alarms(options, files)


def _replies(options: LineOptions) -> Problems:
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


def text_query(name: str, query: Any, files: TypeFiles, lines: LineOptions) -> Problems:
    """`query` is this bridge's, or that of `visa`."""
    yield from templates(("get", name, "send"), [query.send], {}, {}, lines)
    yield from reading_pattern(("get", name, "expect"), query.expect)
    if spec := files.capabilities.properties.get(name):
        yield from value_map(("get", name, "map"), query.map, spec)


def _writes(options: LineOptions, files: TypeFiles) -> Problems:
    for keys, name, write, declared in writes(options, files, feed=True):
        maps = write.maps if name else {}
        yield from templates((*keys, "send"), [write.send], declared, maps, options)
        yield from pattern((*keys, "expect"), write.expect)
        for field, mapping in maps.items():
            where = (*keys, "map") if isinstance(write, Setter) else (*keys, "maps", field)
            if field in declared:
                yield from value_map(where, mapping, declared[field])
            elif not re.search(rf"\{{{field}[:}}]", write.expect or ""):
                yield where, f"{field} is neither a parameter nor a field of the reply."


def _alarms(options: LineOptions, files: TypeFiles) -> Problems:
    for index, alarm in enumerate(options.alarms):
        keys, names = ("alarms", index, "when"), scope(files.capabilities)
        yield from (wrong := list(condition(keys, alarm.when, names)))
        if not wrong and len(compile_condition(alarm.when, names).names) != 1:
            yield keys, "An alarm reads exactly one property."


def templates(
    keys: Keys,
    texts: list[str],
    declared: Mapping[str, ValueSpec],
    maps: Mapping[str, ValueMap],
    lines: LineOptions | None = None,
) -> Problems:
    """The texts of one write. Without `lines` they are a program's arguments, which can name a file."""
    try:
        fields = [field for text in texts for field in Template(text).fields]
    except ValueError as error:
        yield keys, str(error)
        return
    if lines:
        for text in texts:
            yield from framed(keys, re.sub(r"\{\w+(:[^{}]*)?\}", "0", text), lines)
    yield from arguments(keys, [name for name, _ in fields], declared)
    for name, spec in fields:
        is_text = name in declared and (lines or declared[name].type != "file")
        if is_text and (problem := alteration(declared[name], spec, maps.get(name))):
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


def value_map(keys: Keys, mapping: ValueMap, declared: ValueSpec) -> Problems:
    for wire, value in mapping.items():
        if value is None:
            continue
        if type(value) not in PYTHON_TYPES.get(declared.type, ()):
            yield (*keys, wire), f"{quoted(value)} is not of the declared type, {declared.type}."
        elif declared.enum and value not in declared.enum:
            yield (*keys, wire), f"{quoted(value)} is not in the declared `enum`."


def framed(keys: Keys, text: str, options: LineOptions) -> Problems:
    try:
        frame(text, options.terminator if options.terminator.isascii() else "\n", options.encoding)
    except Refused as error:
        yield keys, error.message


def pattern(keys: Keys, text: str | None) -> Problems:
    try:
        Pattern(text or "")
    except ValueError as error:
        yield keys, str(error)


def reading_pattern(keys: Keys, text: str) -> Problems:
    try:
        if "value" not in Pattern(text).kinds:
            yield keys, "It needs {value} where the reading stands."
    except ValueError as error:
        yield keys, str(error)
