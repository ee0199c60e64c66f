"""The kinds in a lab's lab.yaml, as they stand there whether or not they have been applied."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from hardware_mcp.catalog import yaml_editor, yaml_reader
from hardware_mcp.catalog.diagnostics import InvalidLab, Mistake
from hardware_mcp.catalog.validation import validate
from hardware_mcp.model.errors import Refused, invalid, quoted
from hardware_mcp.model.lab import LabFile
from hardware_mcp.model.labware import Kind, KindName
from hardware_mcp.model.shipped_labware import shipped_kinds

FILE = "lab.yaml"


def own_kinds(root: Path) -> dict[str, Kind]:
    mistakes: list[Mistake] = []
    node = yaml_reader.read(root / FILE, FILE, mistakes) if (root / FILE).exists() else None
    settings = validate(LabFile, node, mistakes) if node else None
    if mistakes:
        raise InvalidLab(mistakes)
    return settings.labware if settings else {}


def spelt_as_shipped(name: str) -> str:
    return name.casefold() if name.casefold() in shipped_kinds() else name


def add_kind(root: Path, name: str, kind: Kind) -> bool:
    """False if it is there already. What somebody may have corrected by hand is never replaced."""
    try:
        TypeAdapter(KindName).validate_python(name)
    except ValidationError:
        hint = "Give --as a name of up to 100 letters, digits, _ and dots."
        raise invalid(f"{quoted(name)} cannot be the name of a kind.", hint) from None
    for old_name, old in own_kinds(root).items():
        if old_name.casefold() == name.casefold():
            if old == kind:
                return False
            hint = f"Remove it from {FILE} first, or give the new one another name with --as."
            raise invalid(f"The lab has another kind {old_name} already.", hint)
    file, data = root / FILE, kind.model_dump(exclude_defaults=True)
    try:
        content = file.read_bytes() if file.exists() else b""
        edited = yaml_editor.with_value(content, FILE, ["labware", name], data)
        if len(edited) > yaml_reader.MAX_BYTES:
            raise invalid(f"{FILE} would be larger than 1 MiB.", "Remove kinds that are not used.")
        yaml_editor.write(file, edited)
    except OSError as error:
        message = f"{FILE} cannot be written: {error.strerror}."
        raise Refused(
            "unavailable", message, hint="Run this as a user who may edit the lab's files."
        ) from None
    return True
