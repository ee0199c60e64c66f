"""Cross-checks a type's capabilities, poses and safe states, and compiles its actions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.catalog.limits import check_value
from hardware_mcp.catalog.vocabulary import Vocabulary, alike, arguments
from hardware_mcp.model.capabilities import ActionSpec, CapabilitiesFile, Parameter, ValueSpec
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.policy import Action, Check
from hardware_mcp.model.relations import AXES
from hardware_mcp.model.safety import Limit, SafetyFile

OPTIONS = ("action_id", "reason", "dry_run", "wait_s")


def check_capabilities(names: Vocabulary, hard: Mapping[str, Limit], node: Node) -> Iterator[Mistake]:
    for name, spec in names.properties.items():
        place = node.at("properties", name)
        yield from _check_kind(name, spec, place)
        yield from _check_measured(spec, names, place)
        if spec.type == "file":
            yield place.at("type").mistake("invalid_value", "Only an action's parameter can be a file.")
        if name == "args":
            yield place.mistake("name_clash", "In conditions, args means the arguments. Rename the property.")
        if spec.initial is not None:
            yield from check_value(name, spec, spec.initial, place.at("initial"))
    for name, action in names.actions.items():
        place = node.at("actions", name)
        if name in names.properties:
            yield place.mistake("name_clash", f"{name} is both a property and an action. Rename one.")
        yield from _check_parameters(name, action, hard, place.at("parameters"))
        for key, parameter in action.parameters.items():
            yield from _check_measured(parameter, names, place.at("parameters", key))
            yield from _check_limited_as(parameter, names, place.at("parameters", key))
        yield from _check_effects(names.writes[name], action, names, hard, place.at("effects"))


def _check_kind(name: str, spec: ValueSpec, node: Node) -> Iterator[Mistake]:
    if spec.resolution is not None and not spec.numeric:
        yield node.at("resolution").mistake("invalid_value", f"{name} is no number, so it has no resolution.")
    elif spec.type == "integer" and spec.resolution is not None and spec.resolution % 1:
        yield node.at("resolution").mistake("invalid_value", f"The resolution of {name} must be whole.")
    if spec.enum == []:
        yield node.at("enum").mistake("invalid_value", f"The enum of {name} is empty.")
    free = spec.model_copy(update={"enum": None})
    for index, value in enumerate(spec.enum or ()):
        yield from check_value(name, free, value, node.at("enum", index))


def _check_limited_as(spec: Parameter, names: Vocabulary, node: Node) -> Iterator[Mistake]:
    action, _, name = (spec.limited_as or "").partition(".")
    other = names.actions[action].parameters.get(name) if action in names.actions else None
    if (
        spec.limited_as
        and not names.is_doubtful(action)
        and not (other and alike(other, spec) and not other.limited_as)
    ):
        message = f"{quoted(spec.limited_as)} is no action.parameter of the same kind and unit."
        yield node.at("limited_as").mistake("unknown_name", message)


def _check_measured(spec: ValueSpec, names: Vocabulary, node: Node) -> Iterator[Mistake]:
    name, place = spec.measured_by, node.at("measured_by")
    if name is None or name.startswith("result."):
        return
    numbers = {key: each for key, each in names.properties.items() if each.numeric}
    if name not in numbers:
        yield from names.unknown(name, "a numeric property or result.<key>", numbers, place)
    elif not alike(spec, numbers[name]):
        yield place.mistake("invalid_value", f"{name} differs in type or unit from what it measures.")


def _check_parameters(
    action: str, spec: ActionSpec, hard: Mapping[str, Limit], node: Node
) -> Iterator[Mistake]:
    for name, parameter in spec.parameters.items():
        key = f"{action}.{name}"
        if name in OPTIONS:
            yield node.at(name).mistake(
                "name_clash", f"{name} is an option of every call. Rename the parameter."
            )
        yield from _check_kind(key, parameter, node.at(name))
        if parameter.type == "file" and parameter.default is not None:
            yield node.at(name, "default").mistake("invalid_value", f"{key} is a file, so it has no default.")
        elif parameter.default is not None:
            yield from check_value(key, parameter, parameter.default, node.at(name, "default"), hard.get(key))


def _check_effects(
    write: Action, spec: ActionSpec, names: Vocabulary, hard: Mapping[str, Limit], node: Node
) -> Iterator[Mistake]:
    args = arguments([write])
    for name, value in spec.effects.items():
        place = node.at(name)
        if name not in names.properties:
            yield from names.unknown(name, "a property", names.properties, place)
        elif not (isinstance(value, str) and value.startswith("args.")):
            yield from check_value(name, names.properties[name], value, place, hard.get(name))
        elif value not in args:
            yield from names.unknown(value, f"an argument of {write.name}", args, place)
        elif (args[value].type, names.properties[name].type) == ("file", "string"):
            continue  # The property takes the file's id.
        elif not alike(args[value], names.properties[name]):
            yield place.mistake("invalid_value", f"{value} and {name} differ in type or unit.")


def check_safe_states(
    safety: SafetyFile, names: Vocabulary, hard: Mapping[str, Limit], node: Node
) -> Iterator[Mistake]:
    for values, place in (
        (safety.e_stop.safe_state, node.at("e_stop", "safe_state")),
        (safety.lease_end.set, node.at("lease_end", "set")),
    ):
        for name, value in values.items():
            if name in names.settable:
                yield from check_value(name, names.settable[name], value, place.at(name), hard.get(name))
            else:
                yield from names.unknown(name, "a settable property", names.settable, place.at(name))
    action, place = safety.lease_end.invoke, node.at("lease_end", "invoke")
    if action in names.actions:
        parameters = names.actions[action].parameters
        if needed := [k for k, v in parameters.items() if v.default is None and not v.optional]:
            yield place.mistake(
                "invalid_value", f"{action} needs {needed[0]}, which a lease's end cannot give."
            )
    elif action is not None:
        yield from names.unknown(action, "an action", names.actions, place)


def compile_actions(names: Vocabulary, node: Node, mistakes: list[Mistake]) -> dict[str, Action]:
    actions = {}
    for name, write in names.writes.items():
        place, args = node.at("properties" if write.is_set else "actions", name), arguments([write])
        checks = []
        for index, each in enumerate(write.spec.preconditions):
            if require := names.compile(
                each.require, args, place.at("preconditions", index, "require"), mistakes
            ):
                checks.append(Check(require, each.hint))
        text = write.spec.proof if isinstance(write.spec, ActionSpec) else None
        proof = None if text is None else names.compile(text, args, place.at("proof"), mistakes)
        actions[name] = replace(write, preconditions=tuple(checks), proof=proof)
    return actions


def check_poses(capabilities: CapabilitiesFile, names: Vocabulary, node: Node) -> Iterator[Mistake]:
    for name, action in names.actions.items():
        given = {key: spec for key, spec in action.parameters.items() if not spec.optional}
        axes = {*AXES[:3], *(axis for axis in AXES if axis in action.parameters)}
        framed = "frame" in given and given["frame"].type == "string"
        measured = all(_is_axis(a, given.get(a)) and _is_axis(a, names.properties.get(a)) for a in axes)
        if action.pose and not (framed and measured):
            message = "A pose needs the parameter frame, and each of its axes as a parameter and a property."
            yield node.at("actions", name, "pose").mistake(
                "invalid_value", f"{message} Axes: {', '.join(AXES)}."
            )
    switches = [name for name, spec in names.properties.items() if spec.type == "boolean"]
    for name, slot in capabilities.slots.items():
        if slot.reachable_if is not None and slot.reachable_if not in switches:
            place = node.at("slots", name, "reachable_if")
            yield from names.unknown(slot.reachable_if, "a boolean property", switches, place)


def _is_axis(axis: str, spec: ValueSpec | None) -> bool:
    return spec is not None and spec.type == "number" and spec.unit == axis.partition("_")[2]
