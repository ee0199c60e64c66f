"""Checks and compiles interlocks."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.catalog.vocabulary import Vocabulary, arguments
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.conditions import Condition
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.policy import Interlock
from hardware_mcp.model.safety import InterlockSpec

Foreign = Callable[[str, Node], Mapping[str, ValueSpec] | None]
"""The other devices' properties that a condition may read. None if it cannot be judged."""


def compile_interlocks(
    specs: Sequence[InterlockSpec],
    names: Vocabulary,
    node: Node,
    mistakes: list[Mistake],
    *,
    can_be_made_safe: bool,
    taken: Iterable[str] = (),
    foreign: Foreign = lambda text, node: {},
) -> tuple[Interlock, ...]:
    def condition(text: str, args: Mapping[str, ValueSpec], place: Node) -> Condition | None:
        others = foreign(text, place)
        return None if others is None else names.compile(text, {**others, **args}, place, mistakes)

    compiled, seen = [], set(taken)
    for index, spec in enumerate(specs):
        place = node.at(index)
        if spec.name in seen:
            message = f"Another interlock of this device is named {quoted(spec.name)}."
            mistakes.append(place.mistake("name_clash", message))
        seen.add(spec.name)
        strangers = [name for name in spec.guards if name not in names.writes]
        for name in strangers:
            mistakes += names.unknown(
                name, "an action or a settable property", names.writes, place.at("guards")
            )
        if problem := _problem(spec, place, can_be_made_safe):
            mistakes.append(
                place.mistake("invalid_interlock", f"The interlock {quoted(spec.name)} {problem}")
            )
        if "args." in spec.require + (spec.while_ or "") and (problem or strangers or not place.intact()):
            continue
        args = arguments(names.writes[name] for name in spec.guards if name in names.writes)
        require = condition(spec.require, args if spec.while_ is None else {}, place.at("require"))
        hazard = None if spec.while_ is None else condition(spec.while_, {}, place.at("while"))
        if require:
            compiled.append(Interlock(spec, require, hazard))
    return tuple(compiled)


def _problem(spec: InterlockSpec, node: Node, can_be_made_safe: bool) -> str | None:
    if spec.while_ is None:
        return None if spec.guards or not node.intact() else "protects nothing. Give it guards or while."
    if re.search(r"(?<![\w.'\"-])args\.", f"{spec.require} {spec.while_}"):
        return "is a standing one, watched when no action runs, so it cannot use args."
    if not can_be_made_safe:
        return "is a standing one, but the type has neither a remote stop nor an e_stop.safe_state."
    return None
