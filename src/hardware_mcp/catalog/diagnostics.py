"""Where each value of a lab file was written, and what is wrong there."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from hardware_mcp.model.errors import Refused

Key = str | int
_SHOWN = 5


@dataclass(frozen=True, order=True)
class Mistake:
    file: str
    """From the lab folder, with `/`."""
    line: int
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"

    def to_json(self) -> dict[str, str | int]:
        return asdict(self)


class InvalidLab(Refused):
    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = sorted(set(mistakes))
        more = len(self.mistakes) - _SHOWN
        lines = [str(each) for each in self.mistakes[:_SHOWN]] + ([f"And {more} more."] if more > 0 else [])
        super().__init__(
            "invalid_lab", "\n".join(lines), hint="Correct the files. `hwmcp check` lists every mistake."
        )


@dataclass(eq=False, slots=True)
class Node:
    file: str
    line: int
    value: Any
    """A scalar, a list of nodes or a dict of nodes."""
    text: str | None = None
    """A scalar as it was typed."""
    dropped: set[Key] = field(default_factory=set)
    """Its keys whose mistakes have been reported. Nothing is concluded from their absence."""

    def data(self) -> Any:
        if isinstance(self.value, dict):
            return {key: each.data() for key, each in self.value.items()}
        return [each.data() for each in self.value] if isinstance(self.value, list) else self.value

    def children(self) -> list[tuple[Key, "Node"]]:
        if isinstance(self.value, dict):
            return list(self.value.items())
        return list(enumerate(self.value)) if isinstance(self.value, list) else []

    def child(self, key: Key) -> "Node | None":
        if isinstance(self.value, dict):
            return self.value.get(key)
        listed = isinstance(self.value, list) and isinstance(key, int) and key < len(self.value)
        return self.value[key] if listed else None

    def copy(self) -> "Node":
        value = self.value
        if isinstance(value, dict):
            value = {key: each.copy() for key, each in value.items()}
        elif isinstance(value, list):
            value = [each.copy() for each in value]
        return replace(self, value=value, dropped=set(self.dropped))

    def at(self, *keys: Key) -> "Node":
        """The node under `keys`, or the last one on the way there."""
        node = self.child(keys[0]) if keys else None
        return self if node is None else node.at(*keys[1:])

    def intact(self, *keys: Key) -> bool:
        """Nothing was dropped under `keys`, nor anything that may have been meant to stand there."""
        if not keys:
            return not self.dropped and all(each.intact() for _, each in self.children())
        node = self.child(keys[0])
        return keys[0] not in self.dropped if node is None else node.intact(*keys[1:])

    def mistake(self, code: str, message: str) -> Mistake:
        return Mistake(self.file, self.line, code, message)
