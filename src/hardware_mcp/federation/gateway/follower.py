"""Following one bench: its heartbeat, its devices and its events."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic import ValidationError

from hardware_mcp.api.operations.bench.report import HEARTBEAT_S, PROTOCOL, Listing, Report
from hardware_mcp.federation.gateway import events
from hardware_mcp.federation.gateway.bench import Bench
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.link import Link, LinkError, Lost, Unreached
from hardware_mcp.federation.gateway.store import update
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted

if TYPE_CHECKING:
    from hardware_mcp.federation.gateway.gateway import Gateway

LISTINGS = "listing"
ITSELF = Caller("gateway", "operator", "sdk", token_id="")
"""The gateway as a caller. It has no grant, so it operates nothing."""
EVENTS_PER_S, BYTES_PER_S = 1000, 1_000_000
"""What is taken from one bench at the most. The rest waits there."""
_LEAST_PAUSE_S, _RETRY_S, _REFRESH_S = 0.02, 0.5, 1.0
# A shared device can change with no event.
_WHOLE_EVERY_S = 30.0
_log = logging.getLogger(__name__)


async def ask(name: str, link: Link, params: Json, timeout_s: float) -> Report:
    """A bench's report, or the reason for which that bench cannot be used."""
    try:
        answer = await link.call(ITSELF, "bench_report", params, timeout_s)
    except LinkError:
        raise
    except Refused as refusal:
        if refusal.code == "not_found":
            raise Unreached(name, "runs a release that knows no gateway, or is no lab: upgrade it") from None
        raise Unreached(name, f"refuses: {refusal.message} {refusal.hint}"[:500].rstrip(".")) from None
    if answer.get("protocol") != PROTOCOL:
        theirs = f"runs release {quoted(answer.get('release'), 30)} with protocol"
        problem = f"{theirs} {quoted(answer.get('protocol'), 30)}, and this gateway speaks {PROTOCOL}"
        raise Unreached(name, f"{problem}: upgrade the older of the two")
    try:
        return Report.model_validate(answer)
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        why = quoted(f"{'.'.join(map(str, error['loc']))}: {error['msg']}", 150)
        raise Lost(name, f"sent a report that cannot be understood: {why}") from None


def require_fit(name: str, report: Report, own_instance: str, directory: Directory) -> None:
    if report.instance == own_instance:
        raise Unreached(name, "is this gateway itself, which would be a loop")
    if report.is_gateway:
        raise Unreached(name, "is a gateway too, which could make a loop: list its benches here instead")
    for other in directory.benches.values():
        if other.online and other.instance == report.instance and other.name.casefold() != name.casefold():
            raise Unreached(name, f"is the same daemon as the bench {other.name}")


def adopt(bench: Bench, listing: Json) -> None:
    bench.devices = {each["summary"]["name"].casefold(): each for each in listing["devices"]}
    bench.slots, bench.barcodes = frozenset(listing["slots"]), frozenset(listing["barcodes"])


