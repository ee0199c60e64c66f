"""The rate limit: what one caller may ask, so that a flood starves nobody else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hardware_mcp.model.errors import Refused

BURST_S = 10
MAX_IN_FLIGHT = 256
_MAX_REMEMBERED = 10_000


@dataclass
class _Account:
    credit: float
    at: float
    in_flight: int = 0


class Throttle:
    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}

    @contextmanager
    def admit(self, name: str, per_s: int) -> Iterator[None]:
        now, most = time.monotonic(), per_s * BURST_S
        if len(self._accounts) > _MAX_REMEMBERED:
            self._accounts = {key: each for key, each in self._accounts.items() if each.in_flight}
        # A name's `#suffix` is free for the asking, so it buys no new allowance.
        account = self._accounts.setdefault(name.partition("#")[0], _Account(most, now))
        account.credit, account.at = min(most, account.credit + (now - account.at) * per_s), now
        if account.credit < 1 or account.in_flight >= MAX_IN_FLIGHT:
            raise Refused(
                "rate_limited",
                f"{name} is past its limit of {per_s} requests a second and {MAX_IN_FLIGHT} at once.",
                hint="Slow down, and use wait in place of polling. A stop is always accepted.",
            )
        account.credit -= 1
        account.in_flight += 1
        try:
            yield
        finally:
            account.in_flight -= 1
