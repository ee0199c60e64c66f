"""One request at the gateway, and the ways in which it can be put to the benches."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from hardware_mcp.federation.gateway.bench import CALL_S, Site
from hardware_mcp.federation.gateway.directory import Directory, only
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import LinkError
from hardware_mcp.kernel.tasks import abandon
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused

ALL_S = 3.0
"""How long a question to the whole lab waits for its slowest bench."""
_STRAGGLERS_S = 0.3


@dataclass
class Answers:
    given: list[tuple[Site, Json]] = field(default_factory=list)
    refused: list[tuple[Site, Refused]] = field(default_factory=list)

    @property
    def unreached(self) -> Json:
        """What an answer says of the benches that have no part in it."""
        left_out = [{"bench": site.name, "message": why.message} for site, why in self.refused]
        return {"unreached": left_out} if left_out else {}

    def refusal(self) -> Refused:
        """The most telling one, when nobody gave an answer."""
        refusals = [why for _, why in self.refused]
        best = min(refusals, key=lambda why: (isinstance(why, LinkError), why.code == "not_found"))
        if away := [
            site.name for site, why in self.refused if isinstance(why, LinkError) and why is not best
        ]:
            best.hint = f"It may be on a bench that did not answer: {', '.join(away)}."
        return best


@dataclass(frozen=True)
class Asked:
    gateway: Gateway
    caller: Caller
    operation: str
    request: Any
    params: Json
    """Only what the caller gave, so that a bench of another release applies its own defaults."""

    @property
    def directory(self) -> Directory:
        return self.gateway.directory

    def instead(self, operation: str, **params: object) -> "Asked":
        return Asked(self.gateway, self.caller, operation, None, params)

    async def here(self) -> Json:
        return await self.directory.here.call(self.caller, self.operation, self.params)

    async def at(self, site: Site, timeout_s: float = CALL_S, /, **changes: object) -> Json:
        answer = await site.call(self.caller, self.operation, self.params | changes, timeout_s)
        return self.directory.labelled(site, answer)

    async def everywhere(
        self,
        timeout_s: float = ALL_S,
        /,
        *,
        enough: Callable[[Json], object] | None = None,
        grace_s: float = 0,
        **changes: object,
    ) -> Answers:
        """All at once. After an answer that is `enough`, the others have `grace_s` more."""
        sites = self.directory.sites
        calls = [site.call(self.caller, self.operation, self.params | changes, timeout_s) for site in sites]
        return await gathered(zip(sites, calls, strict=True), enough, grace_s)

    async def first(self) -> tuple[Site, Json]:
        """Of a question that changes nothing, the first answer that is no refusal."""
        answers = await self.everywhere(enough=lambda _: True)
        if not answers.given:
            raise answers.refusal()
        return answers.given[0]

    def items(self, answers: Answers, key: str) -> list[Json]:
        return [
            self.directory.labelled(site, item) for site, told in answers.given for item in objects(told, key)
        ]

    async def owner(
        self, listing: str, key: str, name: str, id_of: Callable[[Json], object]
    ) -> tuple[Site, str]:
        """The site whose list has this id, or BENCH/ID. A change is then sent there and nowhere else."""

        def has(told: Json) -> bool:
            return any(id_of(item) == name for item in objects(told, key))

        answers = await self.instead(listing).everywhere(enough=has, grace_s=_STRAGGLERS_S)
        if owners := [site for site, told in answers.given if has(told)]:
            return only(name, owners), name
        return self.directory.prefixed(name) or (self.directory.here, name)


Route = Callable[[Asked], Awaitable[Json]]


async def gathered(
    calls: Iterable[tuple[Site, Awaitable[Json]]],
    enough: Callable[[Json], object] | None = None,
    grace_s: float = 0,
) -> Answers:
    async def outcome(call: Awaitable[Json]) -> Json | Refused:
        try:
            return await call
        except Refused as refusal:
            return refusal

    tasks = {asyncio.ensure_future(outcome(call)): site for site, call in calls}
    pending = set(tasks)
    try:
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            if enough and any(isinstance(told := each.result(), dict) and enough(told) for each in done):
                if pending and grace_s:
                    await asyncio.wait(pending, timeout=grace_s)
                break
        answers = Answers()
        for site, result in ((site, task.result()) for task, site in tasks.items() if task.done()):
            if isinstance(result, Refused):
                answers.refused.append((site, result))
            else:
                answers.given.append((site, result))
        return answers
    finally:
        for task in tasks:
            abandon(task)


def objects(answer: Json, key: str) -> list[Json]:
    """A list in a bench's answer. What is not of that form is left out, so that it spoils no other's."""
    items = answer.get(key)
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def texts(answer: Json, key: str) -> list[str]:
    items = answer.get(key)
    return [each for each in items if isinstance(each, str)] if isinstance(items, list) else []


def total(answers: Answers, key: str) -> int:
    return sum(count for _, told in answers.given if isinstance(count := told.get(key), int))


async def own(asked: Asked) -> Json:
    """The gateway's own business."""
    return await asked.here()


async def to_device(asked: Asked) -> Json:
    site, name = asked.directory.find(asked.params["device"])
    return await asked.at(site, device=name)


def merged(key: str, order: str | None = None) -> Route:
    """One list from all sites' lists, or with `device` from its bench's."""

    async def route(asked: Asked) -> Json:
        if asked.params.get("device"):
            site, name = asked.directory.find(asked.params["device"])
            answers = Answers([(site, await asked.at(site, device=name))])
        else:
            answers = await asked.everywhere()
        items = asked.items(answers, key)
        return {key: sorted(items, key=lambda item: str(item.get(order or "")))} | answers.unreached

    return route


def to_lister(listing: str, key: str, id_of: Callable[[Json], object] = lambda item: item.get("id")) -> Route:
    """A decision about one item of a merged list."""

    async def route(asked: Asked) -> Json:
        site, name = await asked.owner(listing, key, asked.params["id"], id_of)
        return await asked.at(site, id=name)

    return route
