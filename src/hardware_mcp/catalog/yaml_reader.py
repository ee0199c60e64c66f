"""Reads YAML 1.2 files and Markdown frontmatter into nodes, within the limits on size."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from hardware_mcp.catalog.diagnostics import InvalidLab, Mistake, Node
from hardware_mcp.model.errors import quoted

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 20
MAX_VALUES = 50_000
"""In one file, with every alias written out. So is the text of its values at most `MAX_BYTES`."""

FRONTMATTER = re.compile(r"(\s*)---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}|(0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_QUOTE = "Text that starts with one of ! * & { [ % @ : ? or holds `: ` needs quotes."


def read(path: Path, file: str, mistakes: list[Mistake]) -> Node | None:
    """The mapping in a YAML file or in a Markdown file's frontmatter. None if it cannot be read."""
    try:
        text, offset = _text(path, file), 0
        if path.suffix == ".md":
            match = FRONTMATTER.match(text)
            if match is None:
                raise _fatal(file, 1, "syntax", "It must start with its settings, between two lines of ---.")
            text, offset = match[2], match[1].count("\n") + 1
        return _Builder(file, offset, mistakes).document(text)
    except InvalidLab as error:
        mistakes += error.mistakes
        return None


def markdown_body(file: Path) -> str:
    """The prose after the frontmatter, which is no part of the policy. "" if the file is missing."""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_BYTES)
    except OSError:
        return ""
    match = FRONTMATTER.match(text)
    return text[match.end() if match else 0 :].strip()


def from_text(text: str, file: str, mistakes: list[Mistake]) -> Node:
    """Raises InvalidLab if it cannot be read at all."""
    return _Builder(file, 0, mistakes).document(text)


def from_data(data: Any, file: str) -> Node:
    if isinstance(data, dict):
        data = {key: from_data(each, file) for key, each in data.items()}
    elif isinstance(data, list):
        data = [from_data(each, file) for each in data]
    return Node(file, 1, data)


def _fatal(file: str, line: int, code: str, message: str) -> InvalidLab:
    return InvalidLab([Mistake(file, line, code, message)])


def _text(path: Path, file: str) -> str:
    try:
        if not path.is_file():
            raise _fatal(file, 1, "unreadable", "It is not an ordinary file.")
        if path.stat().st_size > MAX_BYTES:
            raise _fatal(file, 1, "too_large", "It is larger than 1 MiB. Long texts belong in references/.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise _fatal(file, 1, "unreadable", f"It cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise _fatal(file, line, "unreadable", "It is not UTF-8. Save it with that encoding.") from None


def resolve(text: str) -> Any:
    """The core schema of YAML 1.2. Dates, `on` and `1_000` stay text."""
    if text in _WORDS:
        return _WORDS[text]
    if match := _INTEGER.fullmatch(text):
        return int(text, 0 if match[1] else 10)
    return float(text) if _FLOAT.fullmatch(text) else text


class _Builder:
    """Builds from the parser's events, so that a file is given up as soon as it crosses a limit."""

    def __init__(self, file: str, offset: int, mistakes: list[Mistake]) -> None:
        self._file = file
        self._offset = offset
        self._mistakes = mistakes
        self._anchors: dict[str, Node] = {}
        self._values = 0
        self._characters = 0
        self._events: Iterator[Any] = iter(())

    def document(self, text: str) -> Node:
        self._events = YAML(typ="safe", pure=True).parse(text)
        try:
            roots = [
                self._node(each, 0)
                for each in self._events
                if isinstance(each, events.NodeEvent) and getattr(each, "value", None) != ""
            ]
        except (YAMLError, AssertionError, OverflowError, ValueError) as error:
            raise self._syntax(error, text) from None
        if len(roots) > 1:
            raise _fatal(self._file, roots[1].line, "syntax", "A second document starts here. Remove ---.")
        if roots and not isinstance(roots[0].value, dict):
            message = "It must hold lines of `key: value`, with an ASCII colon and a space after it."
            raise _fatal(self._file, roots[0].line, "syntax", message)
        return roots[0] if roots else Node(self._file, 1, {})

    def _syntax(self, error: Exception, text: str) -> InvalidLab:
        # The parser's own text quotes the line, which may hold a secret.
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be parsed")
        mark = getattr(error, "problem_mark", None)
        if "simple key" in (getattr(error, "context", None) or ""):
            mark = getattr(error, "context_mark", mark)
        index = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        near = "".join(text.split("\n")[max(0, index - 1) : index + 1])
        if "\t" in near:
            advice = "Use spaces, not tabs."
        elif re.search("[：，\u3000\xa0]", near):
            advice = "Look for a full-width colon, comma or space."
        elif "escape" in problem:
            advice = "Put a Windows path in single quotes."
        else:
            advice = "Check the indentation. " + _QUOTE
        message = f"It is not valid YAML: {problem}. {advice}"
        return _fatal(self._file, index + 1 + self._offset, "syntax", message)

    def _node(self, event: Any, depth: int) -> Node:
        node = Node(self._file, event.start_mark.line + 1 + self._offset, None)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise _fatal(self._file, node.line, "syntax", f"No such anchor stands above. {_QUOTE}")
            self._count(self._anchors[event.anchor], depth, node.line)
            return self._anchors[event.anchor].copy()
        as_text = event.tag == "tag:yaml.org,2002:str"
        if event.tag is not None and not as_text:
            raise _fatal(self._file, node.line, "syntax", f"YAML tags are not read. {_QUOTE}")
        if isinstance(event, events.ScalarEvent):
            # JSON escapes a character beyond the basic plane as two halves.
            node.text = event.value.encode("utf-16", "surrogatepass").decode("utf-16")
            node.value = node.text if event.style or as_text else resolve(node.text)
        self._count(node, depth, node.line)
        if isinstance(event, events.SequenceStartEvent):
            node.value = [self._node(each, depth + 1) for each in self._inside()]
        elif isinstance(event, events.MappingStartEvent):
            node.value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for event in self._inside():
            key, value = self._node(event, depth), self._node(next(self._events), depth)
            if key.text is None:
                raise _fatal(self._file, key.line, "syntax", f"A key must be plain text. {_QUOTE}")
            value.line = key.line
            if key.text in own:
                message = f"The key {quoted(key.text)} already stands on line {own[key.text].line}."
                self._mistakes.append(key.mistake("duplicate_key", message))
            elif not key.text.startswith("x-"):
                own[key.text] = value
        if (merge := own.pop("<<", None)) is not None:
            for source in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(source.value, dict):
                    raise _fatal(self._file, merge.line, "syntax", "Only a mapping can be merged with <<.")
                own = source.value | own
        return own

    def _count(self, node: Node, depth: int, line: int) -> None:
        self._values += 1
        self._characters += len(node.text or "")
        if depth > MAX_DEPTH:
            raise _fatal(self._file, line, "too_large", f"It is nested more than {MAX_DEPTH} deep.")
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            message = f"With its aliases written out, it holds more than {MAX_VALUES} values or 1 MiB."
            raise _fatal(self._file, line, "too_large", message)
        for _, each in node.children():
            self._count(each, depth + 1, line)
