"""Loads a whole lab, from its folder or from an applied copy."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from hardware_mcp.catalog import classes, digests, folders, instances, relations, type_folder
from hardware_mcp.catalog.diagnostics import InvalidLab, Mistake, Node
from hardware_mcp.catalog.folders import Folder
from hardware_mcp.catalog.instances import Instance
from hardware_mcp.catalog.plain_secrets import check_notification, drop_secrets
from hardware_mcp.catalog.type_folder import LoadedType
from hardware_mcp.catalog.validation import validate
from hardware_mcp.model import layout
from hardware_mcp.model.cards import InstanceCard
from hardware_mcp.model.conditions import compile_condition
from hardware_mcp.model.errors import quoted, suggest
from hardware_mcp.model.lab import LabFile, is_loopback
from hardware_mcp.model.policy import LabPolicy

_INSTANCE_FILES = ("instance.md", "connection.yaml", "relations.yaml", "experience.md")


@dataclass(frozen=True)
class LoadedLab:
    policy: LabPolicy
    manifest: bytes
    """The settings, instances, hashes of types and class contracts. Its hash is the policy's digest."""
    types: Mapping[str, LoadedType]


def load(root: Path) -> LoadedLab:
    """The files as they stand. Raises InvalidLab."""
    if not root.is_dir():
        raise InvalidLab([Mistake(".", 1, "missing_file", f"There is no folder {root}.")])
    mistakes: list[Mistake] = []
    try:
        top = Folder(root, "", (layout.SETTINGS, layout.TYPES, layout.INSTANCES), mistakes)
        for name in (layout.TYPES, layout.INSTANCES):
            Folder(root / name, name, (), mistakes).refuse_other_yaml("Each entry here is a folder.")
        contracts = classes.of_lab(root, mistakes)
        own = folders.subfolders(root / layout.TYPES)
        types = {name: type_folder.load(path, contracts, mistakes) for name, path in own.items()}
        units = [_instance(path, mistakes) for path in folders.subfolders(root / layout.INSTANCES).values()]
        available = None if layout.TYPES in top.misnamed.values() else folders.type_folders(root)
    except OSError as error:
        raise InvalidLab([*mistakes, Mistake(".", 1, "unreadable", f"{error}.")]) from None
    settings = top.read(layout.SETTINGS, required=False)
    return assemble(root, settings, units, types, available, contracts, mistakes)


def _instance(path: Path, mistakes: list[Mistake]) -> Instance:
    folder = Folder(path, f"{layout.INSTANCES}/{path.name}", _INSTANCE_FILES, mistakes)
    folder.refuse_other_yaml("A unit's limits and interlocks belong in instance.md.")
    connection, reaches = (
        folder.read(name, required=False) for name in ("connection.yaml", "relations.yaml")
    )
    return Instance(path.name, folder.read("instance.md"), connection, reaches)


def assemble(
    root: Path,
    settings_node: Node | None,
    units: list[Instance],
    types: dict[str, LoadedType],
    available: Mapping[str, Path] | None,
    contracts: Mapping[str, classes.Contract],
    mistakes: list[Mistake],
    *,
    applied: bool = False,
) -> LoadedLab:
    """`types` are loaded already; those in `available` are loaded when an instance names them."""
    mistakes += instances.check_names([each.name for each in units])
    for unit in units:
        if unit.card_node and (card := validate(InstanceCard, unit.card_node, mistakes)):
            if card.type not in types and available is not None:
                if card.type in available:
                    types[card.type] = type_folder.load(available[card.type], contracts, mistakes)
                else:
                    message = f"There is no type {quoted(card.type)}. {suggest(card.type, available)}"
                    mistakes.append(unit.card_node.at("type").mistake("unknown_type", message))
            unit.card, unit.type = card, types.get(card.type)
        instances.read_connection(unit, mistakes)
    neighbours = instances.Neighbours(units, mistakes)
    devices = [instances.device_policy(each, neighbours, root, mistakes) for each in units]
    if settings_node and isinstance(settings_node.value, dict) and "model" in settings_node.value:
        drop_secrets(settings_node.at("model"), mistakes)
    if settings_node and (database := settings_node.child("database")) and database.text is not None:
        message = "database is a secret. Write {secret_ref: env:NAME}, or file:PATH or keyring:SERVICE/USER."
        raise InvalidLab([*mistakes, database.mistake("plain_secret", message)])
    settings = validate(LabFile, settings_node, mistakes) if settings_node else None
    if settings and settings_node:
        mistakes += _check_settings(settings, settings_node, units)
        mistakes += relations.check_storage(settings, [each.name for each in units], settings_node)
        mistakes += () if applied else _check_tls(root, settings, settings_node)
    if mistakes or not (settings and settings_node):
        raise InvalidLab(mistakes)
    used = {each.card.type: each.type for each in units if each.card and each.type}
    own_classes = {name: contract.node.data() for name, contract in contracts.items()}
    manifest = digests.encode(
        {
            "format": 1,
            "settings": settings_node.data(),
            "types": {name: loaded.digest for name, loaded in used.items()},
            "devices": {unit.name: unit.data() for unit in units},
            # An empty key would change the digest of every lab that has none.
            **({"classes": own_classes} if own_classes else {}),
        }
    )
    specs = {name: contract.spec for name, contract in contracts.items()}
    by_name = {device.name: device for device in devices if device}
    policy = LabPolicy(root, settings, by_name, digests.digest(manifest), specs)
    nodes = {each.name: each.relations_node for each in units if each.relations_node}
    if wrong := list(relations.check_robots(policy, nodes)):
        raise InvalidLab(wrong)
    wrong = [*_check_rules(policy, settings_node), *_check_room(policy, settings_node)]
    if wrong := [*wrong, *_check_tips(policy, units)]:
        raise InvalidLab(wrong)
    return LoadedLab(policy, manifest, used)


