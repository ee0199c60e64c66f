"""Leases across benches: all or none, and nothing is held while the rest is waited for."""

import asyncio
import time

from hardware_mcp.api.arguments import wait_limit
from hardware_mcp.api.operations.leases import fits
from hardware_mcp.federation.gateway.bench import Bench, Site
from hardware_mcp.federation.gateway.link import LinkError, Lost
from hardware_mcp.federation.routes.queries import visible
from hardware_mcp.federation.routes.request import Answers, Asked, gathered, texts
from hardware_mcp.model.errors import Json, Refused, quoted

_LOOK_AGAIN_S = 0.25
Groups = dict[Site, list[str]]


async def acquire(asked: Asked) -> Json:
    deadline = time.monotonic() + wait_limit(asked.caller, asked.request.wait_s)
    if asked.request.match:
        return await _any_one(asked, deadline)
    groups = _grouped(asked, asked.request.devices)
    while True:
        attempt = _Attempt(asked, groups)
        try:
            return await attempt.make(max(0.0, deadline - time.monotonic()))
        except Refused as refusal:
            if refusal.code != "leased" or time.monotonic() >= deadline:
                raise
        await asyncio.sleep(_LOOK_AGAIN_S)


class _Attempt:
    def __init__(self, asked: Asked, groups: Groups) -> None:
        self._asked, self._groups = asked, groups
        self._taken: Groups = {}
        """What was asked for that the caller did not hold before."""

    async def make(self, wait_s: float) -> Json:
        """It queues only on its first bench, which is one that has a device in other hands."""
        asked, groups = self._asked, self._groups
        await asyncio.gather(*(site.refresh() for site in groups))
        for site in groups:
            if isinstance(site, Bench) and not site.online:
                raise site.unreached()
        holders = {site: {name: _holder(site, name) for name in names} for site, names in groups.items()}
        order = sorted(groups, key=lambda site: all(self._is_own(h) for h in holders[site].values() if h))
        if asked.request.take_over and len(groups) > 1:
            _require_operator_on_all(order)
        given: list[tuple[Site, Json]] = []
        try:
            for site in order:
                self._taken[site] = [name for name, held in holders[site].items() if not self._is_own(held)]
                given.append((site, await self._take(site, 0 if given else wait_s)))
        except BaseException:
            await asyncio.shield(asked.gateway.tasks.start(self._give_back()))
            raise
        return await _lease(asked, Answers(sorted(given, key=lambda each: list(groups).index(each[0]))))

    async def _take(self, site: Site, wait_s: float) -> Json:
        try:
            return await self._asked.at(site, devices=self._groups[site], wait_s=wait_s)
        except Refused as refusal:
            if not isinstance(refusal, Lost):
                del self._taken[site]
            raise

    async def _give_back(self) -> None:
        await gathered(
            (site, _release(self._asked, site, names)) for site, names in self._taken.items() if names
        )

    def _is_own(self, holder: str | None) -> bool:
        name = self._asked.caller.name
        # A bench puts the gateway's name before one that a token of its own has.
        return holder is not None and (holder == name or holder.partition("#")[2] == name)


def _holder(site: Site, name: str) -> str | None:
    known = site.entry(name.casefold())
    return known["summary"]["holder"] if known else None


def _require_operator_on_all(sites: list[Site]) -> None:
    """Taking over halts the holder's work, which giving the devices back would not undo."""
    for site in sites:
        if isinstance(site, Bench) and site.role != "operator":
            message = f"The bench {site.name} has not given this gateway an operator's token."
            raise Refused("not_permitted", message, hint="Take its devices over on that bench.")


async def _any_one(asked: Asked, deadline: float) -> Json:
    def wanted(summary: Json) -> bool:
        return fits(asked.request.match, summary["class"], summary["type"], summary["tags"])

    def promise(found: tuple[Site, Json]) -> tuple[bool, ...]:
        site, summary = found[0], found[1]["summary"]
        holder = summary["holder"]
        return not site.online, holder != asked.caller.name, holder is not None, summary["state"] != "READY"

    while True:
        found = sorted((each for each in visible(asked) if wanted(each[1]["summary"])), key=promise)
        if not (sites := list(dict.fromkeys(site for site, _ in found))):
            message = f"No device that {asked.caller.name} may operate matches {quoted(asked.request.match)}."
            raise Refused("not_found", message, hint="`discover` shows each device's class, type and tags.")
        answers, left_s = Answers(), max(0.0, deadline - time.monotonic())
        for site in sites:
            try:
                told = await asked.at(site, wait_s=left_s if len(sites) == 1 else 0)
                return await _lease(asked, Answers([(site, told)]))
            except Lost:
                raise  # It may hold one there, and must not get a second.
            except Refused as refusal:
                answers.refused.append((site, refusal))
        if time.monotonic() >= deadline or all(why.code != "leased" for _, why in answers.refused):
            raise answers.refusal()
        await asyncio.sleep(_LOOK_AGAIN_S)


async def _lease(asked: Asked, answers: Answers) -> Json:
    await asyncio.gather(*(site.refresh() for site, _ in answers.given))
    return {
        "agent": asked.caller.name,
        "devices": _names(asked, answers, "devices"),
        "ttl_s": asked.request.ttl_s,
        "expires_at": min(str(told.get("expires_at")) for _, told in answers.given),
    }


async def release(asked: Asked) -> Json:
    groups = _grouped(asked, asked.request.devices)
    answers = await gathered((site, _release(asked, site, names)) for site, names in groups.items())
    for _, why in answers.refused:
        if not isinstance(why, LinkError):
            raise why
    return {"released": _names(asked, answers, "released")} | answers.unreached


async def _release(asked: Asked, site: Site, names: list[str]) -> Json:
    try:
        answer = await site.call(asked.caller, "release", {"devices": names})
    except LinkError:
        assert isinstance(site, Bench)
        asked.gateway.debts.owe(site, asked.caller, "release", {"devices": names})
        raise
    await site.refresh()
    return answer


def _grouped(asked: Asked, names: list[str]) -> Groups:
    places = [asked.directory.find(name) for name in names]
    groups = {site: [name for at, name in places if at is site] for site in asked.directory.sites}
    return {site: names for site, names in groups.items() if names}


def _names(asked: Asked, answers: Answers, key: str) -> list[str]:
    return [asked.directory.shown(site, name) for site, told in answers.given for name in texts(told, key)]
