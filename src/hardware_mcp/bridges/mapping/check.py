"""The ways in which any such section can disagree with capabilities.yaml, as the catalog is told them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from hardware_mcp.bridges.mapping.options import Ends, Mapped
from hardware_mcp.bridges.mapping.values import parameters_in
from hardware_mcp.driver import Connection, DriverInfo, Mismatch, Section, Setup
from hardware_mcp.model.capabilities import CapabilitiesFile, Parameter, ValueSpec
from hardware_mcp.model.conditions import Condition, compile_condition
from hardware_mcp.model.errors import suggest
from hardware_mcp.model.protocol import TypeFiles

Keys = tuple[str | int, ...]
Problems = Iterator[tuple[Keys, str]]


class MappedWrite(NamedTuple):
    keys: Keys
    name: str | None
    """None for the halt and the feed."""
    mapping: Any
    """The entry in the driver's section."""
    parameters: Mapping[str, ValueSpec]


def parameters(capabilities: CapabilitiesFile, write: str | None) -> Mapping[str, ValueSpec]:
    if write in capabilities.actions:
        return capabilities.actions[write].parameters
    return {"value": capabilities.properties[write]} if write in capabilities.properties else {}


def scope(capabilities: CapabilitiesFile, write: str | None = None) -> dict[str, ValueSpec]:
    """The names that a condition may read."""
    args = {f"args.{name}": spec for name, spec in parameters(capabilities, write).items()}
    return {**capabilities.properties, **args}


def compiler(capabilities: CapabilitiesFile) -> Callable[[str, str | None], Condition]:
    """It takes a condition and the write whose arguments that may read, and compiles each only once."""
    return cache(lambda text, write: compile_condition(text, scope(capabilities, write)))


def fault_inputs(files: TypeFiles) -> list[str]:
    """For a section that has `alarms`."""
    compiled, faults = compiler(files.capabilities), (each for each in files.options.alarms if each.fault)
    return sorted({name for alarm in faults for name in compiled(alarm.when, None).names})


def writes(options: Mapped, files: TypeFiles, *, feed: bool = False) -> Iterator[MappedWrite]:
    """Each declared set and action, the halt and, if wanted, the feed."""
    capabilities = files.capabilities
    for name in (name for name in options.set if name in capabilities.properties):
        yield MappedWrite(("set", name), name, options.set[name], parameters(capabilities, name))
    for name in (name for name in options.actions if name in capabilities.actions):
        yield MappedWrite(("actions", name), name, options.actions[name], parameters(capabilities, name))
    for key in ("halt", "feed") if feed else ("halt",):
        if mapping := getattr(options, key, None):
            yield MappedWrite((key,), None, mapping, {})


def arguments(keys: Keys, used: Collection[str], declared: Collection[str]) -> Problems:
    """Every parameter must reach the instrument, and nothing else can."""
    for name in sorted(set(declared) - set(used)):
        yield keys, f"It leaves out {name}, so that value would never reach the instrument."
    for name in sorted(set(used) - set(declared)):
        yield keys, f"There is no parameter {name} here. {suggest(name, declared)}"


def unsendable(keys: Keys, declared: Mapping[str, ValueSpec]) -> Problems:
    """For a protocol in which every argument is a plain value, and none can be left out."""
    for name, spec in declared.items():
        if spec.type == "file":
            yield keys, f"{name} is a file, which this driver cannot send. Use `driver: python`."
        elif isinstance(spec, Parameter) and spec.optional and spec.default is None:
            yield keys, f"A write cannot leave a value out. Give {name} a default."


def check_calls(options: Mapped, files: TypeFiles, key: str) -> Problems:
    """For a section whose writes have their values under `key`, or are two calls that set a boolean."""
    for keys, _, write, declared in writes(options, files, feed=True):
        if hasattr(write, key):
            yield from arguments((*keys, key), parameters_in(getattr(write, key)), declared)
        elif declared["value"].type != "boolean":
            yield keys, "Only a boolean is set with `when_true` and `when_false`."
        else:
            constants = [getattr(call, key) for call in (write.when_true, write.when_false)]
            yield from arguments(keys, parameters_in(constants), ())


def condition(keys: Keys, text: str | None, names: Mapping[str, ValueSpec]) -> Problems:
    try:
        if text is not None:
            compile_condition(text, names)
    except ValueError as error:
        yield keys, str(error)


def check_coverage(options: Mapped, files: TypeFiles) -> Problems:
    properties = files.capabilities.properties
    settable = [name for name, spec in properties.items() if spec.access == "get_set"]
    sections: list[tuple[str, Iterable[str], Iterable[str], str]] = [
        ("get", options.get, properties, "property"),
        ("set", options.set, settable, "settable property"),
        ("actions", options.actions, files.capabilities.actions, "action"),
    ]
    for key, mapped, declared, what in sections:
        for name in declared:
            if name not in mapped:
                yield (key,), f"The {what} {name} has no command under {files.protocol.driver}.{key}."
        for name in mapped:
            if name not in declared:
                yield (key, name), f"capabilities.yaml has no {what} {name}. {suggest(name, declared)}"
    feeds = getattr(options, "feed", None)
    if files.safety.watchdog and not feeds:
        yield (), "safety.yaml has a watchdog, so this needs a `feed` command."
    if feeds and not files.safety.watchdog:
        yield ("feed",), "It is never sent, since safety.yaml has no watchdog."


def check_endings(options: Mapped, files: TypeFiles) -> Problems:
    write: Ends
    for keys, name, write, _ in writes(options, files):
        yield from condition((*keys, "until"), write.until, scope(files.capabilities, name))
        if write.stable_ms and not write.until:
            yield (*keys, "stable_ms"), "It needs an `until`."
        if write.lag_ms is not None and name is None:
            yield (*keys, "lag_ms"), "Only a set or an action takes it."


def _longest_read_s(files: TypeFiles) -> float:
    """A section whose readings can have timeouts of their own says which is the longest."""
    return float(getattr(files.options, "longest_read_ms", files.options.timeout_ms)) / 1000


def bridge_info(
    options: type[Section],
    connection: type[Connection],
    create: Callable[[Setup], object],
    *checks: Callable[[Any, TypeFiles], Problems],
    check_discovery: Callable[[TypeFiles], Iterable[Mismatch]] = lambda files: (),
    **more: Any,
) -> DriverInfo:
    """`checks` of the driver's section follow those that all bridges share. `more` is of `DriverInfo`."""

    def check(files: TypeFiles) -> Iterator[Mismatch]:
        for part in (check_coverage, check_endings, *checks):
            for keys, message in part(files.options, files):
                yield Mismatch("protocol.yaml", (files.protocol.driver, *keys), message)
        yield from check_discovery(files)

    more.setdefault("timeout_s", _longest_read_s)
    more["can_halt"] = lambda files: files.options.halt is not None
    return DriverInfo(options, connection, create, check, **more)
