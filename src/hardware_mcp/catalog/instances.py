"""Checks instances against their types and against each other, and makes their policies."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hardware_mcp.catalog import digests, limits
from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.catalog.interlocks import compile_interlocks
from hardware_mcp.catalog.plain_secrets import drop_secrets
from hardware_mcp.catalog.relations import read_relations
from hardware_mcp.catalog.type_folder import LoadedType
from hardware_mcp.catalog.validation import validate
from hardware_mcp.model import layout
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.cards import InstanceCard
from hardware_mcp.model.conditions import MAX_LENGTH
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.relations import RelationsFile
from hardware_mcp.model.safety import Limit

RESERVED = ("lab", "args")


@dataclass
class Instance:
    name: str
    card_node: Node | None
    connection_node: Node | None
    relations_node: Node | None = None
    card: InstanceCard | None = None
    type: LoadedType | None = None
    connection: Connection | None = None

    @property
    def real(self) -> bool:
        """Known to be hardware. With a mistake in its connection it is neither this nor simulated."""
        return self.connection is not None and not self.connection.simulated

    def data(self) -> dict[str, dict[str, object]]:
        """The mapping in each of its files."""
        assert self.card_node
        assert self.connection_node
        data = {"card": self.card_node.data(), "connection": self.connection_node.data()}
        relations = self.relations_node and self.relations_node.data()
        return data | ({"relations": relations} if relations else {})


def check_names(names: list[str]) -> Iterator[Mistake]:
    seen: dict[str, str] = {}
    for name in names:
        problem = None
        if name.casefold() in RESERVED:
            problem = f"The name {name} is reserved."
        elif "@" in name or not name.isprintable() or name != name.strip():
            problem = "A device's name cannot hold @ or invisible characters, nor start or end with a space."
        elif (first := seen.setdefault(name.casefold(), name)) != name:
            problem = f"Only letter case tells this device from {first}."
        if problem:
            yield Mistake(f"{layout.INSTANCES}/{name}", 1, "name_clash", f"{problem} Rename the folder.")


def read_connection(instance: Instance, mistakes: list[Mistake]) -> None:
    own, wiring = instance.connection_node, instance.type.wiring if instance.type else None
    if own is None:
        return
    drop_secrets(own, mistakes)
    if wiring is None or wiring.driver is None or wiring.transport is None:
        return
    defaults = wiring.transport.copy()
    merged = Node(own.file, own.line, defaults.value | own.value, dropped=own.dropped | defaults.dropped)
    connection = validate(wiring.driver.connection, merged, mistakes)
    instance.connection_node = merged
    if connection is None or not merged.intact():
        return
    instance.connection = connection
    if connection.simulated is not True:
        mistakes += (own.at(key).mistake("invalid_connection", text) for key, text in connection.mistakes())


class Neighbours:
    """Finds the devices that a condition mentions, in time that does not grow with the lab."""

    def __init__(self, instances: list[Instance], mistakes: list[Mistake]) -> None:
        self._mistakes = mistakes
        self._by_spelling: dict[str, list[Instance]] = defaultdict(list)
        for each in instances:
            self._by_spelling[self._fold(each.name)].append(each)
        self._lengths = sorted({len(each) for each in self._by_spelling}, reverse=True)

    @staticmethod
    def _fold(text: str) -> str:
        return text.lower().replace("_", "-")

    def _mentioned(self, text: str) -> Iterator[list[Instance]]:
        folded = self._fold(re.sub(r"\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'", "''", text[:MAX_LENGTH]))
        for dot in re.finditer(r"\.(?=[a-z])", folded):
            for start in (dot.start() - length for length in self._lengths if length <= dot.start()):
                found = self._by_spelling.get(folded[start : dot.start()])
                if found and not folded[start - 1 : start].isalnum():
                    yield found
                    break

    def scope(self, reader: Instance, text: str, node: Node) -> Mapping[str, ValueSpec] | None:
        scope: dict[str, ValueSpec] = {}
        for other, *alike in self._mentioned(text):
            problem = None
            if alike:
                problem = (
                    f"In a condition, {other.name} and {alike[0].name} are one name. Rename one of them."
                )
            elif other is reader:
                problem = f"Write this device's own properties without `{other.name}.` before them."
            elif reader.real and other.connection and other.connection.simulated:
                problem = f"{reader.name} is real, so its interlock cannot read the simulated {other.name}."
            if problem:
                self._mistakes.append(node.mistake("invalid_interlock", problem))
            if problem or other.type is None or other.type.names.is_doubtful(text):
                return None
            scope |= {f"{other.name}.{name}": spec for name, spec in other.type.names.properties.items()}
        return scope


def device_policy(
    instance: Instance, neighbours: Neighbours, root: Path, mistakes: list[Mistake]
) -> DevicePolicy | None:
    card, node, loaded = instance.card, instance.card_node, instance.type
    relations = read_relations(instance.relations_node, mistakes) if instance.relations_node else None
    if card is None or node is None or loaded is None:
        return None
    # `simulated: external` is only somebody's word: the driver runs, and reaches whatever is there.
    unguarded = instance.connection is not None and instance.connection.simulated is not True
    if unguarded and loaded.card and loaded.card.verified == "draft":
        message = f"{card.type} is a draft, which runs only with `simulated: true`. Review and test it first."
        mistakes.append(node.at("type").mistake("draft_type", message))
    names = loaded.names
    hard = limits.tighten(loaded.hard_limits, card.limits, names, node.at("limits"), mistakes)
    soft = limits.tighten(loaded.soft_limits, card.soft_limits, names, node.at("soft_limits"), mistakes)
    mistakes += _excluded_safe_states(loaded, hard, node.at("limits"))
    own = compile_interlocks(
        card.interlocks,
        names,
        node.at("interlocks"),
        mistakes,
        can_be_made_safe=loaded.can_be_made_safe,
        taken=(each.name for each in loaded.safety.interlocks),
        foreign=partial(neighbours.scope, instance),
    )
    if loaded.whole is None or instance.connection is None:
        return None
    data = instance.data()
    data["card"].pop("location", None)
    policy = DevicePolicy(
        name=instance.name,
        type=loaded.whole,
        card=card,
        connection=instance.connection,
        hard_limits=hard,
        soft_limits=soft,
        interlocks=loaded.whole.interlocks + own,
        digest=digests.digest(digests.encode([instance.name, loaded.digest, data])),
        source=root / layout.INSTANCES / instance.name,
        relations=relations or RelationsFile(),
    )
    tailored: DevicePolicy = loaded.whole.driver.tailor(policy)
    return tailored


def _excluded_safe_states(loaded: LoadedType, hard: Mapping[str, Limit], node: Node) -> Iterator[Mistake]:
    safety = loaded.safety
    for name, value in (*safety.e_stop.safe_state.items(), *safety.lease_end.set.items()):
        wide = loaded.hard_limits.get(name, Limit())
        if name in hard and wide.admits(value) and not hard[name].admits(value):
            message = f"This excludes {value}, to which a stop or the end of a lease sets {name}."
            yield node.at(name).mistake("invalid_limit", message)
