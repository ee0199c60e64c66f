"""Benches that join a gateway by themselves, with a one-time code."""

import contextlib
import hashlib
import secrets
from datetime import datetime, timedelta

from hardware_mcp.api.federation_port import Invitation, Joined, JoinRequest, invalid_invitation
from hardware_mcp.api.operations.bench.report import BenchReport
from hardware_mcp.federation.gateway.follower import LISTINGS, fetch_report, require_no_loop
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Address, Link
from hardware_mcp.federation.gateway.membership import JOINED, JoinedBench, Membership
from hardware_mcp.federation.gateway.store import Kind
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused, invalid
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.record import Record

_CHECK_S = 10.0
_SKEW_S = 3600


class StoredInvitation(Record):
    name: str
    by: str
    made_s: float = 0
    expires_at: str


INVITATIONS = Kind("invited", StoredInvitation)
"""By the hash of their code."""


class Registration:
    """The API's `RegistrationPort`."""

    def __init__(self, gateway: Gateway, membership: Membership) -> None:
        self._gateway, self._membership, self._kernel = gateway, membership, gateway.kernel
        self._invitations = gateway.store.collection(INVITATIONS)
        self._joined = gateway.store.collection(JOINED)

    async def invite(self, caller: Caller, name: str, ttl_s: float) -> Invitation:
        self._require_free(name)
        journal, now = self._kernel.journal, self._kernel.clock.now()
        expires_at = (now + timedelta(seconds=ttl_s)).isoformat(timespec="milliseconds")
        for key, old in (await self._invitations.all()).items():
            if old.expires_at <= self._kernel.clock.stamp() or old.name == name:
                await self._invitations.swap(key, old, None)
        await journal.commit(journal.event(EventKind.BENCH_INVITED, None, caller.name, bench=name))
        code = "-".join(secrets.token_hex(4) for _ in range(4))
        stored = StoredInvitation(name=name, by=caller.name, made_s=now.timestamp(), expires_at=expires_at)
        await self._invitations.swap(_hash(code), None, stored)
        return Invitation(code=code, bench=name, expires_at=expires_at)

    async def require_invitation(self, code: str) -> StoredInvitation:
        found, now = await self._invitations.get(_hash(code)), self._kernel.clock.now()
        if found is None or datetime.fromisoformat(found.expires_at) <= now:
            raise invalid_invitation()
        # One that was made while the clock was ahead would otherwise last until then.
        if found.made_s > now.timestamp() + _SKEW_S:
            raise invalid_invitation()
        return found

    async def join(self, code: str, request: JoinRequest) -> Joined:
        """The code is used up only once the bench has been reached, so that a wrong URL can be corrected."""
        invitation = await self.require_invitation(code)
        name, journal = invitation.name, self._kernel.journal
        self._require_free(name)
        try:
            bench, report = await _reach(name, request)
            require_no_loop(name, report, self._gateway)
        except Refused as refusal:
            hint = "The code is still good. The gateway must reach the bench at --url, and trust it."
            raise Refused("unavailable", refusal.message, hint=hint, origin="link") from None
        claimed = await self._invitations.swap(_hash(code), invitation, None)
        if not (claimed and await self._joined.swap(name.casefold(), None, bench)):
            message = f"Another bench has just joined as {name}."
            raise Refused("not_permitted", message, hint="Ask for a new code.")
        kind, by = EventKind.BENCH_JOINED, invitation.by
        journal.note(journal.event(kind, None, by, bench=name, url=bench.url, role=report.role))
        await self._membership.load()
        devices = len(report.listing.devices) if report.listing else 0
        return Joined(bench=name, lab=self._kernel.policy.name, role=report.role, devices=devices)

    async def remove(self, caller: Caller, name: str) -> None:
        journal, bench = self._kernel.journal, self._gateway.directory.remote[name.casefold()]
        await journal.commit(journal.event(EventKind.BENCH_REMOVED, None, caller.name, bench=name))
        await self._joined.put(name.casefold(), None)
        await self._gateway.store.collection(LISTINGS).put(name.casefold(), None)
        self._gateway.outbox.discard(bench)
        await self._membership.load()

    def _require_free(self, name: str) -> None:
        if self._gateway.directory.bench(name):
            hint = "Choose another name, or remove that bench first."
            raise invalid(f"There is a bench named {name} already.", hint)


async def _reach(name: str, request: JoinRequest) -> tuple[JoinedBench, BenchReport]:
    async def trusting(ca: str | None) -> tuple[JoinedBench, BenchReport]:
        async with contextlib.aclosing(Link(name, Address(request.url, request.token, ca))) as link:
            report = await fetch_report(name, link, _CHECK_S)
        return JoinedBench(name=name, url=request.url, token=request.token, ca=ca), report

    if request.ca is not None:
        # A certificate that the system trusts is not pinned, so that it can be renewed.
        with contextlib.suppress(Refused):
            return await trusting(None)
    return await trusting(request.ca)


def _hash(code: str) -> str:
    """However it was copied or typed: in either case, and with or without its dashes."""
    return hashlib.sha256("".join(filter(str.isalnum, code)).lower().encode(errors="replace")).hexdigest()
