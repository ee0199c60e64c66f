"""What is remembered of a place's flashes. It outlasts leases and restarts, so neither is a way round it."""

from pathlib import Path

from pydantic import BaseModel

from hardware_mcp.client.platform import write_private


class _Entries(BaseModel):
    lease: str = ""
    failures: int = 0
    """Flashes in a row that failed, or after which the board did not boot."""
    unproven: bool = False
    """The last flash was written, and no boot has been judged since."""
    unread: dict[str, int] = {}
    """The logs that must be read after a failure, each up to this position."""


class Ledger:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._now = _Entries.model_validate_json(file.read_bytes()) if file.exists() else _Entries()

    @property
    def failures(self) -> int:
        return self._now.failures

    @property
    def unproven(self) -> bool:
        return self._now.unproven

    @property
    def unread(self) -> list[str]:
        return sorted(self._now.unread)

    def begin(self, lease: str) -> bool:
        """Whether this lease is new. Its console then starts empty."""
        if lease == self._now.lease:
            return False
        self._save(
            lease=lease, unread={name: at for name, at in self._now.unread.items() if name != "console"}
        )
        return True

    def flashing(self) -> None:
        """It counts as failed until it is known not to have, since the daemon may not see its end."""
        self._save(failures=self.failures + 1, unproven=False, unread={"console": 0, "flash_log": 0})

    def flashed(self) -> None:
        self._save(failures=self.failures - 1, unproven=True, unread={})

    def failed(self, sizes: dict[str, int]) -> None:
        self._save(failures=self.failures + self.unproven, unproven=False, unread=sizes)

    def booted(self) -> None:
        if self.unproven:
            self.forgive()

    def forgive(self) -> None:
        self._save(failures=0, unproven=False)

    def read(self, name: str, up_to: int) -> None:
        if name in self._now.unread and up_to >= self._now.unread[name]:
            self._save(unread={other: at for other, at in self._now.unread.items() if other != name})

    def _save(self, **changes: object) -> None:
        self._now = self._now.model_copy(update=changes)
        self._file.parent.mkdir(parents=True, exist_ok=True)
        write_private(self._file, self._now.model_dump_json())
