"""Every place where a `visa` section and capabilities.yaml disagree."""

import re
from collections.abc import Iterator, Mapping

from hardware_mcp.bridges.line.check import alteration, framed, pattern, value_map
from hardware_mcp.bridges.line.options import LineOptions, ValueMap
from hardware_mcp.bridges.line.values import Template
from hardware_mcp.bridges.mapping.check import Found, Keys, arguments, mismatches, parameters, writes_and_feed
from hardware_mcp.bridges.visa.options import Action, Setter, VisaOptions
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.protocol import Mismatch, TypeFiles

_LINES = LineOptions(terminator="\n")


def check(files: TypeFiles) -> Iterator[Mismatch]:
    yield from mismatches(files, _queries, _writes)
    discovery = files.protocol.question
    if discovery is None:
        message = 'It needs a `discovery`, such as {send: "*IDN?", expect: "MAKER,MODEL,{serial},{}"}.'
        yield Mismatch("protocol.yaml", ("driver",), message)
        return
    for keys, message in (
        *framed(("send",), discovery.send, _LINES),
        *pattern(("expect",), discovery.expect),
    ):
        yield Mismatch("protocol.yaml", ("discovery", *keys), message)


def _queries(options: VisaOptions, files: TypeFiles) -> Found:
    for name, query in options.get.items():
        keys = ("get", name)
        yield from _commands((*keys, "send"), [query.send], {}, {})
        yield from (wrong := list(pattern((*keys, "expect"), query.expect)))
        if not wrong and "value" not in Pattern(query.expect).kinds:
            yield (*keys, "expect"), "It needs {value} where the reading stands."
        if spec := files.capabilities.properties.get(name):
            yield from value_map((*keys, "map"), query.map, spec)
    yield from framed(("error_query",), options.error_query or "", _LINES)


def _writes(options: VisaOptions, files: TypeFiles) -> Found:
    for keys, name, write in writes_and_feed(options, files):
        declared, silent = parameters(files.capabilities, name), write.commands
        maps = {"value": write.map} if isinstance(write, Setter) else getattr(write, "maps", {})
        yield from _commands((*keys, "send"), write.commands, declared, maps)
        for field in maps.keys() & declared.keys():
            where = ("map",) if isinstance(write, Setter) else ("maps", field)
            yield from value_map((*keys, *where), maps[field], declared[field])
        if isinstance(write, Action):
            yield from _reply(keys, write, declared)
            silent = silent[:-1] if write.expect and not write.fetch else silent
        if any(re.search(r"(^|;)\s*[\w:*]+\?", each) for each in silent):
            yield (
                (*keys, "send"),
                "Nothing would read this query's reply. Put it last, in an action with `expect`.",
            )


def _reply(keys: Keys, action: Action, declared: Mapping[str, ValueSpec]) -> Found:
    yield from (wrong := list(pattern((*keys, "expect"), action.expect)))
    if action.fetch:
        yield from _commands((*keys, "fetch"), [action.fetch], {}, {})
        if not action.expect:
            yield (*keys, "fetch"), "It needs an `expect`."
        if action.until:
            yield (*keys, "fetch"), "It would be put before `until` holds. Use `opc: poll` in its place."
    if not wrong:
        for field in sorted(action.maps.keys() - declared.keys() - Pattern(action.expect or "").kinds.keys()):
            yield (*keys, "maps", field), f"{field} is neither a parameter nor a field of the reply."


def _commands(
    keys: Keys, texts: list[str], declared: Mapping[str, ValueSpec], maps: Mapping[str, ValueMap]
) -> Found:
    try:
        fields = [field for text in texts for field in Template(text).fields]
    except ValueError as error:
        yield keys, str(error)
        return
    for text in texts:
        yield from framed(keys, text, _LINES)
    yield from arguments(keys, [name for name, _ in fields], declared)
    for name, spec in fields:
        if name in declared and (problem := alteration(declared[name], spec, maps.get(name))):
            yield keys, f"{name}: {problem}"
