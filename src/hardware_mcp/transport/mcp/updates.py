"""Turns the lab's events into one subscriber's resource notifications."""

import asyncio
from collections.abc import Awaitable, Callable

from mcp.shared.subscriptions import ResourcesListChanged, ResourceUpdated, ServerEvent

from hardware_mcp.api.service import Service
from hardware_mcp.journal.events import Event
from hardware_mcp.model.access import Caller
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.lab import HERE
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.transport.mcp.resources import Address

_DEVICES = Address(None, "devices")
_CHANGE_ALL = (EventKind.POLICY_APPLIED, EventKind.BENCH_LISTED)
_CHANGE_STATE = {
    EventKind.STATE_CHANGED,
    EventKind.ACTION_FINISHED,
    EventKind.STOP,
    EventKind.STOP_REPORT,
    EventKind.RESET,
    EventKind.ALARM,
    EventKind.INTERLOCK_TRIPPED,
}


def _changes_access(kind: str) -> bool:
    return kind == EventKind.POLICY_APPLIED or kind.startswith("token_")


def _concerns_everyone(kind: str) -> bool:
    return kind in _CHANGE_ALL or _changes_access(kind)


class Watch:
    """A notification only says "read it again", so a slow subscriber gets at most one per resource."""

    def __init__(self, service: Service, caller: Caller, *, list_changes: bool) -> None:
        self.uris: dict[Address, str] = {}
        """What it subscribed to, as it spelt them."""
        self._service = service
        self._caller = caller
        self._list_changes = list_changes
        self._pending: dict[ServerEvent, None] = {}
        self._woken = asyncio.Event()
        self._access_changed = False
        self._closed = False
        self._unsubscribe = service.subscribe(self._note, _concerns_everyone)

    def follow(self, where: Address, uri: str) -> None:
        """Most agents follow no resource, and must add nothing to the cost of an action."""
        if not self.uris and not self._closed:
            self._unsubscribe()
            self._unsubscribe = self._service.subscribe(self._note)
        self.uris[where] = uri

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._unsubscribe()
            self._woken.set()

    async def forward(self, send: Callable[[ServerEvent], Awaitable[None]]) -> None:
        """Until it is closed, or the caller's token no longer stands."""
        while self._pending or not self._closed:
            await self._woken.wait()
            self._woken.clear()
            if self._access_changed and await self._shut_out():
                return
            pending, self._pending = self._pending, {}
            for event in pending:
                await send(event)

    async def _shut_out(self) -> bool:
        self._access_changed = False
        answer = await self._service.call(self._caller, "ping", {})
        return bool(answer.get("error", {}).get("code") == "not_permitted")

    def _note(self, event: Event) -> None:
        if event.kind in _CHANGE_ALL and self._list_changes:
            self._pending[ResourcesListChanged()] = None
        if _changes_access(event.kind):
            self._access_changed = True
        for where in self._changed_by(event):
            if where in self.uris:
                self._pending[ResourceUpdated(self.uris[where])] = None
        if self._pending or self._access_changed:
            self._woken.set()

    def _changed_by(self, event: Event) -> list[Address]:
        if event.kind in _CHANGE_ALL:
            return list(self.uris)
        if not self.uris or event.device is None:
            return []
        device = event.device.casefold()
        twin = device.endswith(TWIN_SUFFIX)
        if twin and event.agent not in (None, self._caller.name):
            return []
        names = [device, f"{event.data.get('bench', HERE)}/{device}".casefold()]
        if event.kind.startswith("experience_"):
            return [Address(name, "experience") for name in names]
        changed = []
        if event.kind in _CHANGE_STATE and event.data.get("status") not in ("refused", "accepted"):
            changed += [Address(name, "state") for name in names]
        if not twin and (event.kind == EventKind.STATE_CHANGED or event.kind.startswith("lease_")):
            changed.append(_DEVICES)
        return changed
