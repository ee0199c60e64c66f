"""The ways to load a lab or a type."""

from contextlib import suppress
from pathlib import Path

from hardware_mcp.catalog import classes, folders, lab_folder, type_folder
from hardware_mcp.catalog.diagnostics import InvalidLab, Mistake
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.policy import HardwareType, LabPolicy


def load_lab(root: Path) -> LabPolicy:
    """The files as they stand. Raises InvalidLab."""
    return lab_folder.load(root.absolute()).policy


def check(root: Path) -> list[Mistake]:
    """Every mistake in a lab folder, by file and line."""
    try:
        load_lab(root)
    except InvalidLab as error:
        return error.mistakes
    return []


def load_type(name_or_folder: str | Path, lab: Path | None = None) -> HardwareType:
    """A type of the lab, a shipped one, or the one in a folder. Raises Refused or InvalidLab."""
    known, mistakes = folders.type_folders(lab), list[Mistake]()
    folder = known.get(name_or_folder) if isinstance(name_or_folder, str) else None
    if folder is None:
        folder = Path(name_or_folder).resolve()
        if not folder.is_dir():
            name = str(name_or_folder)
            raise Refused("not_found", f"There is no type {quoted(name)}.", hint=suggest(name, known))
    # Mistakes in the lab's contracts are not the type's: `check` names them.
    contracts = classes.of_lab(lab, []) if lab else {}
    whole = type_folder.load(folder.absolute(), contracts, mistakes).whole
    if whole is None:
        raise InvalidLab(mistakes)
    return whole


def list_types(lab: Path | None = None) -> list[HardwareType]:
    """The lab's types and the shipped ones, by name. One with mistakes is left out: `check` names it."""
    types = []
    for _, folder in sorted(folders.type_folders(lab).items()):
        with suppress(InvalidLab):
            types.append(load_type(folder, lab))
    return types
