"""What `check` warns of: a type that a stop would leave running, and a contract or package without effect."""

from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path

from hardware_mcp.catalog import classes, folders, type_folder
from hardware_mcp.catalog.diagnostics import Mistake
from hardware_mcp.catalog.yaml_reader import read
from hardware_mcp.model import layout
from hardware_mcp.model.policy import HardwareType
from hardware_mcp.model.text import folded

_NOTHING_LASTS = "If nothing that it does outlasts its command, say so with `e_stop: {safe_state: {}}`."


def warnings(root: Path) -> list[Mistake]:
    """A type with mistakes has none."""
    try:
        own, contracts = folders.subfolders(root / layout.TYPES), classes.of_lab(root, [])
        found = list(_idle_contracts(contracts, root)) if contracts else []
    except OSError:
        return []
    found += _missing_packages()
    for name, folder in sorted(own.items()):
        kind = type_folder.load(folder.absolute(), contracts, []).whole
        if kind and (gap := _gap_in_stop(kind)):
            file = f"{layout.TYPES}/{name}/safety.yaml"
            node = read(folder / "safety.yaml", file, [])
            found.append(Mistake(file, node.at("e_stop").line if node else 1, *gap))
    return found


def _missing_packages() -> Iterator[Mistake]:
    for group in (folders.TYPES_GROUP, classes.CLASSES_GROUP):
        for point in entry_points(group=group):
            if not folders.package_folders(point.module):
                message = f"The entry point {group} names {point.module}, which is no package that loads."
                yield Mistake(".", 1, "unreadable", message)


def _idle_contracts(contracts: dict[str, classes.Contract], root: Path) -> Iterator[Mistake]:
    cards = (read(folder / "type.md", "", []) for folder in folders.type_folders(root).values())
    named = {folded(card.at("class").text or "") for card in cards if card}
    for name, contract in contracts.items():
        if folded(name) not in named:
            yield contract.node.mistake("unused_class", f"No type has `class: {name}` in its type.md.")
        elif not (contract.spec.properties or contract.spec.actions):
            yield contract.node.mistake(
                "empty_class", "It lists no properties or actions, and so promises nothing."
            )


def _gap_in_stop(kind: HardwareType) -> tuple[str, str] | None:
    if not kind.actions or kind.declares_safe_state:
        return None
    if not kind.remote_stop:
        return "no_stop", (
            f"{kind.name} has neither a halt nor a safe state, so a stop may leave it running and is never "
            f"confirmed. Give it a `halt`, or an `e_stop.safe_state`. {_NOTHING_LASTS}"
        )
    if kind.switches:
        return "no_safe_state", (
            f"{kind.name} declares no safe state, so a stop may leave {', '.join(kind.switches)} "
            f"as it is. Give `e_stop.safe_state` the safe value of each. {_NOTHING_LASTS}"
        )
    return None
