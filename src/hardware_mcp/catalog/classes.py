"""Holds a type to the contract of its class."""

from collections.abc import Iterator

from hardware_mcp.catalog.mistakes import Mistake
from hardware_mcp.catalog.nodes import Node
from hardware_mcp.catalog.vocabulary import Vocabulary
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.classes import CLASSES, Value

_MICRO = str.maketrans("µμ", "uu")
_SPELLINGS = {"°C": "degC", "℃": "degC", "ul": "uL"}


def check_class(name: str, names: Vocabulary, node: Node) -> Iterator[Mistake]:
    """`node` is capabilities.yaml."""
    contract = CLASSES.get(name)
    if contract is None:
        return

    def breach(what: str, *keys: str) -> Mistake:
        advice = "Declare it so, or give the type a class of your own in type.md."
        return node.at(*keys).mistake("class_mismatch", f"In the class {name}, {what}. {advice}")

    for key, wanted in contract.properties.items():
        spec = names.properties.get(key)
        if spec is None and (key in contract.optional or names.doubts(key)):
            continue
        if spec is None or not _fits(spec, wanted) or (wanted.settable and spec.access != "get_set"):
            kind = "a settable property" if wanted.settable else "a property"
            yield breach(f"{key} is {kind}: {_shown(wanted)}", "properties", key)
    for key, parameters in contract.actions.items():
        if key not in names.actions:
            if key not in contract.optional and not names.doubts(key):
                yield breach(f"a type has the action {key}", "actions")
            continue
        for parameter, wanted in parameters.items():
            if not _fits(names.actions[key].parameters.get(parameter), wanted):
                what = f"{key} has the parameter {parameter}: {_shown(wanted)}"
                yield breach(what, "actions", key, "parameters", parameter)


def has_unit(spec: ValueSpec, unit: str | None) -> bool:
    spelt = spec.unit and spec.unit.translate(_MICRO)
    return _SPELLINGS.get(spelt or "", spelt) == unit


def _fits(spec: ValueSpec | None, wanted: Value) -> bool:
    return bool(
        spec and ("number" if spec.numeric else spec.type) == wanted.type and has_unit(spec, wanted.unit)
    )


def _shown(wanted: Value) -> str:
    return wanted.type + (f" in {wanted.unit}" if wanted.unit else "")
