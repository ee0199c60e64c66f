"""Reads experience.md as people type it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hardware_mcp.experience.entries import LABEL, PARTS, Entry, label_of, unescaped
from hardware_mcp.model.errors import quoted

_HEADING = re.compile(r" {0,3}#{1,6}+(?:\s++|(?<=##)|(?=[^\x00-\x7f]))(.+)")
_BOLD = re.compile(r"(?:\*\*|__)([^*]+)(?:\*\*|__)$")
_BULLET = re.compile(r"^[-+*•]\s+")
_RULE = re.compile(r"\s*+([-=*_])\1{2,}+$")
_FENCE = re.compile(r"\s*+(```|~~~)[^`]*$")
_ENDS = ("-->", "```", "~~~")
_FILE_TITLES = ("experience", "经验")


@dataclass
class Document:
    entries: list[Entry] = field(default_factory=list)
    free_text: str = ""
    warnings: list[tuple[int, str, str]] = field(default_factory=list)
    """Line, code and message."""


@dataclass(frozen=True)
class _Line:
    number: int
    raw: str
    kind: str = "text"
    """`text`, `heading`, `rule`, or the name of a part."""
    text: str = ""


def parse(text: str, file: Path = Path()) -> Document:
    document, free = Document(), []
    for section in _sections(list(_classified(text.splitlines()))):
        first = next((at for at, line in enumerate(section) if _is_part(line)), None)
        if first is None:
            free += section
            continue
        entry, rest = _entry(section[:first], section[first:], file)
        free += rest
        document.entries.append(entry)
        missing = [part for part in ("title", *PARTS) if not getattr(entry, part)]
        if missing and not entry.retires:
            message = f"The entry {quoted(entry.title or entry.phenomenon)} has no {', '.join(missing)}."
            document.warnings.append((entry.line, "incomplete_entry", message))
    kept = (line.raw for line in free if line.kind != "rule" and line.text.casefold() not in _FILE_TITLES)
    document.free_text = re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip()
    return document


def _is_part(line: _Line) -> bool:
    return line.kind not in ("text", "heading", "rule")


def _classified(lines: list[str]) -> Iterator[_Line]:
    """Comments are left out, and code is only text. One that is never closed hides nothing."""
    lines = [line.rstrip() for line in lines]
    last = {
        end: max((at for at, line in enumerate(lines) if _closes(end, line)), default=-1) for end in _ENDS
    }
    until = ""
    for at, raw in enumerate(lines):
        fence = _FENCE.match(raw)
        if not until and raw.lstrip().startswith("<!--") and last["-->"] >= at:
            until = "-->"
        if until == "-->":
            _, closed, after = raw.partition(until)
            until = "" if closed else until
            if after.strip():
                yield _classify(at + 1, after, "")
        elif until:
            until = "" if _closes(until, raw) else until
            yield _Line(at + 1, raw)
        elif fence and last[fence[1]] > at:
            until = fence[1]
            yield _Line(at + 1, raw)
        else:
            yield _classify(at + 1, raw, lines[at + 1] if at + 1 < len(lines) else "")


def _closes(end: str, line: str) -> bool:
    return end in line if end == "-->" else line.lstrip().startswith(end)


def _classify(number: int, raw: str, following: str) -> _Line:
    if found := LABEL.match(raw):
        part = label_of(found)
        whole_line_bold = found["open"] and raw.count(found["open"]) == 2
        text = found["text"].removesuffix(found["open"]) if whole_line_bold else found["text"]
        return _Line(number, raw, "heading" if part == "title" else part, text)
    if _RULE.match(raw):
        return _Line(number, raw, "rule")
    if found := _HEADING.match(raw):
        return _Line(number, raw, "heading", _bare(found[1]))
    if raw[:1].isalnum() and following.startswith("===") and _RULE.match(following):
        return _Line(number, raw, "heading", raw)
    return _Line(number, raw)


def _bare(title: str) -> str:
    start, _, end = title.strip().rpartition(" ")
    title = start.rstrip() if start and not end.strip("#") else title.strip()
    return found[1] if (found := _BOLD.match(title)) else title


def _sections(lines: list[_Line]) -> Iterator[list[_Line]]:
    """A section ends at a heading or, where titles are plain text, when the phenomenon comes round again."""
    section: list[_Line] = []
    begun = False
    for line in lines:
        again = begun and line.kind == "phenomenon"
        if line.kind == "heading" or again:
            at = _plain_title(section) if again else len(section)
            yield section[:at]
            section, begun = section[at:], False
        section.append(line)
        begun |= line.kind == "phenomenon"
    yield section


def _plain_title(lines: list[_Line]) -> int:
    """Where the last words stand, if they have a line to themselves and so can be a title."""
    at = len(lines) - 1
    while at >= 0 and (not lines[at].raw or lines[at].kind == "rule"):
        at -= 1
    if at < 0 or lines[at].kind != "text" or lines[at].raw[0].isspace():
        return len(lines)
    alone = at == 0 or not lines[at - 1].raw or lines[at - 1].kind != "text" or _BOLD.match(lines[at].raw)
    return at if alone else len(lines)


def _entry(before: list[_Line], body: list[_Line], file: Path) -> tuple[Entry, list[_Line]]:
    """The entry, and the lines around it that are free text."""
    headed = bool(before) and before[0].kind == "heading" and before[0].text.casefold() not in _FILE_TITLES
    at = _plain_title(before)
    underlined = at + 1 < len(before) and before[at + 1].kind == "rule"
    if at < len(before) and (not headed or underlined or _BOLD.match(before[at].raw)):
        title, number, free = _bare(_BULLET.sub("", before[at].raw)), before[at].number, before[:at]
    elif headed:
        title, number, free = before[0].text, before[0].number, before[1:]
    else:
        title, number, free = "", body[0].number, before
    end = _end(body)
    parts: dict[str, list[str]] = {}
    for line in body[:end]:
        if _is_part(line):
            current = parts.setdefault(line.kind, [])
            current.append(line.text)
        elif line.kind == "text":
            current.append(re.sub(r"^  \\", "", line.raw).strip())
    texts = {part: unescaped("\n".join(lines).strip()) for part, lines in parts.items()}
    return Entry(title=unescaped(title.removeprefix("\\")), file=file, line=number, **texts), free + body[
        end:
    ]


def _end(body: list[_Line]) -> int:
    """The last part ends where a paragraph starts at the margin."""
    last = max(at for at, line in enumerate(body) if _is_part(line))
    said = bool(body[last].text)
    for at in range(last + 1, len(body)):
        raw = body[at].raw
        if said and (body[at].kind == "rule" or (raw[:1].strip() and not body[at - 1].raw)):
            return at
        said |= bool(raw)
    return len(body)
