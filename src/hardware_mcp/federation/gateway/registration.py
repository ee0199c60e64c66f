"""Benches that register themselves with a one-time code, and the list of all."""

import hashlib
import secrets
from dataclasses import asdict
from datetime import datetime, timedelta

from pydantic import Field

from hardware_mcp.api.arguments import Label, Seconds
from hardware_mcp.api.operation import Operation, Request
from hardware_mcp.api.operations.bench.report import Report
from hardware_mcp.federation.gateway.addresses import JOINED
from hardware_mcp.federation.gateway.follower import LISTINGS, ask, require_fit
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Address, Link
from hardware_mcp.federation.gateway.store import update
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.lab import BenchName, LinkUrl
from hardware_mcp.model.secrets import TOKEN_PREFIX

INVITED = "invited"
_CHECK_S = 10.0
_SKEW_S = 3600


class BenchList(Request):
    """The benches behind this gateway, and why any of them cannot be used."""


class BenchInvite(Request):
    """Make the code with which one bench joins under this name. It is shown this once."""

    name: BenchName
    ttl_s: Seconds = Field(default=900, gt=0, le=86_400)


class BenchRemove(Request):
    """Forget a bench that joined, with any stop that is owed to it."""

    name: Label


class Join(Request):
    """The body of `POST /join`."""

    url: LinkUrl
    token: str = Field(pattern=rf"^{TOKEN_PREFIX}[A-Za-z0-9_-]{{20,100}}$")
    ca: str | None = Field(default=None, max_length=65_536)


async def invitation(gateway: Gateway, code: str) -> tuple[str, Json]:
    """Its key in the store, and what is stored."""
    found = await gateway.store.get(INVITED, key := _hash(code))
    now = gateway.kernel.clock.now()
    # One that was made while the clock was ahead would otherwise last until then.
    early = found is not None and found.get("made_s", 0) > now.timestamp() + _SKEW_S
    if found is None or early or datetime.fromisoformat(found["expires_at"]) <= now:
        raise Refused(
            "not_permitted",
            "The code is not valid, has been used or has expired.",
            hint="An operator of the gateway makes a new one with `hwmcp bench invite NAME`.",
        )
    return key, found


async def join(gateway: Gateway, code: str, request: Join) -> Json:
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
        require_fit(name, report, gateway.reporter.instance, gateway.directory)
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
    return {"bench": name, "lab": gateway.kernel.policy.name, "role": report.role, "devices": devices}


async def _report(name: str, address: Address) -> Report:
    link = Link(name, address)
    try:
        return await ask(name, link, {}, _CHECK_S)
    finally:
        await link.close()


def operations(gateway: Gateway) -> list[Operation]:
    journal, store, benches = gateway.kernel.journal, gateway.store, gateway.directory

    async def listed(caller: Caller, request: BenchList) -> Json:
        rows = [
            {
                "name": each.name,
                "url": each.link.address.url if each.link else None,
                "online": each.online,
                "devices": len(each.devices),
                "role": each.role,
                "release": each.release,
                "joined": each.joined,
                "heard_at": each.heard_at,
                "stop_owed": any(debt["operation"] == "stop" for debt in gateway.debts.of(each)),
                "problem": None if each.online else each.problem,
            }
            for each in benches.benches.values()
        ]
        return {"benches": rows}

    async def invite(caller: Caller, request: BenchInvite) -> Json:
        _require_free(gateway, request.name)
        now = gateway.kernel.clock.now()
        expires_at = (now + timedelta(seconds=request.ttl_s)).isoformat(timespec="milliseconds")
        for key, old in (await store.all(INVITED)).items():
            if old["expires_at"] <= gateway.kernel.clock.stamp() or old["name"] == request.name:
                await store.swap(INVITED, key, old, None)
        await journal.commit(journal.event("bench_invited", None, caller.name, bench=request.name))
        code = "-".join(secrets.token_hex(4) for _ in range(4))
        await store.swap(
            INVITED,
            _hash(code),
            None,
            {"name": request.name, "by": caller.name, "made_s": now.timestamp(), "expires_at": expires_at},
        )
        return {"code": code, "bench": request.name, "expires_at": expires_at}

    async def remove(caller: Caller, request: BenchRemove) -> Json:
        bench = benches.benches.get(key := request.name.casefold())
        if bench is None:
            hint = suggest(request.name, benches.benches)
            raise Refused("not_found", f"No bench is named {quoted(request.name)}.", hint=hint)
        if not bench.joined:
            message = f"{bench.name} is listed in lab.yaml."
            raise Refused("invalid_argument", message, hint="Take it out there, and run `hwmcp apply`.")
        await journal.commit(journal.event("bench_removed", None, caller.name, bench=bench.name))
        for kind in (JOINED, LISTINGS):
            await update(store, kind, key, lambda _: None)
        gateway.debts.forgive(bench)
        await gateway.load()
        return {"removed": bench.name}

    return [
        Operation("bench_list", BenchList, listed, "viewer"),
        Operation("bench_invite", BenchInvite, invite, "operator"),
        Operation("bench_remove", BenchRemove, remove, "operator"),
    ]


def _require_free(gateway: Gateway, name: str) -> None:
    if gateway.directory.site(name):
        hint = "Choose another name, or remove that bench first."
        raise Refused("invalid_argument", f"There is a bench named {name} already.", hint=hint)


def _hash(code: str) -> str:
    """However it was copied or typed: in either case, and with or without its dashes."""
    return hashlib.sha256("".join(filter(str.isalnum, code)).lower().encode(errors="replace")).hexdigest()
