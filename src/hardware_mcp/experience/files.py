"""Where lessons are kept. Entries are only ever appended, so no write can undo a person's edit."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from hardware_mcp.catalog.diagnostics import Mistake
from hardware_mcp.experience.entries import Entry, render
from hardware_mcp.experience.parser import Document, parse
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import INSTANCES, TYPES
from hardware_mcp.model.policy import DevicePolicy, HardwareType
from hardware_mcp.model.text import folded

FILE = "experience.md"
SHIPPED_TYPES = "TypeExperience"
"""The lab's folder for what it has learnt about types that ship with the package."""
MAX_FILE_BYTES = 8 * 2**20
"""Its entries are held in memory, at some twenty times their size."""
MAX_TEXT_BYTES = 32 * 2**20
NOT_UTF8 = "It is not UTF-8 text. Save it as UTF-8."


def stamp(file: Path) -> str:
    """Changes when the file does. Empty if there is none."""
    try:
        status = file.stat()
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def text_of(file: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    """Raises OSError or ValueError, with a reason for a person."""
    if file.stat().st_size > most_bytes:
        raise ValueError(f"It is larger than {most_bytes // 2**20} MiB.")
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(NOT_UTF8)
    return text


def read(file: Path) -> Document:
    try:
        text = text_of(file, MAX_FILE_BYTES)
    except FileNotFoundError:
        return Document()
    except (OSError, ValueError) as error:
        return Document(warnings=[(1, "unreadable", str(error))])
    document = parse(text, file)
    if (at := text.find("\ufffd")) >= 0:
        document.warnings.insert(0, (text.count("\n", 0, at) + 1, "unreadable", NOT_UTF8))
    return document


def warnings(lab: Path) -> list[Mistake]:
    """Half-written entries and unreadable files."""
    return [
        Mistake(shown(lab, file), line, code, message)
        for folder in (TYPES, SHIPPED_TYPES, INSTANCES)
        for file in sorted(lab.glob(f"{folder}/*/{FILE}"))
        for line, code, message in read(file).warnings
    ]


def shown(lab: Path, file: Path) -> str:
    name = (file.relative_to(lab) if file.is_relative_to(lab) else file).as_posix()
    # An archive made on Windows can leave a name that is not UTF-8, which nothing could store or send.
    return name.encode(errors="backslashreplace").decode()


def append(file: Path, entry: Entry) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a+b") as out:
            size = out.seek(0, os.SEEK_END)
            _require_room(file, size)
            out.seek(0)
            before = out.read().decode("utf-8")
            text = ("\n" if before.endswith("\n") else "\n\n") if before else "# Experience\n\n"
            text += render(entry)
            added = text.replace("\n", "\r\n" if "\r\n" in before else "\n").encode("utf-8")
            _require_room(file, size + len(added))
            out.write(added)
            out.flush()
            os.fsync(out.fileno())
    except UnicodeDecodeError:
        raise Refused("unavailable", f"{file} is not UTF-8 text.", hint="Save it as UTF-8.") from None
    except OSError as error:
        raise Refused("unavailable", f"{file} cannot be written: {error}", hint="Try again.") from None


def _require_room(file: Path, size: int) -> None:
    """One entry too many would hide all the others."""
    if size > MAX_FILE_BYTES:
        message = f"{file} would be larger than {MAX_FILE_BYTES // 2**20} MiB."
        raise Refused("limit_exceeded", message, hint="Delete entries that no longer hold.")


class LessonStore:
    """A lab's lessons as they stand now. A file is parsed again only when it has changed."""

    def __init__(self, lab: Path) -> None:
        self.lab = lab
        self._documents: dict[Path, tuple[str, Document]] = {}
        self._lessons: dict[tuple[Path, ...], tuple[list[str], list[Entry]]] = {}

    def type_folder(self, type_: HardwareType) -> Path:
        """Where the lab writes about a type."""
        return self.lab / SHIPPED_TYPES / type_.name if type_.shipped else type_.source

    def type_files(self, type_: HardwareType) -> tuple[Path, ...]:
        return type_.source / FILE, self.lab / SHIPPED_TYPES / type_.name / FILE

    def files(self, device: DevicePolicy) -> tuple[Path, ...]:
        return *self.type_files(device.type), device.source / FILE

    def document(self, file: Path) -> Document:
        now, known = stamp(file), self._documents.get(file)
        if known is None or known[0] != now:
            known = self._documents[file] = now, read(file)
        return known[1]

    def is_current(self, files: tuple[Path, ...]) -> bool:
        return files in self._lessons and self._lessons[files][0] == list(map(stamp, files))

    def lessons(self, files: tuple[Path, ...]) -> list[Entry]:
        """Those in force, oldest first."""
        now, known = list(map(stamp, files)), self._lessons.get(files)
        if known is None or known[0] != now:
            every = [entry for file in files for entry in self.document(file).entries]
            known = self._lessons[files] = now, list(_in_force(reversed(every)))[::-1]
        return known[1]

    def of_device(self, device: DevicePolicy) -> list[Entry]:
        """The unit's own before the type's, and the newest first."""
        return self.lessons(self.files(device))[::-1]

    def version(self, type_: HardwareType) -> str:
        cards = {type_.source / "type.md", self.type_folder(type_) / "type.md"}
        return max(filter(None, map(_version_in, cards)), key=_figures, default=type_.card.version)

    def raise_version(self, type_: HardwareType) -> str:
        raised, count = re.subn(r"\d+(?=\D*$)", lambda last: str(int(last[0]) + 1), self.version(type_))
        raised += "" if count else ".1"
        file = self.type_folder(type_) / "type.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(".type.md.new")
        while True:
            before = stamp(file)
            text = file.read_bytes().decode("utf-8") if before else "---\n---\n"
            draft.write_bytes(_with_version(text, raised).encode("utf-8"))
            if stamp(file) == before:
                draft.replace(file)
                return raised


def _in_force(newest_first: Iterable[Entry]) -> Iterable[Entry]:
    ended: set[str] = set()
    seen: set[tuple[str, ...]] = set()
    for entry in newest_first:
        # A promoted lesson also stands in the file of the unit that it came from.
        content = (entry.key, entry.phenomenon, entry.conclusion, entry.recommendation)
        if not (entry.retires or entry.key in ended or content in seen):
            yield entry
        seen.add(content)
        ended.update(folded(title) for title in (entry.replaces, entry.retires) if title)


# Only within the frontmatter, and only the value, so that every other byte stays as it was typed.
_VERSION = re.compile(r"""\A\W*?---.*\n(?:(?!---).*\n)*?["']?version["']?[ \t]*:[ \t]*["']?([^\s"'#]+)""")


def _version_in(card: Path) -> str | None:
    try:
        found = _VERSION.match(text_of(card))
    except (OSError, ValueError):
        return None
    return found[1] if found else None


def _with_version(text: str, version: str) -> str:
    if found := _VERSION.match(text):
        return text[: found.start(1)] + version + text[found.end(1) :]
    return re.sub(r"---[ \t]*(\r?\n)", lambda top: f'{top[0]}version: "{version}"{top[1]}', text, count=1)


def _figures(version: str) -> list[int]:
    return [int(figure) for figure in re.findall(r"\d{1,18}", version)]
