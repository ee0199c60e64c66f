"""What is remembered of a place's flashes. It outlasts leases and restarts, so neither is a way round it."""

from pathlib import Path

from pydantic import BaseModel

from hardware_mcp.client.platform import write_private


class _Entries(BaseModel):
    lease: str = ""
    failures: int = 0
    """Flashes in a row that failed, or after which the board did not boot."""
    unproven: bool = False
    """The last flash was written, and its image has neither booted nor failed since."""
    promising: bool = False
    """That image has shown all that was waited for so far. A loader's banner is not yet a boot."""
    unread: dict[str, int] = {}
    """The logs that must be read after a failure, each up to this position."""


class Ledger:
    def __init__(self, file: Path) -> None:
        self._file = file

    @property
    def _now(self) -> _Entries:
        """Not kept in memory: a flash can outlast its driver, and then writes beside the next one."""
        return _Entries.model_validate_json(self._file.read_bytes()) if self._file.exists() else _Entries()

    @property
    def lease(self) -> str:
        return self._now.lease

    @property
    def failures(self) -> int:
        return 0 if self._now.promising else self._now.failures

    @property
    def unproven(self) -> bool:
        return self._now.unproven

    @property
    def unread(self) -> list[str]:
        return sorted(self._now.unread)

    def begin(self, lease: str, flash_log_size: int) -> None:
        """What was unread of the last lease's console is in the flash log by now."""
        if self._now.promising:
            self.forgive()
        self._save(lease=lease, unread={"flash_log": flash_log_size} if self.unread else {})

    def flashing(self) -> None:
        """It counts as failed until it is known not to have, since the daemon may not see its end."""
        unread = {"console": 0, "flash_log": 0}
        self._save(failures=self.failures + 1, unproven=False, promising=False, unread=unread)

    def flashed(self) -> None:
        self._save(failures=self.failures - 1, unproven=True, unread={})

    def failed(self, sizes: dict[str, int]) -> None:
        self._save(failures=self._now.failures + self.unproven, unproven=False, promising=False, unread=sizes)

    def matched(self) -> None:
        if self.unproven and not self._now.promising:
            self._save(promising=True)

    def booted(self) -> None:
        if self.unproven:
            self.forgive()

    def forgive(self) -> None:
        self._save(failures=0, unproven=False, promising=False)

    def read(self, name: str, up_to: int) -> None:
        if name in self._now.unread and up_to >= self._now.unread[name]:
            self._save(unread={other: at for other, at in self._now.unread.items() if other != name})

    def _save(self, **changes: object) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        write_private(self._file, self._now.model_copy(update=changes).model_dump_json())
