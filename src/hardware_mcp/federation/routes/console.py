"""The console's views of the whole lab."""

from collections import Counter
from dataclasses import replace

from hardware_mcp.api.operations.audit import as_csv
from hardware_mcp.api.operations.inbox import MAX_ITEMS, urgency
from hardware_mcp.api.operations.queries import words_of
from hardware_mcp.federation.gateway.bench import Bench, Site
from hardware_mcp.federation.routes.queries import newest_first, sought, visible
from hardware_mcp.federation.routes.request import Answers, Asked, gathered, objects, total
from hardware_mcp.model.errors import Json
from hardware_mcp.model.lab import HERE

_GLANCE_S = 1.0
_NESTED = ("approval", "record", "proposal", "instruction")


def _unrouted(asked: Asked) -> Asked:
    """These views call other operations, which must then answer for the gateway alone."""
    return replace(asked, caller=replace(asked.caller, gateway=HERE))


def _query_on(site: Site, query: str | None) -> str:
    """A bench does not know its name here."""
    prefix = f"{site.name.casefold()}/"
    return " ".join(word.removeprefix(prefix) for word in words_of(query) if word not in prefix)


async def overview(asked: Asked) -> Json:
    """The directory gives the page. The benches that answer at once add readings and alarms to it."""
    directory, request = asked.directory, asked.request
    everything = [(site, directory.summary(site, each)) for site, each in visible(asked)]
    found = (
        [(site, directory.summary(site, each)) for site, each in sought(asked)]
        if request.query
        else everything
    )
    params = asked.params
    if request.device:
        site, name = directory.find(request.device)
        shown = directory.shown(site, directory.full_name(request.device).removeprefix(f"{site.name}/"))
        found, params = [each for each in found if each[1]["name"] == shown], params | {"device": name}
    found = [each for each in found if request.state in (None, each[1]["state"])]
    start, end = (request.page - 1) * request.limit, request.page * request.limit
    earlier, on_page = (
        Counter(site for site, _ in found[:start]),
        Counter(site for site, _ in found[start:end]),
    )

    async def glance(site: Site) -> Json:
        caller = _unrouted(asked).caller
        if not on_page[site]:
            return await site.call(caller, "overview", {"limit": 0}, _GLANCE_S)
        first, last = (
            each // request.limit + 1 for each in (earlier[site], earlier[site] + on_page[site] - 1)
        )
        there = params | {"query": _query_on(site, request.query)}
        pages = [await site.call(caller, "overview", there | {"page": n}, _GLANCE_S) for n in {first, last}]
        return pages[0] | {"devices": [card for page in pages for card in objects(page, "devices")]}

    answers = await gathered((site, glance(site)) for site in directory.sites)
    if not answers.given or answers.given[0][0] is not directory.here:
        raise answers.refusal()
    cards = {
        directory.shown(site, str(card.get("name"))): card
        for site, told in answers.given
        for card in objects(told, "devices")
    }

    def card(site: Site, summary: Json) -> Json:
        problem = site.problem if isinstance(site, Bench) and not site.online else None
        bare: Json = summary | {"alarms": [], "readings": {}, "doing": [], "problem": problem}
        return bare | cards.get(summary["name"], {}) | {key: summary[key] for key in ("name", "bench")}

    stopped = {site for site, summary in everything if summary["state"] == "STOPPED"}
    stopped &= {site for site, _ in answers.given}
    return answers.given[0][1] | {
        # All stops are one item of the inbox.
        "waiting": total(answers, "waiting") - max(0, len(stopped) - 1),
        "states": Counter(summary["state"] for _, summary in everything),
        "simulated": sum(bool(summary.get("simulated")) for _, summary in everything),
        "total": len(found),
        "devices": [card(*each) for each in found[start:end]],
        "next_page": request.page + 1 if 0 < end < len(found) else None,
    }


async def inbox(asked: Asked) -> Json:
    directory, items = asked.directory, dict[str, Json]()
    answers = await _unrouted(asked).everywhere()
    for site, told in answers.given:
        for given in objects(told, "items"):
            nested = {k: directory.labelled(site, v) for k in _NESTED if isinstance(v := given.get(k), dict)}
            item = directory.labelled(site, given) | nested
            if given.get("id") == "stop":
                stopped = items.setdefault("stop", item | {"devices": []})["devices"]
                stopped += asked.items(Answers([(site, given)]), "devices")
            else:
                key = str(given.get("id"))
                key = key if key not in items else f"{site.name}-{key}"
                items[key] = item | {"id": key}
    beyond = total(answers, "total") - sum(len(objects(told, "items")) for _, told in answers.given)
    shown = sorted(items.values(), key=urgency)[:MAX_ITEMS]
    return {"items": shown, "total": len(items) + beyond} | answers.unreached


async def audit(asked: Asked) -> Json:
    request = asked.request
    if request.device:
        site, name = asked.directory.find(request.device)
        page = await asked.at(site, device=name, format="json")
        page["events"] = asked.items(Answers([(site, page)]), "events")
    else:
        page = await newest_first(asked, "events", "at", format="json")
    if request.format == "csv":
        page["text"] = as_csv(page.pop("events"), header=request.before is None)
    return page