class Follower:
    def __init__(self, bench: Bench, link: Link, gateway: "Gateway") -> None:
        self.tried = asyncio.Event()
        """The first attempt to reach it has ended."""
        self._bench, self._link, self._gateway = bench, link, gateway
        self._kernel, self._directory, self._debts = gateway.kernel, gateway.directory, gateway.debts
        self._refreshing, self._refreshes = asyncio.Lock(), 0
        known = self._kernel.journal.read.facts(events.CURSORS).get(bench.name.casefold(), {})
        self._cursor: int | None = known.get("cursor")
        self._edition: str | None = None
        self._stamp, self._whole_at = 0, 0.0
        self._unsaved: Json | None = None

    async def run(self) -> None:
        while True:
            try:
                pause_s = await self._beat()
            except Refused as refusal:
                # Each loss and each return is an event for every device.
                told = 2 * len(self._bench.devices) * self._bench.online
                pause_s = max(_RETRY_S, told / EVENTS_PER_S)
                self.lose(refusal.message)
            except Exception:
                _log.exception("The bench %s could not be followed", self._bench.name)
                self.lose(f"The bench {self._bench.name} could not be followed: see .hwmcp/daemon.log.")
                pause_s = HEARTBEAT_S
            self.tried.set()
            await asyncio.sleep(max(pause_s, self._link.last_size / BYTES_PER_S))

    async def refresh(self) -> None:
        """Those who ask while one is under way share the next."""
        begun = self._refreshes
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REFRESH_S), self._refreshing:
                if self._refreshes == begun:
                    self._refreshes += 1
                    await self._look(0, _REFRESH_S)

    def lose(self, problem: str) -> None:
        bench, was_online = self._bench, self._bench.online
        if was_online or not self.tried.is_set():
            self._note("bench_offline", message=problem)
        bench.online, bench.problem, self._edition = False, problem, None
        self._link.give_up()
        if was_online:
            self._tell_states(lambda state: (state, "OFFLINE"))

    async def _beat(self) -> float:
        """Gives the pause before the next."""
        bench, timeout_s = self._bench, self._kernel.policy.settings.bench_timeout_s
        if time.monotonic() - self._whole_at > _WHOLE_EVERY_S:
            self._edition = None
        waits = bench.online and self._edition
        pause_s = await self._look(min(HEARTBEAT_S, timeout_s / 4) if waits else 0, timeout_s)
        if not bench.online:
            await self._debts.sync()
        if (paying := self._debts.pay(bench)) and not bench.online:
            # Nobody's request is let through before it has been stopped.
            await asyncio.wait(paying, timeout=timeout_s)
            return _RETRY_S if self._debts.of(bench) else 0
        if not bench.online:
            bench.online = True
            self._note("bench_online", release=bench.release)
            self._tell_states(lambda state: ("OFFLINE", state))
        return pause_s

    async def _look(self, wait_s: float, timeout_s: float) -> float:
        bench, attached = self._bench, self._kernel.leases.attached_agents()
        params = {"cursor": self._cursor, "edition": self._edition, "wait_s": wait_s, "attached": attached}
        report = await ask(bench.name, self._link, params, timeout_s)
        require_fit(bench.name, report, self._gateway.instance, self._directory)
        bench.heard_at = self._kernel.clock.stamp()
        # A refresh may have overtaken this report, and then told all that it does.
        if report.instance != bench.instance or report.stamp > self._stamp:
            self._take(report)
        return max(_LEAST_PAUSE_S, len(report.events) / EVENTS_PER_S)

    def _take(self, report: Report) -> None:
        bench = self._bench
        bench.instance, bench.release, bench.role = report.instance, report.release, report.role
        self._stamp = report.stamp
        if report.listing:
            self._take_listing(report.listing)
            self._edition, self._whole_at = report.edition, time.monotonic()
        for summary in report.changed:
            if known := bench.devices.get(summary.name.casefold()):
                known["summary"] = summary.model_dump(by_alias=True)
        # The journal of a bench that was restored from a backup ends before the cursor.
        cursor = min(report.head, self._cursor or 0)
        news = [each for each in report.events if each.seq > cursor]
        for event in news:
            events.copy(self._kernel.journal, bench.name, event.model_dump(), event.seq)
            if event.action_id and event.kind in ("action_dispatched", "approval_requested"):
                self._gateway.tasks.start(self._gateway.action_ids.seen(bench, event.action_id))
        if self._cursor is None:
            events.begin(self._kernel.journal, bench.name, report.cursor)
        self._cursor = max(cursor, report.cursor)

    def _take_listing(self, listing: Listing) -> None:
        bench = self._bench
        devices, others = set(bench.devices), (bench.slots, bench.barcodes)
        adopt(bench, told := listing.model_dump(by_alias=True))
        if devices != bench.devices.keys():
            self._directory.index()
            self._note("bench_listed", devices=len(bench.devices))
        if devices != bench.devices.keys() or others != (bench.slots, bench.barcodes) or self._unsaved:
            self._unsaved = told
            self._gateway.tasks.start(self._save(told))

    async def _save(self, listing: Json) -> None:
        def newest(old: Json | None) -> Json | None:
            return listing if self._unsaved is listing else old

        with contextlib.suppress(Refused):
            await update(self._gateway.store, LISTINGS, self._bench.name.casefold(), newest)
            self._unsaved = None if self._unsaved is listing else self._unsaved

    def _note(self, kind: str, **data: object) -> None:
        journal = self._kernel.journal
        journal.note(journal.event(kind, bench=self._bench.name, **data))

    def _tell_states(self, change: Callable[[str], tuple[str, str]]) -> None:
        told = {"seq": None, "at": self._kernel.clock.stamp(), "agent": None, "action_id": None}
        for summary in (each["summary"] for each in self._bench.entries()):
            before, after = change(summary["state"])
            if before != after:
                about = {"kind": "state_changed", "device": summary["name"]}
                data = {"data": {"from": before, "to": after}}
                events.copy(self._kernel.journal, self._bench.name, told | about | data)
