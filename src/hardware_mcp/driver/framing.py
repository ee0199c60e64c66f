"""Bytes to lines, and commands to bytes."""

import re

from hardware_mcp.model.errors import Refused, quoted

MAX_LINE_BYTES = 4096
_BREAK = re.compile(rb"\r\n|\r|\n")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Framer:
    """Splits at `terminator` or, without one, at CR, LF or CR LF. It never holds more than one line."""

    def __init__(self, terminator: bytes | None = None) -> None:
        self._terminator = terminator
        self._held = b""
        self._after_cr = False
        self._too_long = False
        self._discarding = False

    def feed(self, data: bytes) -> list[bytes | None]:
        """The lines that `data` completes. None stands for one that was too long."""
        if self._terminator:
            parts = (self._held + data).split(self._terminator)
        else:
            rest = data.removeprefix(b"\n") if self._after_cr else data
            self._after_cr = data.endswith(b"\r") if data else self._after_cr
            parts = _BREAK.split(self._held + rest)
        self._held = parts.pop()
        lines = [part if len(part) <= MAX_LINE_BYTES else None for part in parts]
        if lines:
            if self._discarding:
                del lines[0]
            elif self._too_long:
                lines[0] = None
            self._too_long = self._discarding = False
        # The end of what is held may be the start of a terminator.
        keep = len(self._terminator or b"\n") - 1
        if len(self._held) > MAX_LINE_BYTES + keep:
            self._held = self._held[len(self._held) - keep :]
            self._too_long = True
        return lines

    def discard_partial(self) -> None:
        """Drop the line that has begun, once it ends: it cannot answer a command that is only sent now."""
        if self._too_long or self._held.strip():
            self._discarding = True

    def clear(self) -> None:
        """Forget the line that has begun, for one that will never end."""
        self._held = b""
        self._too_long = self._discarding = False

    @property
    def in_line(self) -> bool:
        return self._too_long or bool(self._held.strip())


def frame(command: str, terminator: str, encoding: str) -> bytes:
    """The bytes of exactly one command."""
    end = terminator.strip() or terminator
    if _CONTROL.search(command) or (command + end).find(end) < len(command):
        message = f"The command {quoted(command)} holds a line break, a control character or the terminator."
        raise Refused("invalid_argument", message, hint="Leave that character out.")
    try:
        data = command.encode(encoding)
    except UnicodeError:
        message = f"The command {quoted(command)} cannot be written in {encoding}."
        hint = "Use only characters that the instrument knows."
        raise Refused("invalid_argument", message, hint=hint) from None
    if len(data) > MAX_LINE_BYTES:
        message = f"The command has {len(data)} bytes, and a line has at most {MAX_LINE_BYTES}."
        raise Refused("invalid_argument", message, hint="Send a shorter text.")
    return data + terminator.encode(encoding)
