"""Finds class contracts, and holds a type to those of its class.

A class may have a contract in this package, in other packages and in the lab. All of them hold.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hardware_mcp.catalog import folders
from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.catalog.validation import validate
from hardware_mcp.catalog.vocabulary import Vocabulary
from hardware_mcp.catalog.yaml_reader import read
from hardware_mcp.model.classes import ClassFile, ValueContract
from hardware_mcp.model.text import folded

FOLDER = "Classes"
SHIPPED = Path(__file__).parents[1] / "classes"
CLASSES_GROUP = "hardware_mcp.classes"
_LIKE_A_CONTRACT = re.compile(r"(.+?)\s*(\.ya?ml|\.json)+(\.txt)?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Contract:
    node: Node
    """The file as it was read."""
    spec: ClassFile


def check(
    own: Mapping[str, Contract], name: str, names: Vocabulary, card: Node, capabilities: Node
) -> Iterator[Mistake]:
    """`own` are the lab's contracts, `name` is the type's class, and the nodes are the type's files."""
    contracts, mistakes = installed(name)
    yield from mistakes
    for contract in contracts:
        yield from _breaches(name, contract.spec, names, capabilities)
    for spelling, contract in own.items():
        if spelling == unicodedata.normalize("NFC", name):
            yield from _breaches(f"{name} of {contract.node.file}", contract.spec, names, capabilities)
        elif folded(spelling) == folded(name):
            message = f"{contract.node.file} spells this class {spelling}. Spell both alike."
            yield card.at("class").mistake("name_clash", message)


@cache
def installed_files() -> dict[str, list[Path]]:
    """By class. Another package names a package of such files by entry point."""
    found: dict[str, list[Path]] = {}
    for folder in (SHIPPED, *folders.packaged(CLASSES_GROUP)):
        for file in sorted(folder.glob("*.yaml")):
            found.setdefault(file.stem, []).append(file)
    return found


@cache
def installed(name: str) -> tuple[list[Contract], list[Mistake]]:
    """A class's files are read only once something names that class."""
    mistakes: list[Mistake] = []
    nodes = [read(file, file.as_posix(), mistakes) for file in installed_files().get(name, ())]
    return list(filter(None, (contract_in(node, mistakes) for node in nodes))), mistakes


def contract_in(node: Node | None, mistakes: list[Mistake]) -> Contract | None:
    """None if it has a mistake, so that no type is blamed for that."""
    spec = validate(ClassFile, node, mistakes) if node else None
    return Contract(node, spec) if node and spec and node.intact() else None


def of_lab(root: Path, mistakes: list[Mistake]) -> dict[str, Contract]:
    """The files as they stand. Names are compared exactly, so that a lab means the same on every system."""
    own: dict[str, Contract] = {}
    for name in _listed(root):
        if name == FOLDER:
            own = dict(_read_folder(root / name, mistakes))
        elif folded(name) in ("class", "classes") and _holds_yaml(root / name):
            mistakes.append(_misnamed(name, FOLDER))
    return own


def _listed(path: Path) -> list[str]:
    return folders.Folder(path, "", (), []).names


def _holds_yaml(path: Path) -> bool:
    return path.is_dir() and any(map(_LIKE_A_CONTRACT.fullmatch, _listed(path)))


def _misnamed(file: str, meant: str) -> Mistake:
    return Mistake(file, 1, "misnamed_file", f"It is not read under this name. Name it {meant}.")


def _read_folder(path: Path, mistakes: list[Mistake]) -> Iterator[tuple[str, Contract]]:
    folder = folders.Folder(path, FOLDER, (), mistakes)
    spellings = {folded(name): name for name in installed_files()}
    for file in folder.names:
        match = _LIKE_A_CONTRACT.fullmatch(file)
        if match is None:
            if _holds_yaml(path / file):
                mistakes.append(_misnamed(f"{FOLDER}/{file}", f"{FOLDER}/{file}.yaml, as one file"))
            continue
        name = unicodedata.normalize("NFC", match[1].strip())
        if file != f"{match[1].strip()}.yaml":
            mistakes.append(_misnamed(f"{FOLDER}/{file}", f"{name}.yaml"))
        elif (first := spellings.setdefault(folded(name), name)) != name:
            message = f"Only letter case or spacing tells this class from {first}. Rename the file."
            mistakes.append(Mistake(f"{FOLDER}/{file}", 1, "name_clash", message))
        elif contract := contract_in(folder.read(file), mistakes):
            mistakes += _weakenings(name, contract)
            yield name, contract


def _weakenings(name: str, own: Contract) -> Iterator[Mistake]:
    for contract in installed(name)[0]:
        for section, key in own.spec.weaker_than(contract.spec):
            original = contract.node.at(section, key)
            message = (
                f"The class {name} is installed, and promises more of {key} in {original.file}, line "
                f"{original.line}. A lab can only add to that. Leave {key} out, or use another class name."
            )
            yield own.node.at(section, key).mistake("class_weakened", message)


def _breaches(name: str, contract: ClassFile, names: Vocabulary, node: Node) -> Iterator[Mistake]:
    def breach(what: str, *keys: str) -> Mistake:
        advice = "Declare it so, or give the type a class of your own in type.md."
        return node.at(*keys).mistake("class_mismatch", f"In the class {name}, {what}. {advice}")

    for key, wanted in contract.properties.items():
        spec = names.properties.get(key)
        if spec is None and (wanted.optional or names.is_doubtful(key)):
            continue
        if spec is None or not wanted.admits(spec) or wanted.access not in ("get", spec.access):
            kind = "a settable property" if wanted.access == "get_set" else "a property"
            yield breach(f"{key} is {kind}: {_shown(wanted)}", "properties", key)
    for key, action in contract.actions.items():
        if key not in names.actions:
            if not (action.optional or names.is_doubtful(key)):
                yield breach(f"a type has the action {key}", "actions")
            continue
        for parameter, value in action.parameters.items():
            if not value.admits(names.actions[key].parameters.get(parameter)):
                what = f"{key} has the parameter {parameter}: {_shown(value)}"
                yield breach(what, "actions", key, "parameters", parameter)


def _shown(wanted: ValueContract) -> str:
    return wanted.type + (f" in {wanted.unit}" if wanted.unit else "")
