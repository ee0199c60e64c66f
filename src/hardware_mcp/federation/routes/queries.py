"""Finding out what the whole lab has, and what has happened in it."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import chain, islice, zip_longest
from typing import Any

from hardware_mcp.api.arguments import wait_limit
from hardware_mcp.api.events import events_after, may_see
from hardware_mcp.api.operations.queries import DEVICES_PAGE, mentioning
from hardware_mcp.experience.results import NOTICE
from hardware_mcp.experience.service import MAX_FINDINGS
from hardware_mcp.federation.gateway import events
from hardware_mcp.federation.gateway.bench import Site
from hardware_mcp.federation.routes.request import Answers, Asked, objects, to_device, total
from hardware_mcp.journal.events import Event
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.layout import LAB, TWIN_SUFFIX
from hardware_mcp.plans import schema

_THOROUGH_S = 20.0
_MOST = 1000
"""The longest page that a bench gives."""
_EPOCH, _MS = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


def visible(asked: Asked) -> list[tuple[Site, Json]]:
    via = asked.caller.via
    return [
        (site, each) for site in asked.directory.sites for each in site.entries() if via in each["bindings"]
    ]


def sought(asked: Asked) -> list[tuple[Site, Json]]:
    """The devices that the request's query finds. It may also name their bench."""
    return mentioning(
        asked.request.query, visible(asked), lambda each: f"{each[0].name.casefold()}/{each[1]['words']}"
    )


async def discover(asked: Asked) -> Json:
    found, request = sought(asked), asked.request
    end = request.page * DEVICES_PAGE
    return {
        "devices": [asked.directory.summary(*each) for each in found[end - DEVICES_PAGE : end]],
        "total": len(found),
        "next_page": request.page + 1 if end < len(found) else None,
        "cursor": asked.gateway.kernel.journal.read.last_seq(),
    }


async def describe(asked: Asked) -> Json:
    directory = asked.directory
    if (asked.request.device or LAB).casefold() == LAB:
        classes = sorted({each["summary"]["class"] for _, each in visible(asked)})
        return await asked.here() | {
            "device_count": len(visible(asked)),
            "classes": classes,
            "operations": schema.operations(set(classes)),
            "benches": [{"name": each.name, "online": each.online} for each in directory.benches.values()],
        }
    site, name = directory.find(asked.request.device)
    known = site.entry(name.casefold().removesuffix(TWIN_SUFFIX))
    if known and not site.online and asked.caller.via in known["bindings"]:
        summary = directory.summary(site, known)
        obstacle = directory.benches[site.name.casefold()].unreached().to_json()
        return {
            "device": summary["name"],
            **summary,
            "alarms": [],
            "available_actions": [],
            "obstacle": obstacle,
        }
    told = await asked.at(site, device=name)
    slots = [directory.shown_slot(site, each) for each in told.get("slots", ())]
    return told | {"name": told.get("device"), "slots": slots}


async def wait_for_events(asked: Asked) -> Json:
    gateway, caller, request = asked.gateway, asked.caller, asked.request
    device, cursor = request.device, request.cursor
    if device is not None:
        site, name = asked.directory.find(device)
        if site is asked.directory.here:
            return await asked.at(site, device=name)
        device = asked.directory.full_name(device) + TWIN_SUFFIX * name.casefold().endswith(TWIN_SUFFIX)
    clock = asyncio.get_running_loop().time
    deadline = clock() + wait_limit(caller, request.wait_s)
    while True:
        page = await events_after(gateway.kernel, caller, cursor, device, max(0, deadline - clock()))
        news = [events.unwrapped(asked.directory, Event(**each)) for each in page["events"]]
        news = [each for each in news if may_see(caller, each.kind)]
        if news or not page["events"]:
            return page | {"events": [each.to_json() for each in news]}
        cursor = page["cursor"]


async def history(asked: Asked) -> Json:
    if asked.request.device is None:
        return await newest_first(asked, "actions", "requested_at")
    site, name = asked.directory.find(asked.request.device)
    told = await asked.at(site, device=name)
    return told | ({"actions": asked.items(Answers([(site, told)]), "actions")} if "actions" in told else {})


async def newest_first(asked: Asked, key: str, stamp: str, **changes: Any) -> Json:
    """Benches number their rows apart, so `before` is a millisecond and how many of its rows were given."""
    request, until, skip = asked.request, asked.request.until, 0
    if request.before is not None:
        ms, skip = divmod(request.before, _MOST)
        try:
            after = (_EPOCH + (ms + 1) * _MS).isoformat(timespec="milliseconds")
        except OverflowError:
            raise Refused("invalid_argument", "before is too large.", hint="Give a next_before.") from None
        until = min(until or after, after)
    limit = min(request.limit, _MOST - skip)
    answers = await asked.everywhere(until=until, before=None, limit=limit + skip, **changes)
    rows = [(ms, each) for each in asked.items(answers, key) if (ms := _ms(each.get(stamp))) is not None]
    rows.sort(key=lambda row: -row[0])
    shown, before = rows[: skip + limit], None
    if shown and (rows[skip + limit :] or any(told.get("next_before") for _, told in answers.given)):
        last = shown[-1][0]
        given = sum(ms == last for ms, _ in shown)
        before = last * _MOST + given if given < _MOST else (last - 1) * _MOST
    return {key: [each for _, each in shown[skip:]], "next_before": before} | answers.unreached


def _ms(stamp: object) -> int | None:
    try:
        return (datetime.fromisoformat(str(stamp)) - _EPOCH) // _MS
    except (ValueError, TypeError):
        return None


async def search(asked: Asked) -> Json:
    """Benches' scores cannot be compared, so each one's best passage comes before any second best."""
    if asked.request.device:
        return await _about_device(asked, "results")
    answers = await asked.everywhere(_THOROUGH_S)
    ranks = zip_longest(*(asked.items(Answers([each]), "results") for each in answers.given))
    passages: dict[str, Json] = {}
    for each in filter(None, chain(*ranks)):
        passages.setdefault(_passage(each), each)
    found, limit, skipped = list(passages.values()), asked.request.limit, asked.items(answers, "skipped")[:20]
    more = len(found) > limit or any(told.get("more") for _, told in answers.given)
    told = {"results": found[:limit], "more": more, "experience_notice": NOTICE}
    return told | ({"skipped": skipped} if skipped else {}) | answers.unreached


def _passage(found: Json) -> str:
    """Benches that have the same type find the same page of its manual."""
    return repr({key: value for key, value in found.items() if key != "bench"})


async def analyze(asked: Asked) -> Json:
    if asked.request.device:
        told = await _about_device(asked, "findings")
    else:
        answers = await asked.everywhere(_THOROUGH_S)
        findings = sorted(asked.items(answers, "findings"), key=lambda each: bool(each.get("known")))
        counts = {key: total(answers, key) for key in ("total", "actions")}
        told = {"findings": list(islice(findings, MAX_FINDINGS))} | counts | answers.unreached
    for finding in objects(told, "findings"):
        if isinstance(draft := finding.get("proposal"), dict) and "device" in finding:
            draft["device"] = finding["device"]
    return told


async def _about_device(asked: Asked, key: str) -> Json:
    site, told = asked.directory.find(asked.request.device).site, await to_device(asked)
    return told | {key: asked.items(Answers([(site, told)]), key)}
