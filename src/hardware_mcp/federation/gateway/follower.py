"""Following one bench: its heartbeat, its devices and its events."""

import asyncio
import contextlib
import logging
import time
from dataclasses import replace

from hardware_mcp.api.operations.bench.report import HEARTBEAT_S, PROTOCOL, BenchReport, Listing, bench_report
from hardware_mcp.federation.gateway.client import RemoteClient
from hardware_mcp.federation.gateway.directory import BenchEvent
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Address, Link, LinkError, Unreached
from hardware_mcp.federation.gateway.store import Kind
from hardware_mcp.journal.events import Facts
from hardware_mcp.model.access import Caller
from hardware_mcp.model.devices import DeviceState
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.events import EventKind, JournalEvent

_CURSORS = "bench_cursor"
LISTINGS = Kind("listing", Listing)
GATEWAY_CALLER = Caller("gateway", "operator", "sdk", token_id="")
"""It has no grant, so it operates nothing."""
EVENTS_PER_S, BYTES_PER_S = 1000, 1_000_000
"""What is taken from one bench at the most. The rest waits there."""
_LEAST_PAUSE_S, _RETRY_S, _REFRESH_S = 0.02, 0.5, 1.0
# A shared device can change with no event.
_FULL_LISTING_EVERY_S = 30.0
_log = logging.getLogger(__name__)


async def fetch_report(name: str, link: Link, timeout_s: float, **params: object) -> BenchReport:
    """It raises the reason for which that bench cannot be used."""
    try:
        answer = await link.post(bench_report.name, GATEWAY_CALLER, params, timeout_s)
    except LinkError:
        raise
    except Refused as refusal:
        if refusal.code == "not_found":
            raise Unreached(name, "runs a release that knows no gateway, or is no lab: upgrade it") from None
        raise Unreached(name, f"refuses: {refusal.message} {refusal.hint}"[:500].rstrip(".")) from None
    # Another protocol's report may have any shape.
    if answer.get("protocol") != PROTOCOL:
        theirs = f"runs release {quoted(answer.get('release'), 30)} with protocol"
        problem = f"{theirs} {quoted(answer.get('protocol'), 30)}, and this gateway speaks {PROTOCOL}"
        raise Unreached(name, f"{problem}: upgrade the older of the two")
    return link.parse(BenchReport, answer)


def require_no_loop(name: str, report: BenchReport, gateway: Gateway) -> None:
    if report.instance == gateway.instance:
        raise Unreached(name, "is this gateway itself, which would be a loop")
    if report.is_gateway:
        raise Unreached(name, "is a gateway too, which could make a loop: list its benches here instead")
    for other in gateway.directory.remote.values():
        if other.online and other.instance == report.instance and other.name.casefold() != name.casefold():
            raise Unreached(name, f"is the same daemon as the bench {other.name}")


