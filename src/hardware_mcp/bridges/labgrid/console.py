"""Reading a log that the worker is writing, a bounded piece at a time."""

import codecs
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from hardware_mcp.bridges.labgrid.text import NOISE, printable
from hardware_mcp.bridges.labgrid.worker import MAX_CONSOLE_BYTES
from hardware_mcp.driver.shared import ConsoleSummary
from hardware_mcp.model.errors import Refused, quoted

PAGE_BYTES = 4000
_CHUNK_BYTES = 1 << 16
_MAX_PATTERN_STEPS = 5000
_LONGEST_MATCH_BYTES = 4096
_SUMMARY_LINES, _LINE_CHARS = 20, 200
_TROUBLE = r"(?i)\b(panic|oops|error|fail(ed|ure)?|fatal|bad|unable to|(hard ?)?fault)\b"


def compile_pattern(text: str) -> Any:
    """RE2's time grows only with the text and with the size of the compiled pattern."""
    re2 = import_module("re2")
    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(b"(?m)" + text.encode(), options)
    except re2.error as error:
        why = printable(error.args[0] if isinstance(error.args[0], bytes) else str(error).encode())
        hint = "Give a regular expression in RE2's syntax, which has no look-around or back-reference."
        raise Refused("invalid_argument", f"{quoted(text)} is no pattern: {why}.", hint=hint) from None
    if pattern.programsize > _MAX_PATTERN_STEPS:
        hint = "Use + or * in place of large counts."
        raise Refused("invalid_argument", f"The pattern {quoted(text)} is too large.", hint=hint)
    return pattern


class Found(NamedTuple):
    which: int
    """Of the patterns."""
    text: str
    line: str


class Page(NamedTuple):
    text: str
    cursor: int
    """Where the next page starts."""
    more: bool
    size: int


class Log:
    def __init__(self, file: Path) -> None:
        self.file = file

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def empty(self) -> None:
        # A new file, since a worker that outlived its daemon may still have the old one open.
        self.file.unlink(missing_ok=True)
        self.file.touch()

    def append(self, text: str) -> None:
        with self.file.open("a", encoding="utf-8") as opened:
            opened.write(text)

    def position(self, cursor: int) -> int:
        """A negative cursor counts from the end."""
        if cursor > (size := self.size):
            message = f"cursor is {cursor}, but there are only {size} bytes."
            raise Refused("invalid_argument", message, hint="Give the last cursor, or a negative one.")
        return max(0, size + cursor) if cursor < 0 else cursor

    def page(self, cursor: int) -> Page:
        start = self.position(cursor)
        data = self._read(start, PAGE_BYTES)
        if more := start + len(data) < self.size:
            data = data[: data.rfind(b"\n", PAGE_BYTES // 2) + 1 or None]
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            decoder.decode(data)
            data = data[: len(data) - len(decoder.getstate()[0])]
        return Page(printable(data), start + len(data), more, self.size)

    def last_lines(self, count: int, start: int = 0) -> list[str]:
        data = self._read(max(start, self.size - PAGE_BYTES), PAGE_BYTES)
        return [line[:_LINE_CHARS] for line in printable(data).splitlines() if line.strip()][-count:]

    def search(self, patterns: list[Any], start: int, seen: int) -> tuple[int, Found | None]:
        """Look on from `seen`. Gives the new position, and the match that ends there if there is one."""
        begin = max(start, seen - _LONGEST_MATCH_BYTES)
        raw = self._read(begin, _CHUNK_BYTES)
        if begin > start and (cut := raw.find(b"\n", 0, seen - begin) + 1):
            begin, raw = begin + cut, raw[cut:]
        clean = NOISE.sub(b"", raw)
        hits = [(hit.end(), i, hit.start()) for i, p in enumerate(patterns) if (hit := p.search(clean))]
        if not hits:
            return begin + len(raw), None
        end, which, at = min(hits)
        found = Found(which, printable(clean[at:end][:_LINE_CHARS]), _line_at(clean, at))
        for noise in NOISE.finditer(raw):
            if noise.start() >= end:
                break
            end += len(noise[0])
        return begin + end, found

    def summary(self) -> ConsoleSummary:
        """The first lines that speak of trouble, and the last of all."""
        lines, trouble, pattern = 0, list[str](), compile_pattern(_TROUBLE)
        for start in range(0, size := self.size, _CHUNK_BYTES):
            lines += (data := self._read(start, _CHUNK_BYTES)).count(b"\n")
            # It reads on to the end of its last line, and leaves the rest of an earlier one alone.
            data += self._read(start + len(data), _LINE_CHARS).partition(b"\n")[0]
            rest = NOISE.sub(b"", data.partition(b"\n")[2] if start else data)
            while len(trouble) < _SUMMARY_LINES and (hit := pattern.search(rest)):
                trouble.append(_line_at(rest, hit.start()))
                rest = rest[hit.end() :].partition(b"\n")[2]
        last_lines, full = self.last_lines(_SUMMARY_LINES), size >= MAX_CONSOLE_BYTES
        return ConsoleSummary(bytes=size, lines=lines, truncated=full, trouble=trouble, last_lines=last_lines)

    def _read(self, start: int, count: int) -> bytes:
        if not self.file.exists():
            return b""
        with self.file.open("rb") as opened:
            opened.seek(start)
            return opened.read(count)


def _line_at(text: bytes, at: int) -> str:
    start = max(text.rfind(b"\n", 0, at) + 1, at - _LINE_CHARS // 2)
    return printable(text[start : start + _LINE_CHARS].partition(b"\n")[0])
