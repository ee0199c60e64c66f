"""Checks what a type's actions declare about the inventory."""

import math
from collections.abc import Iterator

from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.catalog.vocabulary import Vocabulary
from hardware_mcp.model.capabilities import ActionSpec, CapabilitiesFile
from hardware_mcp.model.classes import same_unit
from hardware_mcp.model.errors import quoted, suggest
from hardware_mcp.model.handling import HandlingStep
from hardware_mcp.model.inventory import TIP
from hardware_mcp.model.labware import position

_AMOUNTS = {"volume_ul": "uL", "mass_mg": "mg", "count": None}
_TEXTS = ("at", "well", "to", "to_well", "seal_type", "substance", "lot")


def check_handling(capabilities: CapabilitiesFile, names: Vocabulary, node: Node) -> Iterator[Mistake]:
    seen = {TIP}
    for section in ("slots", "consumables"):
        for name in getattr(capabilities, section):
            if name.casefold() in seen:
                message = f"{name} is taken: slots and consumables share their names, and {TIP} is reserved."
                yield node.at(section, name).mistake("name_clash", message)
            seen.add(name.casefold())
    if node.intact("slots") and node.intact("consumables"):
        for name, action in names.actions.items():
            for each in action.each_well:
                if problem := _argument_problem("well", f"args.{each}", action):
                    yield node.at("actions", name, "each_well").mistake("invalid_handling", problem)
            for index, step in enumerate(action.inventory):
                for key, value in step:
                    if value is not None and (problem := _problem(key, value, step, action, capabilities)):
                        place = node.at("actions", name, "inventory", index, key)
                        yield place.mistake("invalid_handling", f"{key}: {problem}")


def _problem(
    key: str, value: object, step: HandlingStep, action: ActionSpec, type: CapabilitiesFile
) -> str | None:
    text = str(value)
    if key == "when" or (text.startswith("args.") and key in (*_AMOUNTS, *_TEXTS)):
        return _argument_problem(key, text, action)
    if key in _AMOUNTS:
        sound = isinstance(value, int | float) and 0 < value < math.inf
        return None if sound else "it is a number above 0, or args.<parameter>."
    if key in ("well", "to_well") and position(text) is None:
        return f"{quoted(text)} is no well, such as A1."
    if key == "consumable" and text not in type.consumables:
        return f"{quoted(text)} is not under `consumables`. {suggest(text, type.consumables)}"
    if key in ("at", "to", "via") and text not in type.slots and (key == "via" or "/" not in text):
        return f"{quoted(text)} is not under `slots`. {suggest(text, type.slots)}"
    return None


def _argument_problem(key: str, text: str, action: ActionSpec) -> str | None:
    valid = {f"args.{name}": spec for name, spec in action.parameters.items()}
    if (spec := valid.get(text)) is None:
        return f"{quoted(text)} is not an argument of this action. {suggest(text, valid)}"
    if key not in _AMOUNTS:
        wanted = "boolean" if key == "when" else "string"
        return None if spec.type == wanted else f"{text} must be a {wanted}."
    if key == "count":
        fits, kind = spec.type == "integer", "an integer"
    else:
        fits, kind = spec.numeric and same_unit(spec.unit, _AMOUNTS[key]), f"a number in {_AMOUNTS[key]}"
    if not fits or (spec.optional and spec.default is None):
        return f"{text} must be {kind} that is not optional."
    return None
