"""Loads one HardwareType folder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hardware_mcp.catalog import classes, declarations, digests, drivers, limits
from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.catalog.folders import Folder, installed_types
from hardware_mcp.catalog.interlocks import compile_interlocks
from hardware_mcp.catalog.inventory_effects import check_handling
from hardware_mcp.catalog.plain_secrets import drop_secrets
from hardware_mcp.catalog.validation import validate
from hardware_mcp.catalog.vocabulary import Vocabulary
from hardware_mcp.catalog.yaml_reader import MAX_BYTES
from hardware_mcp.model import layout
from hardware_mcp.model.capabilities import CapabilitiesFile
from hardware_mcp.model.cards import TypeCard
from hardware_mcp.model.policy import HardwareType, Interlock
from hardware_mcp.model.protocol import DriverInfo, ProtocolFile, TypeFiles
from hardware_mcp.model.safety import Limit, SafetyFile
from hardware_mcp.model.schema import Section


@dataclass
class Wiring:
    """What could be read of protocol.yaml."""

    protocol: ProtocolFile | None = None
    driver: DriverInfo | None = None
    options: Section | None = None
    transport: Node | None = None


@dataclass
class LoadedType:
    """As much of a type as is right, so that its instances can be checked even when it has mistakes."""

    card: TypeCard | None
    wiring: Wiring
    names: Vocabulary
    safety: SafetyFile
    hard_limits: Mapping[str, Limit] = field(default_factory=dict)
    soft_limits: Mapping[str, Limit] = field(default_factory=dict)
    can_be_made_safe: bool = True
    whole: HardwareType | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    """What an applied copy holds: the settings without comments, prose or version, and the code."""
    digest: str = ""


def load(path: Path, contracts: Mapping[str, classes.Contract] | None, mistakes: list[Mistake]) -> LoadedType:
    """Without `contracts`, it is not held to its class."""
    before, label = len(mistakes), f"{layout.TYPES}/{path.name}"
    folder = Folder(path, label, (*digests.TYPE_FILES, "driver.py"), mistakes)
    nodes = {name: folder.read(name) for name in digests.TYPE_FILES}
    card_node, protocol_node, capabilities_node, safety_node = nodes.values()
    capabilities = validate(CapabilitiesFile, capabilities_node, mistakes) if capabilities_node else None
    safety = validate(SafetyFile, safety_node, mistakes) if safety_node else None
    wiring = _wiring(protocol_node, mistakes) if protocol_node else Wiring()
    names = Vocabulary(capabilities, capabilities_node)
    card = validate(TypeCard, card_node, mistakes) if card_node else None
    loaded = LoadedType(card, wiring, names, safety or SafetyFile())

    files = None
    if wiring.protocol and wiring.driver and wiring.options and capabilities and safety and safety_node:
        files = TypeFiles(path, wiring.protocol, wiring.options, capabilities, safety)
        mistakes += _mismatches(wiring.driver, files, names, nodes, label)
        stops = safety.e_stop.remote and wiring.driver.can_halt(files)
        loaded.can_be_made_safe = stops or bool(safety.e_stop.safe_state) or not safety_node.intact("e_stop")
    interlocks = _check_safety(loaded, safety_node, mistakes) if safety and safety_node else ()
    actions = {}
    if capabilities_node:
        mistakes += declarations.check_capabilities(names, loaded.hard_limits, capabilities_node)
        actions = declarations.compile_actions(names, capabilities_node, mistakes)
        if contracts is not None and card and card_node:
            mistakes += classes.check(contracts, card.class_, names, card_node, capabilities_node)
        if capabilities:
            mistakes += check_handling(capabilities, names, capabilities_node)
            mistakes += declarations.check_poses(capabilities, names, capabilities_node)
    try:
        code = digests.code_files(path)
    except OSError as error:
        mistakes.append(Mistake(label, 1, "unreadable", f"This folder cannot be read: {error}."))
    settings = _settings(nodes) if len(mistakes) == before else {}
    for name in (name for name, content in settings.items() if len(content) > MAX_BYTES):
        message = "Its applied copy would be larger than 1 MiB. Long texts belong in references/."
        mistakes.append(Mistake(f"{label}/{name}", 1, "too_large", message))
    if len(mistakes) == before and card and files and wiring.driver:
        shipped = installed_types().get(path.name) == path
        loaded.whole = HardwareType(path.name, card, files, wiring.driver, actions, interlocks, path, shipped)
        loaded.files = code | settings
        loaded.digest = digests.tree_digest(loaded.files)
    return loaded


def _settings(nodes: Mapping[str, Node | None]) -> dict[str, bytes]:
    data = {name: node.data() for name, node in nodes.items() if node}
    data["type.md"].pop("version", None)
    files = {name: digests.encode(each) for name, each in data.items()}
    return files | {"type.md": b"---\n" + files["type.md"] + b"\n---\n"}


def _wiring(node: Node, mistakes: list[Mistake]) -> Wiring:
    wiring, name = Wiring(), str(node.at("driver").text)
    try:
        wiring.driver = drivers.find(name)
    except LookupError as error:
        if node.at("driver").text:
            mistakes.append(node.at("driver").mistake("unknown_driver", str(error)))
    if wiring.driver:
        section = node.value.pop(name, None)
    else:
        # Which key is the driver's section cannot be told, so every mapping gets the benefit of the doubt.
        section, strange = None, node.value.keys() - ProtocolFile.model_fields.keys()
        node.value = {k: v for k, v in node.value.items() if k not in strange or v.text is not None}
    wiring.protocol = validate(ProtocolFile, node, mistakes, also=(name,))
    if wiring.driver is None:
        return wiring
    if section is not None:
        node.value[name] = section
    if name not in node.dropped:
        section = section or Node(node.file, node.at("driver").line, {})
        options = validate(wiring.driver.options, section, mistakes)
        wiring.options = options if section.intact() and node.intact("discovery") else None
    wiring.transport = node.child("transport") or Node(node.file, 1, {}, dropped=node.dropped & {"transport"})
    drop_secrets(wiring.transport, mistakes)
    validate(wiring.driver.connection, wiring.transport, mistakes, partial=True)
    if wiring.protocol:
        wiring.protocol = wiring.protocol.model_copy(update={"transport": wiring.transport.data()})
    return wiring


def _mismatches(
    driver: DriverInfo, files: TypeFiles, names: Vocabulary, nodes: Mapping[str, Node | None], label: str
) -> Iterator[Mistake]:
    for each in driver.check(files):
        if not names.is_doubtful(" ".join([*map(str, each.keys), each.message])):
            node = nodes.get(each.file) or Node(f"{label}/{each.file}", 1, {})
            yield node.at(*each.keys).mistake("driver_mismatch", each.message)


def _check_safety(loaded: LoadedType, node: Node, mistakes: list[Mistake]) -> tuple[Interlock, ...]:
    safety, names = loaded.safety, loaded.names
    loaded.hard_limits = limits.sound_limits(safety.hard_limits, names, node.at("hard_limits"), mistakes)
    loaded.soft_limits = limits.sound_limits(safety.soft_limits, names, node.at("soft_limits"), mistakes)
    mistakes += limits.check_bounded(safety.hard_limits, names, node)
    mistakes += declarations.check_safe_states(safety, names, loaded.hard_limits, node)
    return compile_interlocks(
        safety.interlocks, names, node.at("interlocks"), mistakes, can_be_made_safe=loaded.can_be_made_safe
    )
