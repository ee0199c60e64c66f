"""Every place where a `screen` section and capabilities.yaml disagree."""

import re
from collections.abc import Mapping

from hardware_mcp.bridges.line.check import alteration, value_map
from hardware_mcp.bridges.line.values import Template
from hardware_mcp.bridges.manual.check import bounds, entered_property, fields, instruction
from hardware_mcp.bridges.mapping.check import Keys, Problems, arguments, condition, scope, writes
from hardware_mcp.bridges.screen.options import GESTURE, KEY, LOOK, Reading, ScreenOptions, Step, Typed, Write
from hardware_mcp.model.capabilities import Property, ValueSpec
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.protocol import TypeFiles


def check_section(options: ScreenOptions, files: TypeFiles) -> Problems:
    yield from _readings(options, files)
    yield from _writes(options, files)
    for index, alarm in enumerate(options.alarms):
        yield from condition(("alarms", index, "when"), alarm.when, scope(files.capabilities))


def _readings(options: ScreenOptions, files: TypeFiles) -> Problems:
    for name, spec in files.capabilities.properties.items():
        if (source := options.get.get(name)) is None:
            continue
        if source.region is None:
            yield from entered_property(name, source, files)
            continue
        yield from _region(("get", name, "region"), source.region, options)
        yield from bounds(name, source, files, needed=bool(source.parts[1]))
        yield from value_map(("get", name, "map"), dict(source.map.items()), spec)
        if problem := _of_format(source, spec):
            yield ("get", name), problem


def _of_format(source: Reading, spec: Property) -> str | None:
    if source.constant is not None or source.valid_ms:
        return "What is read from a `region` has no `constant` and no `valid_ms`."
    if source.parts[1]:
        return None if spec.numeric else "Only a number has a format such as d or .1f."
    if spec.numeric and not source.map:
        return "A number needs a `format` with its decimals, such as {value:.1f}: OCR may drop a point."
    if (spec.type == "boolean" or spec.enum) and not source.map:
        return "It needs a `map` from each text that the region can show."
    return None


def _region(keys: Keys, region: list[int] | None, options: ScreenOptions) -> Problems:
    if region and not all(0 < region[axis + 2] <= options.size[axis] - region[axis] for axis in (0, 1)):
        yield keys, "It is written [x, y, width, height], and lies inside `size`."


def _writes(options: ScreenOptions, files: TypeFiles) -> Problems:
    for taken in options.actions.keys() & {LOOK, GESTURE}:
        yield ("actions", taken), "The driver has an action of this name itself."
    write: Write
    for keys, name, write, declared in writes(options, files):
        used: set[str] = set()
        for index, step in enumerate(write.steps):
            at = (*keys, "steps", index)
            last = index == len(write.steps) - 1
            yield from _step(at, step, name, options, files, checked=last and bool(write.until))
            if step.opens and (last or write.steps[index + 1].ask):
                yield (*at, "opens"), "A further click or key must close this dialog."
            used |= fields(step)
            yield from _typed(at, step, declared, used)
        yield from arguments(keys, used, declared)


def _step(
    keys: Keys, step: Step, write: str | None, options: ScreenOptions, files: TypeFiles, *, checked: bool
) -> Problems:
    enterable = {name: each for name, each in options.get.items() if not each.region}
    yield from instruction(keys, step, write, enterable, files)
    yield from condition((*keys, "until"), step.until, scope(files.capabilities, write))
    if bool(step.ask) == bool(step.click or step.keys):
        yield keys, "A step has either `ask`, or a `click` or `keys`."
    elif not (step.ask or step.shows or step.until or step.opens or checked):
        yield keys, "Nothing checks this step. Give it `shows`, `until` or `opens`."
    elif step.ask and step.opens:
        yield (*keys, "opens"), "Only a click or a key opens a dialog."
    for key, sight in (("click", step.click), ("shows", step.shows)):
        yield from _region((*keys, key, "within"), sight.within if sight else None, options)


def _typed(keys: Keys, step: Step, declared: Mapping[str, ValueSpec], used: set[str]) -> Problems:
    for key in (each for each in step.keys if isinstance(each, str) and not re.fullmatch(KEY, each)):
        valid = "Keys are named like enter, tab, f5 and ctrl+a, and text is written {type: TEXT}."
        yield (*keys, "keys"), f"{quoted(key)} is no key, or one that could leave the window. {valid}"
    for text in (each.type for each in step.keys if isinstance(each, Typed)):
        try:
            typed = Template(text).fields
        except ValueError as error:
            yield (*keys, "keys"), str(error)
            continue
        if not text.isprintable():
            yield (*keys, "keys"), "Name a key such as enter or tab as an item of its own."
        used.update(name for name, _ in typed)
        for name, spec in typed:
            if name in declared and (problem := alteration(declared[name], spec, None)):
                yield (*keys, "keys"), f"{name}: {problem}"