def _check_rules(policy: LabPolicy, node: Node) -> Iterator[Mistake]:
    for index, rule in enumerate(policy.settings.rules):
        try:
            compile_condition(rule.require, policy.rule_scope)
        except ValueError as error:
            yield node.at("rules", index, "require").mistake("invalid_condition", str(error))


def _check_tips(policy: LabPolicy, units: list[Instance]) -> Iterator[Mistake]:
    racks = [name for name, kind in policy.kinds.items() if kind.form == "tip_rack"]
    for unit in units:
        for index, pipette in enumerate(unit.card.pipettes if unit.card else ()):
            for name in pipette.tips:
                if unit.card_node and name not in racks:
                    message = f"There is no kind of tips {quoted(name)}. {suggest(name, racks)}"
                    yield unit.card_node.at("pipettes", index, "tips").mistake("invalid_value", message)


def _check_room(policy: LabPolicy, node: Node) -> Iterator[Mistake]:
    if (room := policy.settings.room) is None:
        return
    if (device := policy.devices.get(room.device)) is None:
        message = f"There is no device {quoted(room.device)}. {suggest(room.device, policy.devices)}"
        yield node.at("room", "device").mistake("invalid_value", message)
        return
    for key, name, units in (
        ("temperature", room.temperature, ("degC",)),
        ("humidity", room.humidity, ("%", "percent")),
    ):
        fitting = [each for each, spec in device.type.properties.items() if spec.unit in units]
        if name is not None and name not in fitting:
            message = f"{device.name} has no property {quoted(name)} in {units[0]}. {suggest(name, fitting)}"
            yield node.at("room", key).mistake("invalid_value", message)


def _check_settings(settings: LabFile, node: Node, units: list[Instance]) -> Iterator[Mistake]:
    http = settings.http
    if not (is_loopback(http.host) or http.tls or http.behind_tls_proxy) and node.intact("http"):
        message = "Off loopback, tokens would cross the network in the clear. Set tls or behind_tls_proxy."
        yield node.at("http", "host").mistake("insecure_http", message)
    real = next((each.name for each in units if each.real), None)
    if settings.simulation.speed > 1 and real:
        message = f"Time cannot run faster in a lab with a real device, and {real} is one."
        yield node.at("simulation", "speed").mistake("invalid_value", message)
    if settings.database and units:
        message = f"Other gateways could not reach {units[0].name}. Move this lab's devices to a bench."
        yield node.at("database").mistake("invalid_value", message)
    if settings.notifications.urls:
        for _, url in node.at("notifications", "urls").children():
            yield from check_notification(url)


def _check_tls(root: Path, settings: LabFile, node: Node) -> Iterator[Mistake]:
    """Once applied, a missing file would keep the daemon from starting."""
    for key, name in settings.http.tls.model_dump().items() if settings.http.tls else ():
        if not os.path.isfile(root / os.path.expanduser(name)):  # noqa: PTH111, PTH113 - these never raise
            yield node.at("http", "tls", key).mistake("missing_file", f"http.tls.{key} names no file.")
