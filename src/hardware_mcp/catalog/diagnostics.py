"""What is wrong with a lab folder, and where."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from hardware_mcp.model.errors import Refused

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
