"""A lease that lasts as long as this process wants it."""

import contextlib
import os
import threading
from collections.abc import Callable, Mapping
from typing import Self

from hardware_mcp.client.device import Device
from hardware_mcp.client.link import Link
from hardware_mcp.client.record import refusal
from hardware_mcp.model.errors import LabError

TTL_S = 6.0
_RENEWALS_PER_TTL = 4
_TRANSIENT = ("unavailable", "rate_limited", "not_confirmed")


class Lease:
    """Made by `Lab.acquire`. It takes the devices under a name of its own, and renews them from a thread."""

    def __init__(
        self,
        link: Link,
        request: Mapping[str, object],
        ttl_s: float | None,
        *,
        on_release: Callable[["Lease"], None] = lambda lease: None,
        on_loss: Callable[[LabError], None] = lambda error: None,
    ) -> None:
        # Under a token the daemon keeps only the suffix.
        self._link = link.named(f"{link.agent.partition('#')[0][:40]}#{os.urandom(4).hex()}")
        ttl_s = TTL_S if ttl_s is None else ttl_s
        try:
            self.record = self._link.ask("acquire", **request, ttl_s=ttl_s)
        except BaseException:
            self._link.close()
            raise
        self.agent = self.record["agent"]
        self.devices = [Device(name, lambda: self._link) for name in self.record["devices"]]
        self._lost: LabError | None = None
        self._on_release, self._on_loss = on_release, on_loss
        self._ended = threading.Event()
        renewal = (ttl_s, request.get("reason"))
        self._renewer = threading.Thread(target=self._renew, args=renewal, name="hwmcp-lease", daemon=True)
        self._renewer.start()

    @property
    def device(self) -> Device:
        """The device, where the lease has only one."""
        if len(self.devices) != 1:
            raise refusal("invalid_argument", "The lease has several devices.", hint="Use `devices`.")
        return self.devices[0]

    @property
    def lost(self) -> LabError | None:
        """Why the lease could not be renewed, as after a takeover. None while it holds."""
        return self._lost

    def release(self) -> None:
        if self._ended.is_set():
            return
        self._ended.set()
        with contextlib.suppress(ValueError):  # Two threads may release it at once.
            self._on_release(self)
        # A renewal that arrived after the release would take the devices again.
        self._renewer.join()
        # One by one, since an operator may have taken some over. What cannot be released expires.
        for name in self.record["devices"]:
            with contextlib.suppress(LabError):
                self._link.ask_if_running("release", devices=[name])
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _renew(self, ttl_s: float, reason: object) -> None:
        while not self._ended.wait(ttl_s / _RENEWALS_PER_TTL):
            try:
                self._link.ask_if_running(
                    "acquire", devices=self.record["devices"], ttl_s=ttl_s, reason=reason
                )
            except LabError as error:
                if error.code not in _TRANSIENT:
                    self._lost = error
                    self._on_loss(error)
                    return
