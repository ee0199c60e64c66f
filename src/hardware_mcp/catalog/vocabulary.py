"""The names that a type declares, against which every other file is checked."""

import re
from collections.abc import Iterable, Mapping

from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.model.capabilities import CapabilitiesFile, Parameter, ValueSpec
from hardware_mcp.model.conditions import Condition, compile_condition
from hardware_mcp.model.errors import quoted, suggest
from hardware_mcp.model.policy import Action

_SECTIONS = ("properties", "actions")


class Vocabulary:
    """A declaration with a mistake in it is doubtful: what refers to it is neither accepted nor blamed."""

    def __init__(self, capabilities: CapabilitiesFile | None, node: Node | None) -> None:
        self._blind = capabilities is None or node is None or not node.dropped.isdisjoint(_SECTIONS)
        self._doubtful: set[str] = set()
        if node is not None:
            # A stray key at the top may be a declaration that lost its indentation.
            self._doubtful.update(map(str, node.dropped))
            for section in filter(None, map(node.child, _SECTIONS)):
                self._doubtful.update(map(str, section.dropped))
                self._doubtful.update(str(name) for name, each in section.children() if not each.intact())
        declared = capabilities or CapabilitiesFile()
        self.properties = {k: v for k, v in declared.properties.items() if k not in self._doubtful}
        self.settable = {k: v for k, v in self.properties.items() if v.access == "get_set"}
        self.actions = {k: v for k, v in declared.actions.items() if k not in self._doubtful}
        self.writes = {name: Action(name, spec) for name, spec in (self.settable | self.actions).items()}
        self.limitable: dict[str, Parameter] = {
            write.limit_key(name): spec
            for write in self.writes.values()
            for name, spec in write.parameters.items()
        }

    def is_doubtful(self, text: str) -> bool:
        return self._blind or not self._doubtful.isdisjoint([text, *re.findall(r"\w+", text)])

    def unknown(self, name: str, what: str, valid: Iterable[str], node: Node) -> list[Mistake]:
        if self.is_doubtful(name):
            return []
        return [node.mistake("unknown_name", f"{quoted(name)} is not {what}. {suggest(name, valid)}")]

    def compile(
        self, text: str, extra: Mapping[str, ValueSpec], node: Node, mistakes: list[Mistake]
    ) -> Condition | None:
        """A condition over the properties and the names in `extra`."""
        if self.is_doubtful(text):
            return None
        try:
            return compile_condition(text, {**self.properties, **extra})
        except ValueError as error:
            mistakes.append(node.mistake("invalid_condition", f"{quoted(text)}: {error}"))
            return None


def arguments(writes: Iterable[Action]) -> dict[str, ValueSpec]:
    """`args.<parameter>` for the parameters that all of them have, of one kind and unit."""
    each = [write.parameters for write in writes]
    return {
        f"args.{name}": spec
        for name, spec in (each[0].items() if each else ())
        if all(name in other and alike(other[name], spec) for other in each)
    }


def alike(one: ValueSpec, other: ValueSpec) -> bool:
    return (one.type == other.type or (one.numeric and other.numeric)) and one.unit == other.unit
