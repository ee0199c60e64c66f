"""Every place where instructions and entered readings disagree with capabilities.yaml."""

from collections.abc import Collection, Mapping

from hardware_mcp.bridges.line.check import value_map
from hardware_mcp.bridges.manual.driver import FIELD
from hardware_mcp.bridges.manual.options import Entered, ManualOptions, Step
from hardware_mcp.bridges.mapping.check import Keys, Problems, arguments, parameters, writes
from hardware_mcp.model.errors import suggest
from hardware_mcp.model.protocol import TypeFiles

LEAST_TIMEOUT_MS = 60_000


def tasks(files: TypeFiles) -> Collection[str]:
    return {step.task for write in writes(files.options, files) for step in write.mapping.steps if step.task}


def check_properties(options: ManualOptions, files: TypeFiles) -> Problems:
    for name in options.get.keys() & files.capabilities.properties.keys():
        yield from entered_property(name, options.get[name], files)


def entered_property(name: str, source: Entered, files: TypeFiles) -> Problems:
    spec = files.capabilities.properties[name]
    yield from bounds(name, source, files, needed=False)
    if source.constant is not None:
        yield from value_map(("get", name), {"constant": source.constant}, spec)
        if spec.access != "get":
            yield ("get", name, "constant"), "A property that can be set is no constant."
    elif not spec.remembered:
        yield ("get", name), f"Nothing senses {name}, so give it `remembered: true` in capabilities.yaml."


def bounds(name: str, source: Entered, files: TypeFiles, *, needed: bool) -> Problems:
    numeric = files.capabilities.properties[name].numeric
    if source.range is None and numeric and needed:
        yield ("get", name), "A number that is read off needs the `range` in which it is believed."
    elif source.range and not (numeric and source.range[0] <= source.range[1]):
        yield ("get", name, "range"), "Only a number has a range, which is written [lowest, highest]."


def check_writes(options: ManualOptions, files: TypeFiles) -> Problems:
    for keys, name, write, declared in writes(options, files):
        used: set[str] = set()
        for index, step in enumerate(write.steps):
            if step.ask is None:
                yield (*keys, "steps", index), "It needs `ask`: what the person is to do."
            yield from instruction((*keys, "steps", index), step, name, options.get, files)
            used |= fields(step)
        yield from arguments(keys, used, declared)
        if write.until:
            yield (*keys, "until"), "Nothing is sensed, so there is nothing to wait for."


def fields(step: Step) -> set[str]:
    return set(FIELD.findall(step.ask or "")) - {"device"}


def instruction(
    keys: Keys, step: Step, write: str | None, enterable: Mapping[str, Entered], files: TypeFiles
) -> Problems:
    capabilities = files.capabilities
    if step.ask is None:
        if step.task or step.enter:
            yield keys, "`task` and `enter` go with `ask`."
        return
    if write is None:
        yield keys, "A halt cannot wait for a person. Say in e_stop.note what they must do."
        return
    if set("{}") & set(FIELD.sub("", step.ask)):
        yield (*keys, "ask"), "A field is a plain name in braces, with no format."
    declared = parameters(capabilities, write)
    for name in sorted(fields(step) & declared.keys()):
        if declared[name].type == "file":
            yield (*keys, "ask"), f"{name} is a file, which does not fit in an instruction."
    spec = capabilities.actions.get(write) or capabilities.properties[write]
    if (spec.timeout_ms or 3 * (spec.duration_ms or 0)) < LEAST_TIMEOUT_MS:
        yield keys, f"A person needs time: give {write} a timeout_ms of at least {LEAST_TIMEOUT_MS}."
    if step.task and step.enter:
        yield keys, "A robot enters no reading. Make that a step of its own."
    valid = [name for name, each in enterable.items() if each.constant is None]
    for name in step.enter:
        if name not in valid:
            yield (*keys, "enter"), f"{name} is no property that a person enters. {suggest(name, valid)}"
        elif name in capabilities.properties and enterable[name].range is None:
            yield from bounds(name, enterable[name], files, needed=True)
