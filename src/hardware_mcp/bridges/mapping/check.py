"""The ways in which any such section can disagree with capabilities.yaml."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from hardware_mcp.bridges.mapping.options import Ends, Mapped, parameters_in
from hardware_mcp.model.capabilities import CapabilitiesFile, Parameter, ValueSpec
from hardware_mcp.model.conditions import compile_condition
from hardware_mcp.model.errors import suggest
from hardware_mcp.model.protocol import Mismatch, TypeFiles

Keys = tuple[str | int, ...]
Found = Iterator[tuple[Keys, str]]


def parameters(capabilities: CapabilitiesFile, write: str | None) -> Mapping[str, ValueSpec]:
    if write in capabilities.actions:
        return capabilities.actions[write].parameters
    return {"value": capabilities.properties[write]} if write in capabilities.properties else {}


def scope(capabilities: CapabilitiesFile, write: str | None = None) -> dict[str, ValueSpec]:
    """The names that a condition may read."""
    args = {f"args.{name}": spec for name, spec in parameters(capabilities, write).items()}
    return {**capabilities.properties, **args}


def fault_inputs(files: TypeFiles) -> list[str]:
    """For a section that has `alarms`."""
    faults = (alarm.when for alarm in files.options.alarms if alarm.fault)
    return sorted(
        {name for when in faults for name in compile_condition(when, scope(files.capabilities)).names}
    )


def mismatches(files: TypeFiles, *own_parts: Callable[[Any, TypeFiles], Found]) -> Iterator[Mismatch]:
    """What every bridge checks, and then what `own_parts` find in the driver's section."""
    for part in (_coverage, _endings, *own_parts):
        for keys, message in part(files.options, files):
            yield Mismatch("protocol.yaml", (files.protocol.driver, *keys), message)


def writes(options: Mapped, files: TypeFiles) -> Iterator[tuple[Keys, str | None, Any]]:
    """Each declared write's keys, name and mapping, and the halt's, which has no name."""
    capabilities = files.capabilities
    for name in (name for name in options.set if name in capabilities.properties):
        yield ("set", name), name, options.set[name]
    for name in (name for name in options.actions if name in capabilities.actions):
        yield ("actions", name), name, options.actions[name]
    if options.halt:
        yield ("halt",), None, options.halt


def writes_and_feed(options: Any, files: TypeFiles) -> Iterator[tuple[Keys, str | None, Any]]:
    yield from writes(options, files)
    if options.feed:
        yield ("feed",), None, options.feed


def arguments(keys: Keys, used: Collection[str], declared: Collection[str]) -> Found:
    """Every parameter must reach the instrument, and nothing else can."""
    for name in sorted(set(declared) - set(used)):
        yield keys, f"It leaves out {name}, so that value would never reach the instrument."
    for name in sorted(set(used) - set(declared)):
        yield keys, f"There is no parameter {name} here. {suggest(name, declared)}"


def unsendable(keys: Keys, declared: Mapping[str, ValueSpec]) -> Found:
    """For a protocol in which every argument is a plain value, and none can be left out."""
    for name, spec in declared.items():
        if spec.type == "file":
            yield keys, f"{name} is a file, which this driver cannot send. Use `driver: python`."
        elif isinstance(spec, Parameter) and spec.optional and spec.default is None:
            yield keys, f"A write cannot leave a value out. Give {name} a default."


def switch(keys: Keys, declared: ValueSpec, *sent: object) -> Found:
    """For a boolean that is set with two calls, which send only constants."""
    if declared.type != "boolean":
        yield keys, "Only a boolean is set with `when_true` and `when_false`."
    else:
        yield from arguments(keys, parameters_in(list(sent)), ())


def condition(keys: Keys, text: str | None, names: Mapping[str, ValueSpec]) -> Found:
    try:
        if text is not None:
            compile_condition(text, names)
    except ValueError as error:
        yield keys, str(error)


def _coverage(options: Mapped, files: TypeFiles) -> Found:
    properties = files.capabilities.properties
    settable = [name for name, spec in properties.items() if spec.access == "get_set"]
    sections: list[tuple[str, Iterable[str], Iterable[str], str]] = [
        ("get", options.get, properties, "property"),
        ("set", options.set, settable, "settable property"),
        ("actions", options.actions, files.capabilities.actions, "action"),
    ]
    for key, given, declared, what in sections:
        for name in declared:
            if name not in given:
                yield (key,), f"The {what} {name} has no command under {files.protocol.driver}.{key}."
        for name in given:
            if name not in declared:
                yield (key, name), f"capabilities.yaml has no {what} {name}. {suggest(name, declared)}"
    feeds = getattr(options, "feed", None)
    if files.safety.watchdog and not feeds:
        yield (), "safety.yaml has a watchdog, so this needs a `feed` command."
    if feeds and not files.safety.watchdog:
        yield ("feed",), "It is never sent, since safety.yaml has no watchdog."


def _endings(options: Mapped, files: TypeFiles) -> Found:
    write: Ends
    for keys, name, write in writes(options, files):
        yield from condition((*keys, "until"), write.until, scope(files.capabilities, name))
        if write.stable_ms and not write.until:
            yield (*keys, "stable_ms"), "It needs an `until`."
        if write.lag_ms is not None and name is None:
            yield (*keys, "lag_ms"), "Only a set or an action takes it."
