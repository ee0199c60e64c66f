"""The benches' books as one inventory, in which a barcode has one place."""

import asyncio

from hardware_mcp.federation.gateway.bench import Site
from hardware_mcp.federation.gateway.directory import Directory, Place, only
from hardware_mcp.federation.gateway.transfers import on_its_way
from hardware_mcp.federation.routes.request import Answers, Asked, texts, total
from hardware_mcp.model.errors import Json, Refused, quoted, suggest


async def look(asked: Asked) -> Json:
    request, directory = asked.request, asked.directory
    if request.labware:
        name = request.labware.strip()
        if "/" in name and not _full_barcode(directory, name):
            site, name = directory.find_slot(name)
        elif request.history and "/" not in name:
            return await _gathered(asked, "history")
        elif handover := (await asked.gateway.handovers.under_way()).get(name.casefold()):
            return _in_transit(handover)
        else:
            site, name = await _holder(asked, name)
        return _with_slot(directory, site, await asked.at(site, labware=name))
    if request.sample:
        return {"sample": request.sample.strip()} | await _gathered(
            asked, "history" if request.history else "wells"
        )
    return await _overview(asked)


async def _gathered(asked: Asked, key: str) -> Json:
    """A page holds that page of every bench."""
    answers = await asked.everywhere()
    if not answers.given:
        raise answers.refusal()
    rows = sorted(_rows(asked, answers, key), key=lambda row: str(row.get("at")), reverse=key == "history")
    answers.refused = [(site, why) for site, why in answers.refused if why.code != "not_found"]
    return {key: rows, "next_page": _next_page(asked, answers)} | answers.unreached


async def _overview(asked: Asked) -> Json:
    directory, answers = asked.directory, await asked.everywhere()
    moving = {} if asked.request.twin else await asked.gateway.handovers.under_way()
    lists = {key: _rows(asked, answers, key) for key in ("labware", "stock", "tips", "uncertain")}
    lists["labware"] = [row for row in lists["labware"] if str(row.get("barcode")).casefold() not in moving]
    lists["labware"] += map(_in_transit, moving.values() if asked.request.page == 1 else ())
    for row in (*lists["stock"], *lists["tips"]):
        device, _, what = str(row.get("name")).partition("/")
        row["name"] = f"{directory.shown(directory.site(row['bench']) or directory.here, device)}/{what}"
    free = [
        directory.shown_slot(site, slot) for site, told in answers.given for slot in texts(told, "free_slots")
    ]
    return {**lists, "free_slots": free, "next_page": _next_page(asked, answers)} | answers.unreached


def _rows(asked: Asked, answers: Answers, key: str) -> list[Json]:
    return [
        _with_slot(asked.directory, site, row)
        for site, told in answers.given
        for row in asked.items(Answers([(site, told)]), key)
    ]


def _with_slot(directory: Directory, site: Site, row: Json) -> Json:
    slot = row.get("slot")
    return row | ({"slot": directory.shown_slot(site, slot)} if isinstance(slot, str) else {})


def _next_page(asked: Asked, answers: Answers) -> int | None:
    return asked.request.page + 1 if any(told.get("next_page") for _, told in answers.given) else None


def _in_transit(handover: Json) -> Json:
    told = {key: handover["parcel"][key] for key in ("barcode", "kind", "lid", "seal")}
    return told | {"slot": None, "bench": None, "on_its_way": {key: handover[key] for key in ("from", "to")}}


async def add(asked: Asked) -> Json:
    async with asked.gateway.bookkeeping:
        site, (row,) = await _placed(asked, [asked.params])
        return await _edited(asked, site, **row)


async def load(asked: Asked) -> Json:
    async with asked.gateway.bookkeeping:
        site, rows = await _placed(asked, asked.params["rows"])
        return await _edited(asked, site, rows=rows)


