"""Benches that register themselves with a one-time code, and the list of all."""

import hashlib
import secrets
from dataclasses import asdict
from datetime import datetime, timedelta

from hardware_mcp.api.federation_port import BenchStatus, Invitation, Joined, JoinRequest, invalid_invitation
from hardware_mcp.api.operations.bench.report import Report
from hardware_mcp.federation.gateway.addresses import JOINED
from hardware_mcp.federation.gateway.follower import LISTINGS, ask, require_fit
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Address, Link
from hardware_mcp.federation.gateway.store import update
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused

INVITED = "invited"
_CHECK_S = 10.0
_SKEW_S = 3600


async def invitation(gateway: Gateway, code: str) -> tuple[str, Json]:
    """Its key in the store, and what is stored."""
    found = await gateway.store.get(INVITED, key := _hash(code))
    now = gateway.kernel.clock.now()
    # One that was made while the clock was ahead would otherwise last until then.
    early = found is not None and found.get("made_s", 0) > now.timestamp() + _SKEW_S
    if found is None or early or datetime.fromisoformat(found["expires_at"]) <= now:
        raise invalid_invitation()
    return key, found


async def join(gateway: Gateway, code: str, request: JoinRequest) -> Joined:
    """The code is used up only once the bench has been reached, so that a wrong URL can be corrected."""
    key, invited = await invitation(gateway, code)
    _require_free(gateway, name := invited["name"])
    try:
        try:
            # A certificate that the system trusts is not pinned, so that it can be renewed.
            report = await _report(name, address := Address(request.url, request.token))
        except Refused:
            if request.ca is None:
                raise
            report = await _report(name, address := Address(request.url, request.token, request.ca))
        require_fit(name, report, gateway.instance, gateway.directory)
    except Refused as refusal:
        hint = "The code is still good. The gateway must reach the bench at --url, and trust it."
        raise Refused("unavailable", refusal.message, hint=hint, origin="link") from None
    entry = {"name": name, **asdict(address)}
    if not (
        await gateway.store.swap(INVITED, key, invited, None)
        and await gateway.store.swap(JOINED, name.casefold(), None, entry)
    ):
        raise Refused(
            "not_permitted", f"Another bench has just joined as {name}.", hint="Ask for a new code."
        )
    journal = gateway.kernel.journal
    journal.note(
        journal.event("bench_joined", None, invited["by"], bench=name, url=request.url, role=report.role)
    )
    await gateway.load()
    devices = len(report.listing.devices) if report.listing else 0
    return Joined(bench=name, lab=gateway.kernel.policy.name, role=report.role, devices=devices)


async def _report(name: str, address: Address) -> Report:
    link = Link(name, address)
    try:
        return await ask(name, link, {}, _CHECK_S)
    finally:
        await link.close()


def benches(gateway: Gateway) -> list[BenchStatus]:
    return [
        BenchStatus(
            name=bench.name,
            url=bench.link.address.url if bench.link else None,
            online=bench.online,
            devices=len(bench.devices),
            role=bench.role,
            release=bench.release,
            joined=bench.joined,
            heard_at=bench.heard_at,
            stop_owed=any(debt["operation"] == "stop" for debt in gateway.debts.of(bench)),
            problem=None if bench.online else bench.problem,
        )
        for bench in gateway.directory.benches.values()
    ]


async def invite(gateway: Gateway, caller: Caller, name: str, ttl_s: float) -> Invitation:
    journal, store = gateway.kernel.journal, gateway.store
    _require_free(gateway, name)
    now = gateway.kernel.clock.now()
    expires_at = (now + timedelta(seconds=ttl_s)).isoformat(timespec="milliseconds")
    for key, old in (await store.all(INVITED)).items():
        if old["expires_at"] <= gateway.kernel.clock.stamp() or old["name"] == name:
            await store.swap(INVITED, key, old, None)
    await journal.commit(journal.event("bench_invited", None, caller.name, bench=name))
    code = "-".join(secrets.token_hex(4) for _ in range(4))
    await store.swap(
        INVITED,
        _hash(code),
        None,
        {"name": name, "by": caller.name, "made_s": now.timestamp(), "expires_at": expires_at},
    )
    return Invitation(code=code, bench=name, expires_at=expires_at)


async def remove(gateway: Gateway, caller: Caller, name: str) -> None:
    journal, bench = gateway.kernel.journal, gateway.directory.benches[name.casefold()]
    await journal.commit(journal.event("bench_removed", None, caller.name, bench=name))
    for kind in (JOINED, LISTINGS):
        await update(gateway.store, kind, name.casefold(), lambda _: None)
    gateway.debts.forgive(bench)
    await gateway.load()


def _require_free(gateway: Gateway, name: str) -> None:
    if gateway.directory.site(name):
        hint = "Choose another name, or remove that bench first."
        raise Refused("invalid_argument", f"There is a bench named {name} already.", hint=hint)


def _hash(code: str) -> str:
    """However it was copied or typed: in either case, and with or without its dashes."""
    return hashlib.sha256("".join(filter(str.isalnum, code)).lower().encode(errors="replace")).hexdigest()
