"""A lease that lasts as long as this process wants it."""

import contextlib
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from hardware_mcp.client.link import Link
from hardware_mcp.model.errors import LabError

TTL_S = 6.0
_RENEWALS_PER_TTL = 4
_PASSING = ("unavailable", "rate_limited", "not_confirmed")


class Holding:
    """Takes the devices under a name of its own, and renews them from a thread."""

    def __init__(
        self,
        link: Link,
        request: Mapping[str, Any],
        ttl_s: float | None,
        on_loss: Callable[[LabError], None] | None = None,
    ) -> None:
        self._ttl_s = TTL_S if ttl_s is None else ttl_s
        # Under a token the daemon keeps only the suffix.
        self.link = link.named(f"{link.agent.partition('#')[0][:40]}#{os.urandom(4).hex()}")
        try:
            self.record = self.link.call("acquire", {**request, "ttl_s": self._ttl_s})
        except BaseException:
            self.link.close()
            raise
        self.names: list[str] = self.record["devices"]
        self.lost: LabError | None = None
        self._reason = request.get("reason")
        self._on_loss = on_loss
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="hwmcp-lease", daemon=True)
        self._renewer.start()

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def release(self) -> None:
        if self.ended:
            return
        self._ended.set()
        # A renewal that arrived after the release would take the devices again.
        self._renewer.join()
        # One by one, since an operator may have taken some over. What cannot be released expires.
        for name in self.names:
            with contextlib.suppress(LabError):
                self.link.call("release", {"devices": [name]}, start=False)
        self.link.close()

    def _renew(self) -> None:
        request = {"devices": self.names, "ttl_s": self._ttl_s, "reason": self._reason}
        while not self._ended.wait(self._ttl_s / _RENEWALS_PER_TTL):
            try:
                self.link.call("acquire", request, start=False)
            except LabError as error:
                if error.code not in _PASSING:
                    self.lost = error
                    if self._on_loss:
                        self._on_loss(error)
                    return
