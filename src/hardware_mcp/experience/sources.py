"""What `search` covers. Anything that can give passages and say when it has changed can be a source."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hardware_mcp.catalog.yaml_reader import FRONTMATTER
from hardware_mcp.experience import files
from hardware_mcp.experience.entries import PARTS
from hardware_mcp.experience.files import LessonStore
from hardware_mcp.model.policy import DevicePolicy

PASSAGE_CHARS = 900
_TEXT_SUFFIXES = (".md", ".markdown", ".txt", ".rst", ".csv", ".tsv", ".yaml", ".yml", ".json", "")


@dataclass(frozen=True)
class Passage:
    kind: str
    file: str
    text: str
    title: str | None = None
    page: int | None = None
    line: int | None = None


@dataclass(frozen=True)
class Source:
    key: str
    stamp: str
    """When this changes, the passages are read again."""
    owner: Mapping[str, object]
    """The fields of a `SearchHit` that say what it is about, such as `device`."""
    passages: Callable[[], Iterable[Passage]]
    """Raises OSError or ValueError, with a reason for a person."""


def sources(store: LessonStore, devices: Iterable[DevicePolicy]) -> Iterator[Source]:
    types = {}
    for device in devices:
        types[device.type.name] = device.type
        lessons = (device.source / files.FILE,)
        yield from _of_folder(store, device.source / "instance.md", lessons, device=device.name)
    for name, type_ in types.items():
        yield from _of_folder(store, type_.source / "type.md", store.type_files(type_), type=name)


def _of_folder(store: LessonStore, card: Path, lessons: tuple[Path, ...], **owner: str) -> Iterator[Source]:
    shown = partial(files.shown, store.lab)
    stamps = " ".join(map(files.stamp, lessons))
    yield Source(shown(lessons[0]), stamps, owner, partial(_lessons, store, lessons))
    yield Source(shown(card), files.stamp(card), owner, partial(_notes, card, shown(card)))
    folder = card.parent / "references"
    for file in sorted(folder.rglob("*")):
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts):
            passages = partial(_manual, file, card.parent, shown(file))
            yield Source(shown(file), files.stamp(file), owner, passages)


def _lessons(store: LessonStore, lessons: tuple[Path, ...]) -> Iterator[Passage]:
    names = {file: files.shown(store.lab, file) for file in lessons}
    for entry in store.lessons(lessons):
        parts = (
            f"{part.capitalize()}: {text}" for part in (*PARTS, "concerns") if (text := getattr(entry, part))
        )
        text = "\n".join(parts)
        for piece in [text] if len(text) <= 3 * PASSAGE_CHARS else [each for _, each in _pieces(text)]:
            yield Passage("experience", names[entry.file], piece, entry.title[:200], line=entry.line)
    for file in lessons:
        for _, piece in _pieces(store.document(file).free_text):
            yield Passage("notes", names[file], piece)


def _notes(card: Path, name: str) -> Iterator[Passage]:
    text = files.text_of(card)
    front = FRONTMATTER.match(text)
    blanked = "\n" * front[0].count("\n") + text[front.end() :] if front else text
    return (Passage("notes", name, piece, line=line) for line, piece in _pieces(blanked))


def _manual(file: Path, home: Path, name: str) -> Iterator[Passage]:
    # A type from elsewhere could link to any file that the daemon can read.
    if not file.resolve().is_relative_to(home.resolve()):
        raise ValueError("It links to a file outside its folder. Copy that file here.")
    if file.suffix.lower() == ".pdf":
        return _pdf(file, name)
    if file.suffix.lower() not in _TEXT_SUFFIXES:
        raise ValueError("Only PDF and plain text are searched.")
    if "\ufffd" in (text := files.text_of(file)):
        raise ValueError(files.NOT_UTF8)
    return (Passage("manual", name, piece, line=line) for line, piece in _pieces(text))


def _pdf(file: Path, name: str) -> Iterator[Passage]:
    import pypdfium2

    empty = True
    try:
        with closing(pypdfium2.PdfDocument(file)) as document:
            for number in range(len(document)):
                with closing(document[number]) as page, closing(page.get_textpage()) as layer:
                    # PDFium marks a word that is hyphenated at a line's end with one of these.
                    text = re.sub("[\x02\ufffe]", "", layer.get_text_bounded())
                for _, piece in _pieces(text):
                    empty = False
                    yield Passage("manual", name, piece, page=number + 1)
    except pypdfium2.PdfiumError as error:
        raise ValueError(str(error)) from None
    if empty:
        raise ValueError("It has no text. If it is a scan, run text recognition on it.")


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Passages with the numbers of their first lines, cut between paragraphs where that is possible."""
    start, piece = 0, ""
    for number, line in enumerate(text.splitlines(), start=1):
        for part in [line] if len(line) <= PASSAGE_CHARS else _wrapped(line):
            pause = part.startswith("#") or not part.strip()
            if piece and len(piece) + len(part) > (PASSAGE_CHARS / 2 if pause else PASSAGE_CHARS):
                yield start, piece.strip()
                piece = ""
            if piece or part.strip():
                start, piece = start if piece else number, f"{piece}{part}\n"
    if piece:
        yield start, piece.strip()


def _wrapped(line: str) -> Iterator[str]:
    """Cut after a sentence, else at a space, else anywhere."""
    most = PASSAGE_CHARS
    pattern = rf".{{1,{most}}}$|.{{200,{most}}}(?:。|\. )|.{{200,{most}}}\s|.{{{most}}}"
    return (found[0] for found in re.finditer(pattern, line))
