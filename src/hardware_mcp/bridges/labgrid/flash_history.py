"""What is remembered of a place's flashes. It outlasts leases and restarts, so neither is a way round it."""

from pathlib import Path

from pydantic import BaseModel, Field

from hardware_mcp.client.platform import write_private


class FlashState(BaseModel):
    lease: str = ""
    failures: int = 0
    """Flashes in a row that failed, or after which the board did not boot."""
    unverified: bool = Field(default=False, alias="unproven")
    """The last flash was written, and its image has neither booted nor failed since."""
    booting: bool = Field(default=False, alias="promising")
    """That image has shown all that was waited for so far. A loader's banner is not yet a boot."""
    unread: dict[str, int] = {}
    """The logs that must be read after a failure, each up to this position."""


class FlashHistory:
    def __init__(self, file: Path) -> None:
        self._file = file

    @property
    def state(self) -> FlashState:
        """Not kept in memory: a flash can outlast its driver, and then writes beside the next one."""
        return FlashState.model_validate_json(self._file.read_bytes() if self._file.exists() else "{}")

    @property
    def failures(self) -> int:
        return 0 if self.state.booting else self.state.failures

    def begin(self, lease: str, flash_log_size: int) -> None:
        """What was unread of the last lease's console is in the flash log by now."""
        if self.state.booting:
            self.reset()
        self._save(lease=lease, unread={"flash_log": flash_log_size} if self.state.unread else {})

    def flashing(self) -> None:
        """It counts as failed until it is known not to have, since the daemon may not see its end."""
        unread = {"console": 0, "flash_log": 0}
        self._save(failures=self.failures + 1, unverified=False, booting=False, unread=unread)

    def flashed(self) -> None:
        self._save(failures=self.failures - 1, unverified=True, unread={})

    def failed(self, sizes: dict[str, int]) -> None:
        failures = self.state.failures + self.state.unverified
        self._save(failures=failures, unverified=False, booting=False, unread=sizes)

    def matched(self) -> None:
        if self.state.unverified and not self.state.booting:
            self._save(booting=True)

    def booted(self) -> None:
        if self.state.unverified:
            self.reset()

    def reset(self) -> None:
        self._save(failures=0, unverified=False, booting=False)

    def read(self, name: str, up_to: int) -> None:
        if name in self.state.unread and up_to >= self.state.unread[name]:
            self._save(unread={other: at for other, at in self.state.unread.items() if other != name})

    def _save(self, **changes: object) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        write_private(self._file, self.state.model_copy(update=changes).model_dump_json(by_alias=True))