async def _placed(asked: Asked, rows: list[Json]) -> tuple[Site, list[Json]]:
    """The one bench that these rows are about, and the rows in its names."""
    directory, sites, placed = asked.directory, set[Site](), []
    await asyncio.gather(*(site.refresh() for site in directory.sites))
    for row in rows:
        for key, find in (
            ("barcode", lambda name: _full_barcode(directory, name)),
            ("slot", directory.find_slot),
        ):
            if row.get(key) and (place := find(row[key])):
                sites.add(place.site)
                row = row | {key: place.name}
        placed.append(row)
    moving, barcodes = await asked.gateway.handovers.under_way(), {r["barcode"].casefold(): r for r in placed}
    for name in moving.keys() & barcodes.keys():
        raise on_its_way(moving[name])
    holders = {site: known for site in directory.sites if (known := barcodes.keys() & set(site.barcodes))}
    sites = sites or set(holders) or {site for site in directory.sites if site.slots} or set(directory.sites)
    if len(sites) > 1:
        names = ", ".join(sorted(site.name for site in sites))
        hint = "Enter one bench's labware at a time: give its slots, or write barcodes as BENCH/BARCODE."
        raise Refused("invalid_argument", f"This could concern several benches: {names}.", hint=hint)
    for other in holders.keys() - sites:
        message = f"{barcodes[min(holders[other])]['barcode']} is on the bench {other.name} already."
        raise Refused("invalid_argument", message, hint="Use another barcode, or `hwmcp inventory move` it.")
    return sites.pop(), placed


async def move(asked: Asked) -> Json:
    source, barcode = await _holder(asked, asked.request.barcode)
    target, slot = asked.directory.find_slot(asked.request.slot) if asked.request.slot else (source, None)
    if target is source:
        return await _edited(asked, source, barcode=barcode, slot=slot)
    return await asked.gateway.handovers.move(asked.caller, barcode, source, target, slot)


async def to_labware(asked: Asked) -> Json:
    handovers, name = asked.gateway.handovers, asked.request.barcode
    stuck = (await handovers.under_way()).get(name.casefold())
    if stuck and stuck["out"] and asked.operation == "inventory_remove":
        await handovers.abandon(name.casefold(), stuck)
        return {"labware": [stuck["parcel"]["barcode"]], "wells": 0, "still_uncertain": 0}
    site, barcode = await _holder(asked, name)
    return await _edited(asked, site, barcode=barcode)


async def stock(asked: Asked) -> Json:
    device, slash, what = asked.request.name.rpartition("/")
    site, device = asked.directory.find(device or what)
    return await asked.at(site, name=device + slash + what)


async def confirm(asked: Asked) -> Json:
    directory, name = asked.directory, asked.request.name
    if name is None:
        answers = await asked.everywhere()
        barcodes = [each for _, told in answers.given for each in texts(told, "labware")]
        counts = {key: total(answers, key) for key in ("wells", "still_uncertain")}
        return {"labware": barcodes} | counts | answers.unreached
    if not (place := directory.prefixed(name)):
        if site := await asked.gateway.action_ids.site(name):
            place = Place(site, name)
        elif "/" not in name:
            place = Place((await _holder(asked, name.partition(":")[0])).site, name)
        elif any(name.casefold() in site.slots for site in directory.sites):
            place = directory.find_slot(name)
        else:
            place = Place(directory.find(name.rpartition("/")[0]).site, name)
    return await asked.at(place.site, name=place.name)


async def _edited(asked: Asked, site: Site, **changes: object) -> Json:
    answer = await asked.at(site, **changes)
    await site.refresh()
    return answer


def _full_barcode(directory: Directory, name: str) -> Place | None:
    is_slot = name.count("/") > 1 or any(name.casefold() in site.slots for site in directory.sites)
    return None if is_slot else directory.prefixed(name)


async def _holder(asked: Asked, name: str) -> Place:
    """By BARCODE or BENCH/BARCODE."""
    directory = asked.directory
    place = _full_barcode(directory, name)
    folded = (place.name if place else name).casefold()
    if handover := (await asked.gateway.handovers.under_way()).get(folded):
        raise on_its_way(handover)
    if place:
        return place
    for stale in ([site for site in directory.sites if folded in site.barcodes], directory.sites):
        await asyncio.gather(*(site.refresh() for site in stale))
        if holders := [site for site in directory.sites if folded in site.barcodes]:
            return Place(only(name, holders), name)
    hint = suggest(folded, (each for site in directory.sites for each in list(site.barcodes)[:200]))
    raise Refused("not_found", f"The lab has no labware {quoted(name)}.", hint=hint)
