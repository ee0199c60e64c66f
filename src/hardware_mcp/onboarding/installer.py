"""`type new` and `type add`: a type folder arrives in a lab whole and checked, or not at all."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from hardware_mcp import catalog
from hardware_mcp.catalog.folders import type_folders
from hardware_mcp.catalog.yaml_reader import FRONTMATTER, read
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Refused, invalid, quoted
from hardware_mcp.model.policy import HardwareType
from hardware_mcp.onboarding import cases, type_source

TEMPLATE = Path(__file__).with_name("template")
_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)$)[^\W_][\w-]{0,63}")


def new(lab: Path, name: str) -> Path:
    files = type_source.read(str(TEMPLATE))
    spelt = json.dumps(name, ensure_ascii=False).encode(errors="replace")
    return install(lab, files | {"type.md": files["type.md"].replace(b"Template", spelt)})


def add(lab: Path, source: str) -> Path:
    files = type_source.read(source)
    if "type.md" not in files:
        message = "There is no type.md at the top of the source."
        raise invalid(message, "Give the folder of one type.")
    return install(lab, files)


def install(
    lab: Path, files: Mapping[str, bytes], make_cases: Callable[[HardwareType], bytes] | None = None
) -> Path:
    """The folder takes the name in its type.md. It is built under a hidden one, which a lab ignores."""
    try:
        lab.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".type-", dir=lab) as scratch:
            card = Path(scratch, "type.md")
            card.write_bytes(files["type.md"])
            target = free_place(lab, _name_in(card))
            draft = Path(scratch, target.name)
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
            kind = catalog.load_type(draft)
            if make_cases:
                (draft / cases.SOURCE).parent.mkdir(exist_ok=True)
                (draft / cases.SOURCE).write_bytes(make_cases(kind))
            cases.load(draft)
            target.parent.mkdir(exist_ok=True)
            return draft.rename(target)
    except OSError as error:
        message = f"The type cannot be written: {error}."
        raise Refused("unavailable", message, hint="Check the folder's permissions and space.") from None


def lift(folder: Path) -> None:
    """Mark the type as verified against its simulator."""
    text = (folder / "type.md").read_text(encoding="utf-8-sig")
    front = FRONTMATTER.match(text)
    assert front is not None
    marked = re.sub(r"(verified['\"]?\s*:\s*['\"]?)draft", r"\1simulator", front[0])
    (scratch := folder / ".type.md.new").write_text(marked + text[front.end() :], encoding="utf-8")
    scratch.replace(folder / "type.md")


def _name_in(card: Path) -> str:
    mistakes: list[catalog.Mistake] = []
    node = read(card, card.name, mistakes)
    if node is None:
        raise catalog.InvalidLab(mistakes)
    return node.at("name").text or ""


def free_place(lab: Path, name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise invalid(
            f"{quoted(name)} cannot be a type's name.",
            "Use up to 64 letters, digits, - and _, and no name that Windows reserves.",
        )
    for known, folder in type_folders(lab).items():
        if known.casefold() == name.casefold():
            message = f"The type {known} already exists, in {folder}."
            raise invalid(message, "Choose another name. Nothing was overwritten.")
    return lab / layout.TYPES / name
