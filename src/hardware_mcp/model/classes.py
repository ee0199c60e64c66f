"""Classes/<name>.yaml: what a type promises by naming that class, so that one plan runs on another make."""

from typing import Literal

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.schema import File, Name, Section

_MICRO = str.maketrans("µμ", "uu")
_SPELLINGS = {"°C": "degC", "℃": "degC", "ul": "uL"}


def same_unit(one: str | None, other: str | None) -> bool:
    first, second = ((unit or "").translate(_MICRO) for unit in (one, other))
    return _SPELLINGS.get(first, first) == _SPELLINGS.get(second, second)


class ValueContract(Section):
    type: Literal["number", "integer", "boolean", "string", "file"]
    """An `integer` counts as a `number`."""
    unit: str | None = None
    description: str = ""

    def admits(self, value: "ValueSpec | ValueContract | None") -> bool:
        if value is None or not same_unit(value.unit, self.unit):
            return False
        return value.type == self.type or (value.type, self.type) == ("integer", "number")


class PropertyContract(ValueContract):
    access: Literal["get", "get_set"] = "get"
    """With `get_set` it must be settable. With `get` it may be."""
    optional: bool = False
    """A type may leave it out. If the type has it, it is as stated."""

    def implies(self, other: "PropertyContract") -> bool:
        return other.admits(self) and other.access in ("get", self.access) and self.optional <= other.optional


class ActionContract(Section):
    parameters: dict[Name, ValueContract] = {}
    """The action may have further ones."""
    optional: bool = False
    """A type may leave it out. If the type has it, it is as stated."""
    description: str = ""

    def implies(self, other: "ActionContract") -> bool:
        kept = all(value.admits(self.parameters.get(name)) for name, value in other.parameters.items())
        return kept and self.optional <= other.optional


class ClassFile(File):
    """A class contract: the properties and actions that every type of the class has at least."""

    description: str = ""
    properties: dict[Name, PropertyContract] = {}
    actions: dict[Name, ActionContract] = {}

    def weaker_than(self, other: "ClassFile") -> list[tuple[str, str]]:
        """The section and name of each entry that both have, and of which this one promises less."""
        return [
            (section, name)
            for section in ("properties", "actions")
            for name, entry in getattr(self, section).items()
            if name in getattr(other, section) and not entry.implies(getattr(other, section)[name])
        ]
