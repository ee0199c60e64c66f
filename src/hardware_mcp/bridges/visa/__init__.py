"""`driver: visa`: SCPI over any VISA resource."""

import re
from collections.abc import Iterator, Mapping

from hardware_mcp.bridges.line import check as line
from hardware_mcp.bridges.line.options import LineOptions
from hardware_mcp.bridges.mapping.check import Keys, Problems, bridge_info, writes
from hardware_mcp.bridges.visa.driver import VisaDriver
from hardware_mcp.bridges.visa.options import Action, Setter, VisaConnection, VisaOptions
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.protocol import Mismatch, TypeFiles

_LINES = LineOptions(terminator="\n")


def _check_discovery(files: TypeFiles) -> Iterator[Mismatch]:
    if files.protocol.question is None:
        message = 'It needs a `discovery`, such as {send: "*IDN?", expect: "MAKER,MODEL,{serial},{}"}.'
        yield Mismatch("protocol.yaml", ("driver",), message)
    yield from line.check_discovery(files, _LINES)


def _check(options: VisaOptions, files: TypeFiles) -> Problems:
    for name, query in options.get.items():
        yield from line.text_query(name, query, files, _LINES)
    yield from line.framed(("error_query",), options.error_query or "", _LINES)
    for keys, _, write, declared in writes(options, files, feed=True):
        silent, maps = write.commands, getattr(write, "maps", {})
        yield from line.templates((*keys, "send"), write.commands, declared, maps, _LINES)
        for field in maps.keys() & declared.keys():
            where = ("map",) if isinstance(write, Setter) else ("maps", field)
            yield from line.value_map((*keys, *where), maps[field], declared[field])
        if isinstance(write, Action):
            yield from _reply(keys, write, declared)
            silent = silent[:-1] if write.expect and not write.fetch else silent
        if any(re.search(r"(^|;)\s*[\w:*]+\?", each) for each in silent):
            message = "Nothing would read this query's reply. Put it last, in an action with `expect`."
            yield (*keys, "send"), message


def _reply(keys: Keys, action: Action, declared: Mapping[str, ValueSpec]) -> Problems:
    yield from (wrong := list(line.pattern((*keys, "expect"), action.expect)))
    if action.fetch:
        yield from line.templates((*keys, "fetch"), [action.fetch], {}, {}, _LINES)
        if not action.expect:
            yield (*keys, "fetch"), "It needs an `expect`."
        if action.until:
            yield (*keys, "fetch"), "It would be put before `until` holds. Use `opc: poll` in its place."
    if not wrong:
        for field in sorted(action.maps.keys() - declared.keys() - Pattern(action.expect or "").kinds.keys()):
            yield (*keys, "maps", field), f"{field} is neither a parameter nor a field of the reply."


INFO = bridge_info(
    VisaOptions, VisaConnection, VisaDriver, _check, check_discovery=_check_discovery, extra="visa"
)