class LinkedClient(RemoteClient):
    link: Link

    def __init__(self, name: str, address: Address, gateway: Gateway) -> None:
        super().__init__(name, f"The bench {name} has not answered yet.", Link(name, address))
        self.tried = asyncio.Event()
        """The first attempt to reach it has ended."""
        self._gateway, self._kernel, self._journal = gateway, gateway.kernel, gateway.kernel.journal
        self._refreshing, self._refreshes = asyncio.Lock(), 0
        self._cursor: int | None = self._journal.read.facts(_CURSORS).get(name.casefold(), {}).get("cursor")
        self._edition: str | None = None
        self._stamp, self._listed_at = 0, 0.0
        self._unsaved: Listing | None = None

    async def follow(self) -> None:
        while True:
            try:
                pause_s = await self._heartbeat()
            except Refused as refusal:
                # Each loss and each return is an event for every device.
                pause_s = max(_RETRY_S, 2 * len(self.devices) * self.online / EVENTS_PER_S)
                self.mark_offline(refusal.message)
            except Exception:
                _log.exception("The bench %s could not be followed", self.name)
                self.mark_offline(f"The bench {self.name} could not be followed: see .hwmcp/daemon.log.")
                pause_s = HEARTBEAT_S
            self.tried.set()
            await asyncio.sleep(max(pause_s, self.link.last_size / BYTES_PER_S))

    async def refresh(self) -> None:
        """Those who ask while one is under way share the next."""
        if not self.online:
            return
        begun = self._refreshes
        with contextlib.suppress(Refused, TimeoutError):
            async with asyncio.timeout(_REFRESH_S), self._refreshing:
                if self._refreshes == begun:
                    self._refreshes += 1
                    await self._poll(0, _REFRESH_S)

    def mark_offline(self, problem: str) -> None:
        was_online = self.online
        if was_online or not self.tried.is_set():
            self._note(EventKind.BENCH_OFFLINE, message=problem)
        super().mark_offline(problem)
        self._edition = None
        # One that answers, though as another release does, can still take a stop that is on its way.
        if was_online or not self.link.last_size:
            self.link.abort_calls()
        if was_online:
            self._note_states()

    async def _heartbeat(self) -> float:
        """Gives the pause before the next."""
        outbox, timeout_s = self._gateway.outbox, self._kernel.policy.settings.bench_timeout_s
        if time.monotonic() - self._listed_at > _FULL_LISTING_EVERY_S:
            self._edition = None
        up_to_date = self.online and self._edition
        pause_s = await self._poll(min(HEARTBEAT_S, timeout_s / 4) if up_to_date else 0, timeout_s)
        if not self.online:
            await outbox.sync()
        deliveries = outbox.deliver(self)
        if deliveries and not self.online:
            # Nobody's request is let through before it has been stopped.
            await asyncio.wait(deliveries, timeout=timeout_s)
            return _RETRY_S if outbox.pending(self) else 0
        if not self.online:
            self.online = True
            self._note(EventKind.BENCH_ONLINE, release=self.release)
            self._note_states()
        return pause_s

    async def _poll(self, wait_s: float, timeout_s: float) -> float:
        attached = self._kernel.leases.attached_agents()
        params = {"cursor": self._cursor, "edition": self._edition, "wait_s": wait_s, "attached": attached}
        report = await fetch_report(self.name, self.link, timeout_s, **params)
        require_no_loop(self.name, report, self._gateway)
        self.heard_at = self._kernel.clock.stamp()
        # A refresh may have overtaken this report, and then had all that is in it.
        if report.instance != self.instance or report.stamp > self._stamp:
            self._apply(report)
        return max(_LEAST_PAUSE_S, len(report.events) / EVENTS_PER_S)

    def _apply(self, report: BenchReport) -> None:
        self.instance, self.release, self.role = report.instance, report.release, report.role
        self._stamp = report.stamp
        if report.listing:
            self._apply_listing(report.listing)
            self._edition, self._listed_at = report.edition, time.monotonic()
        for summary in report.changed:
            if entry := self.entry(summary.name.casefold()):
                entry.summary = summary
        # The journal of a bench that was restored from a backup ends before the cursor.
        cursor = min(report.head, self._cursor or 0)
        for event in (event for event in report.events if event.seq > cursor):
            self._copy(event)
            if event.action_id and event.kind in (EventKind.ACTION_DISPATCHED, EventKind.APPROVAL_REQUESTED):
                self._gateway.tasks.start(self._gateway.action_ids.mark_used(self, event.action_id))
        if self._cursor is None:
            followed = self._journal.event(EventKind.BENCH_FOLLOWED, bench=self.name)
            self._journal.note(followed, self._reached(report.cursor))
        self._cursor = max(cursor, report.cursor)

    def _copy(self, event: JournalEvent) -> None:
        """Into the gateway's journal, where one cursor orders the events of all benches."""
        copy = BenchEvent(bench=self.name, seq=event.seq, at=event.at, kind=event.kind, data=event.data)
        device = event.device and f"{self.name}/{event.device}"
        wrapped = self._journal.event(EventKind.BENCH_EVENT, device, event.agent, copy)
        self._journal.note(replace(wrapped, action_id=event.action_id), self._reached(event.seq))

    def _reached(self, cursor: int) -> Facts:
        """With the cursor in the same transaction, each event is copied once."""
        return {_CURSORS: {self.name.casefold(): {"cursor": cursor}}}

    def _apply_listing(self, listing: Listing) -> None:
        devices, labware = set(self.devices), (self.slots, self.barcodes)
        self.adopt(listing)
        if devices != self.devices.keys():
            self._gateway.directory.index()
            self._note(EventKind.BENCH_LISTED, devices=len(self.devices))
        if devices != self.devices.keys() or labware != (self.slots, self.barcodes) or self._unsaved:
            self._unsaved = listing
            self._gateway.tasks.start(self._save(listing))

    async def _save(self, listing: Listing) -> None:
        listings, key = self._gateway.store.collection(LISTINGS), self.name.casefold()
        with contextlib.suppress(Refused):
            await listings.update(key, lambda old: listing if self._unsaved is listing else old)
            if self._unsaved is listing:
                self._unsaved = None

    def _note(self, kind: EventKind, **data: object) -> None:
        self._journal.note(self._journal.event(kind, bench=self.name, **data))

    def _note_states(self) -> None:
        """Its devices have just become OFFLINE here, or have come back."""
        journal, kind, now = self._journal, EventKind.STATE_CHANGED, self._kernel.clock.stamp()
        for device in (entry.summary for entry in self.entries()):
            if device.state != DeviceState.OFFLINE:
                states = (DeviceState.OFFLINE, device.state)
                before, after = states if self.online else reversed(states)
                change = {"from": before, "to": after}
                copy = BenchEvent(bench=self.name, seq=None, at=now, kind=kind, data=change)
                journal.note(journal.event(EventKind.BENCH_EVENT, f"{self.name}/{device.name}", None, copy))
