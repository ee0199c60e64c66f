"""Waiting for as long as the caller likes, out of the daemon's bounded waits. Nothing is ever sent again."""

import math
import os
import time
from collections.abc import Callable, Mapping
from typing import cast

from hardware_mcp.client.link import Link, pause, unknown_outcome
from hardware_mcp.client.record import refusal
from hardware_mcp.client.result_types import ActionRecord, AnyWaitResult
from hardware_mcp.model.errors import Refused, quoted

UNSETTLED = ("running", "awaiting_approval")
_STEP_S = 50.0
# A condition's `stable_s` has to pass within one call.
_CONDITION_STEP_S = 3600.0
_RETRY_S = 0.25


class Deadline:
    def __init__(self, wait_s: float | None) -> None:
        if wait_s is not None and not (isinstance(wait_s, int | float) and wait_s >= 0):
            raise refusal("invalid_argument", f"wait_s is {quoted(wait_s)}.", hint="Give 0 or more seconds.")
        self._at = math.inf if wait_s is None else time.monotonic() + wait_s

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._at

    def step(self, most_s: float) -> float:
        return max(0.0, min(most_s, self._at - time.monotonic()))


def new_action_id() -> str:
    return os.urandom(8).hex()


def for_action(
    link: Link,
    operation: str,
    params: Mapping[str, object],
    wait_s: float | None,
    pending: tuple[str, ...] = UNSETTLED,
    report: Callable[[ActionRecord], None] | None = None,
) -> ActionRecord:
    """Calls `set`, `invoke` or `wait`, and goes on waiting while the record's status is among `pending`."""
    deadline = Deadline(wait_s)
    step_s = _RETRY_S if report else _STEP_S
    first_s = 0 if operation == "wait" else deadline.step(step_s)
    record = cast(ActionRecord, link.call(operation, {**params, "wait_s": first_s}))
    replayed = record.get("replayed")
    while record["status"] in pending and not deadline.passed:
        if report:
            report(record)
        record = _look_again(link, record, deadline.step(step_s))
    if replayed:
        record["replayed"] = True
    return record


def _look_again(link: Link, record: ActionRecord, wait_s: float) -> ActionRecord:
    try:
        return cast(ActionRecord, link.ask_if_running("wait", action_id=record["action_id"], wait_s=wait_s))
    except Refused as error:
        if error.record.get("device"):
            raise  # The action's own record: its approval was denied, or it was refused at dispatch.
        if error.code == "rate_limited":
            pause(_RETRY_S)
            return record
        message = f"The action cannot be followed: {error.message}"
        known = {name: record.get(name) for name in ("device", "action", "args", "agent")}
        raise unknown_outcome(message, str(record["action_id"]), **known) from None


def for_news(link: Link, params: Mapping[str, object], wait_s: float | None) -> AnyWaitResult:
    """Waits until a condition is met, or there are events after a cursor."""
    deadline = Deadline(wait_s)
    step_s = _STEP_S if params.get("until") is None else _CONDITION_STEP_S
    answer = link.ask("wait", **params, wait_s=deadline.step(step_s))
    while not (answer.get("met") or answer.get("events") or deadline.passed):
        params = {**params, "cursor": answer.get("cursor")}
        answer = link.ask_if_running("wait", **params, wait_s=deadline.step(step_s))
    return answer


def for_events(link: Link, cursor: int, device: str | None) -> AnyWaitResult:
    """The next events, or none in a while. A cursor outlives a restart, so this waits for a lost daemon."""
    while True:
        try:
            return link.ask_if_running("wait", cursor=cursor, device=device, wait_s=_STEP_S)
        except Refused as error:
            if error.code not in ("unavailable", "rate_limited"):
                raise
        pause(_RETRY_S)
