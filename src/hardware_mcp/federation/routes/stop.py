"""The stop across benches, and its reset."""

import asyncio

from hardware_mcp.federation.gateway.bench import CALL_S, Bench, Site
from hardware_mcp.federation.gateway.link import LinkError
from hardware_mcp.federation.routes.request import ALL_S, Answers, Asked, gathered, objects
from hardware_mcp.kernel.devices.latches import to_lift
from hardware_mcp.kernel.job import plain
from hardware_mcp.model.devices import Latch
from hardware_mcp.model.errors import Json, Refused

_QUICK_S = 0.5
_OWED = "It is stopped as soon as it is back. Until then, use the instruments' own stops."


async def stop(asked: Asked) -> Json:
    directory, device = asked.directory, asked.request.device
    places = dict.fromkeys(directory.sites) if device is None else dict([directory.find(device)])
    params = {"reason": plain(asked.request.reason, room=100)}
    # The benches' stops belong to the daemon from here on: a caller who leaves takes nothing back.
    sent = {
        site: asked.gateway.debts.owe(site, asked.caller, "stop", params | {"device": name})
        for site, name in places.items()
        if isinstance(site, Bench)
    }
    answers = await gathered(
        (site, _awaited(asked, site, sent[site]) if isinstance(site, Bench) else asked.at(site, device=name))
        for site, name in places.items()
    )
    away: list[tuple[Site, Refused]] = [
        (site, why) for site, why in answers.refused if isinstance(why, LinkError)
    ]
    lines = asked.items(answers, "devices")
    if answers.refused and not (away or lines):
        raise answers.refusal()
    for site, why in answers.refused:
        message = f"{why.message} {_OWED}" if isinstance(why, LinkError) else why.message
        names = [places[site]] if device else [each["summary"]["name"] for each in site.entries()]
        line = {"latched": False, "confirmed": False, "message": message, "bench": site.name}
        lines += [
            {"device": directory.shown(site, name) if name else f"{site.name}/*"} | line
            for name in names or [""]
        ]
    recorded = not away or await asked.gateway.debts.sync()
    _note(asked, [site.name for site, _ in away])
    return {
        "confirmed": not answers.refused and all(told.get("confirmed") is True for _, told in answers.given),
        "recorded": recorded and all(told.get("recorded") is True for _, told in answers.given),
        "devices": [{"device": None, "latched": False, "confirmed": False} | line for line in lines],
    } | Answers(refused=away).unreached


async def _awaited(asked: Asked, bench: Bench, sending: asyncio.Task[Json | Refused]) -> Json:
    """Making devices safe may take a while, so a bench is waited for as long as it shows signs of life."""
    while not (await asyncio.wait([sending], timeout=_QUICK_S))[0]:
        try:
            if bench.link:
                await bench.link.call(asked.caller, "ping", {}, ALL_S if bench.online else _QUICK_S)
        except Refused as refusal:
            if isinstance(refusal, LinkError) and not sending.done():
                bench.overdue.add(sending)
                sending.add_done_callback(bench.overdue.discard)
                raise
    if isinstance(answer := sending.result(), Refused):
        raise answer
    await bench.refresh()
    return answer


def _note(asked: Asked, away: list[str]) -> None:
    if away:
        journal = asked.gateway.kernel.journal
        journal.note(
            journal.event("stop_owed", None, asked.caller.name, benches=away, only=asked.request.device)
        )


async def reset(asked: Asked) -> Json:
    """A bench that is away is not reset later: nobody would be watching."""
    directory, request = asked.directory, asked.request
    places = dict([directory.find(request.device)]) if request.device else dict.fromkeys(directory.sites)
    # What a reset lifts depends on all that stands in the lab, which no one bench knows.
    seen = await gathered(
        (site, asked.at(site, ALL_S, device=name, look_only=True)) for site, name in places.items()
    )
    if request.look_only and seen.given:
        return {"devices": asked.items(seen, "devices")} | seen.unreached
    standing = {
        site: [each for line in objects(told, "devices") for each in objects(line, "standing")]
        for site, told in seen.given
    }
    latches = [Latch.model_validate(each) for found in standing.values() for each in found]
    ids = to_lift(latches, request.latches, everything=request.all) if seen.given else set()
    refusals = dict(seen.refused)

    async def at(site: Site, name: str | None) -> Json:
        if site in refusals:
            raise refusals[site]
        there = sorted(ids.intersection(each["id"] for each in standing[site]))
        # One whose latches were not named has no part in it.
        idle = bool(request.latches) and not there
        answer = await asked.at(site, CALL_S / 6, device=name, latches=there, look_only=idle)
        await site.refresh()
        return answer

    answers = await gathered((site, at(site, name)) for site, name in places.items())
    if answers.refused and not any(
        objects(told, "devices") or site.entries() for site, told in answers.given
    ):
        raise answers.refusal()
    return {"devices": asked.items(answers, "devices")} | answers.unreached
