"""Reading a log that the worker is writing, a bounded piece at a time."""

import codecs
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from hardware_mcp.bridges.labgrid.worker import MAX_CONSOLE_BYTES
from hardware_mcp.model.errors import Json, Refused, quoted

PAGE_BYTES = 4000
_CHUNK_BYTES = 1 << 20
_LONGEST_MATCH_BYTES = 4096
_SUMMARY_LINES, _LINE_CHARS = 20, 200
_NOISE = re.compile(rb"\x1b\[[0-?]{0,32}[ -/]{0,8}[@-~]|\r")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffd]")
_TROUBLE = r"(?im)^.*\b(panic|oops|error|fail(ed|ure)?|fatal|bad|unable to)\b.*$"


def printable(data: bytes) -> str:
    """Without colours and cursor movements, and with `?` for whatever else is not text."""
    return _UNPRINTABLE.sub("?", _NOISE.sub(b"", data).decode(errors="replace"))


def compile_pattern(text: str) -> Any:
    """RE2 takes linear time, whatever the pattern."""
    re2 = import_module("re2")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(b"(?m)" + text.encode(), options)
    except re2.error as error:
        why = printable(error.args[0] if isinstance(error.args[0], bytes) else str(error).encode())
        hint = "Give a regular expression in RE2's syntax, which has no look-around or back-reference."
        raise Refused("invalid_argument", f"{quoted(text)} is no pattern: {why}.", hint=hint) from None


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

    def position(self, cursor: int) -> int:
        """A negative cursor counts from the end."""
        if cursor > (size := self.size):
            message = f"cursor is {cursor}, but there are only {size} bytes."
            raise Refused("invalid_argument", message, hint="Give the last cursor, or a negative one.")
        return max(0, size + cursor) if cursor < 0 else cursor

    def page(self, cursor: int) -> Json:
        start = self.position(cursor)
        data = self._read(start, PAGE_BYTES)
        if more := start + len(data) < self.size:
            data = data[: data.rfind(b"\n", PAGE_BYTES // 2) + 1 or None]
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            decoder.decode(data)
            data = data[: len(data) - len(decoder.getstate()[0])]
        return {"text": printable(data), "cursor": start + len(data), "more": more, "size": self.size}

    def last_lines(self, count: int, start: int = 0) -> list[str]:
        data = self._read(max(start, self.size - PAGE_BYTES), PAGE_BYTES)
        return [line[:_LINE_CHARS] for line in printable(data).splitlines() if line.strip()][-count:]

    def search(self, patterns: list[Any], start: int, seen: int) -> tuple[int, tuple[int, str] | None]:
        """Look on from `seen`. Gives the new position and, if one matched there, its index and its text."""
        begin = max(start, seen - _LONGEST_MATCH_BYTES)
        raw = self._read(begin, _CHUNK_BYTES)
        if begin > start and (cut := raw.find(b"\n", 0, seen - begin) + 1):
            begin, raw = begin + cut, raw[cut:]
        clean = _NOISE.sub(b"", raw)
        found = [(hit.end(), index, hit[0]) for index, p in enumerate(patterns) if (hit := p.search(clean))]
        if not found:
            return begin + len(raw), None
        end, index, text = min(found)
        for noise in _NOISE.finditer(raw):
            if noise.start() >= end:
                break
            end += len(noise[0])
        return begin + end, (index, printable(text[:_LINE_CHARS]))

    def summary(self) -> Json:
        """The first lines that speak of trouble, and the last of all."""
        lines, trouble, pattern = 0, list[str](), compile_pattern(_TROUBLE)
        for start in range(0, size := self.size, _CHUNK_BYTES):
            lines += (data := self._read(start, _CHUNK_BYTES)).count(b"\n")
            for _, hit in zip(range(_SUMMARY_LINES - len(trouble)), pattern.finditer(data), strict=False):
                trouble.append(printable(hit[0][:_LINE_CHARS]))
        return {
            "bytes": size,
            "lines": lines,
            "truncated": size >= MAX_CONSOLE_BYTES,
            "trouble": trouble,
            "last_lines": self.last_lines(_SUMMARY_LINES),
        }

    def _read(self, start: int, count: int) -> bytes:
        if not self.file.exists():
            return b""
        with self.file.open("rb") as opened:
            opened.seek(start)
            return opened.read(count)
