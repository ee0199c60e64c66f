"""The SDK's device."""

from collections.abc import Callable, Mapping
from typing import cast

from hardware_mcp.client import long_poll
from hardware_mcp.client.link import Link
from hardware_mcp.client.record import unless_failed
from hardware_mcp.client.result_types import (
    ActionRecord,
    AnyHistoryResult,
    DeviceDetails,
    DeviceReadings,
    Reading,
    StopReport,
)


class Device:
    """Made by `Lab.device`."""

    def __init__(self, name: str, link: Callable[[], Link]) -> None:
        self.name = name
        self._link = link

    def __repr__(self) -> str:
        return f"Device({self.name!r})"

    def describe(self) -> DeviceDetails:
        return cast(DeviceDetails, self._link().ask("describe", device=self.name))

    def get(self, name: str, *, max_age_ms: int | None = None) -> Reading:
        """One reading: `value`, `unit` and `at`."""
        (reading,) = self.read(name, max_age_ms=max_age_ms)["readings"].values()
        return reading

    def read(self, *names: str, max_age_ms: int | None = None) -> DeviceReadings:
        """The `state`, the `alarms` and these `readings`, or all."""
        return self._link().ask("get", device=self.name, names=names or None, max_age_ms=max_age_ms)

    def set(
        self,
        name: str,
        value: object,
        *,
        action_id: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        wait_s: float | None = None,
    ) -> ActionRecord:
        """Sets a property, and waits until the read-back agrees."""
        params = {"name": name, "value": value, "reason": reason, "dry_run": dry_run}
        return self._act("set", params, action_id, wait_s)

    def invoke(
        self,
        action: str,
        /,
        *,
        action_id: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        wait_s: float | None = None,
        **args: object,
    ) -> ActionRecord:
        """Carries an action out, and waits until it has physically ended."""
        params = {"action": action, "args": args, "reason": reason, "dry_run": dry_run}
        return self._act("invoke", params, action_id, wait_s)

    def wait(
        self, until: str, *, stable_s: float | None = None, wait_s: float | None = None
    ) -> DeviceReadings:
        """Waits until a condition holds. If `wait_s` runs out first, `met` is false."""
        params = {"device": self.name, "until": until, "stable_s": stable_s}
        return cast(DeviceReadings, long_poll.for_news(self._link(), params, wait_s))

    def history(self, /, **filters: object) -> AnyHistoryResult:
        return self._link().ask("history", **filters | {"device": self.name})

    def stop(self, *, reason: str | None = None) -> StopReport:
        return self._link().ask("stop", device=self.name, reason=reason)

    def _act(
        self, operation: str, params: Mapping[str, object], action_id: str | None, wait_s: float | None
    ) -> ActionRecord:
        action_id = long_poll.new_action_id() if action_id is None else action_id
        params = {**params, "device": self.name, "action_id": action_id}
        return unless_failed(long_poll.for_action(self._link(), operation, params, wait_s))
