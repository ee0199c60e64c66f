"""The benches' inventories as one, in which a barcode has one place."""

import asyncio
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from hardware_mcp.api.operations import inventory as api
from hardware_mcp.federation.gateway.client import BenchClient
from hardware_mcp.federation.gateway.directory import Directory, ItemT, Location, sole_location
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.transfers import LabwareTransfer
from hardware_mcp.federation.routes.routed import Routed, combines
from hardware_mcp.kernel.inventory import results
from hardware_mcp.kernel.inventory.results import InventoryEdited, InventoryHistory, InventoryOverview
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.inventory import HistoryEntry
from hardware_mcp.model.record import Located

PageT = TypeVar("PageT", InventoryHistory, InventoryOverview, results.SampleLocations)
RowT = TypeVar("RowT", api.AddLabwareRequest, api.Row)
InventoryCall = Routed[api.InventoryRequest, results.InventoryResult]


@combines(api.inventory)
async def inventory(call: InventoryCall) -> results.InventoryResult:
    request, directory = call.request, call.directory
    if request.sample and request.history:
        return await _merged(call.expecting(InventoryHistory), "history")
    if request.sample:
        return await _merged(call.expecting(results.SampleLocations), "wells")
    if not request.labware:
        return await _overview(call.expecting(InventoryOverview))
    name = request.labware.strip()
    if "/" in name and not _full_barcode(directory, name):
        bench, name = directory.find_slot(name)
    elif request.history and "/" not in name:
        return await _merged(call.expecting(InventoryHistory), "history")
    elif transfer := await call.gateway.transfers.under_way.get(name.casefold()):
        return _in_transit(transfer)
    else:
        bench, name = await _find_labware(call.gateway, name)
    return _with_public_slot(directory, await call.send(bench, labware=name))


async def _merged(call: Routed[api.InventoryRequest, PageT], key: str) -> PageT:
    """A page holds that page of every bench. A history is newest first."""
    responses = await call.broadcast()
    if not responses:
        raise responses.refusal()
    rows = [_with_public_slot(call.directory, row) for row in call.merge(responses, attrgetter(key))]
    rows.sort(key=lambda row: getattr(row, "at", ""), reverse=True)
    unreached = responses.unreached(lambda refusal: refusal.code != "not_found")
    page = {key: rows, "next_page": _next_page(call.request, responses.values()), "unreached": unreached}
    # A bench answers a tube's barcode with the name of its sample.
    named = (getattr(each, "sample", None) for each in responses.values())
    sample = next(filter(None, named), call.request.sample and call.request.sample.strip())
    return call.operation.result.model_validate(page | {"sample": sample})


def _next_page(request: api.InventoryRequest, pages: Iterable[PageT]) -> int | None:
    return request.page + 1 if any(page.next_page for page in pages) else None


async def _overview(call: Routed[api.InventoryRequest, InventoryOverview]) -> InventoryOverview:
    directory, request, responses = call.directory, call.request, await call.broadcast()
    moving = {} if request.twin else await call.gateway.transfers.under_way.all()
    labware = call.merge(responses, lambda page: page.labware)
    labware = [_with_public_slot(directory, row) for row in labware if row.barcode.casefold() not in moving]
    labware += map(_in_transit, moving.values() if request.page == 1 else ())
    result = InventoryOverview(
        labware=labware,
        stock=call.merge(responses, lambda page: page.stock),
        tips=call.merge(responses, lambda page: page.tips),
        uncertain=call.merge(responses, lambda page: page.uncertain),
        free_slots=[directory.public_slot(at, slot) for at in responses for slot in responses[at].free_slots],
        next_page=_next_page(request, responses.values()),
        unreached=responses.unreached(),
    )
    for row in result.stock + result.tips:
        device, _, consumable = row.name.partition("/")
        row.name = f"{directory.public_name(_bench_of(directory, row), device)}/{consumable}"
    return result


def _bench_of(directory: Directory, row: Located) -> BenchClient:
    return directory.bench(row.bench or "") or directory.local


def _with_public_slot(directory: Directory, row: ItemT) -> ItemT:
    slot = getattr(row, "slot", None)
    slots = {"slot": slot} if slot else {}
    if isinstance(row, HistoryEntry) and row.do == "move" and row.to:
        slots["to"] = row.to
    bench = _bench_of(directory, row)
    return row.model_copy(update={key: directory.public_slot(bench, name) for key, name in slots.items()})


def _in_transit(transfer: LabwareTransfer) -> results.LabwareInTransit:
    route = results.TransferRoute(from_bench=transfer.source, to_bench=transfer.target)
    labware = transfer.labware.model_dump(include={"barcode", "kind", "lid", "seal"})
    return results.LabwareInTransit(**labware, slot=None, on_its_way=route)


@combines(api.inventory_add)
async def add(call: Routed[api.AddLabwareRequest, InventoryEdited]) -> InventoryEdited:
    async with call.gateway.barcode_lock:
        bench, (request,) = await _place(call.gateway, [call.request])
        return await call.instead(call.operation, request).edit(bench)


@combines(api.inventory_load)
async def load(call: Routed[api.LoadPlateMapRequest, InventoryEdited]) -> InventoryEdited:
    async with call.gateway.barcode_lock:
        bench, rows = await _place(call.gateway, call.request.rows)
        return await call.edit(bench, rows=rows)


async def _place(gateway: Gateway, rows: Sequence[RowT]) -> tuple[BenchClient, list[RowT]]:
    """The one bench that these rows are about, and the rows in its names."""
    directory, benches, placed = gateway.directory, set[BenchClient](), []
    await asyncio.gather(*(bench.refresh() for bench in directory.benches))
    for row in rows:
        slot = directory.find_slot(row.slot) if row.slot else None
        named = {"barcode": _full_barcode(directory, row.barcode), "slot": slot}
        benches |= {at.bench for at in named.values() if at}
        placed.append(row.model_copy(update={key: at.name for key, at in named.items() if at}))
    moving = await gateway.transfers.under_way.all()
    barcodes = {row.barcode.casefold(): row.barcode for row in placed}
    for name in moving.keys() & barcodes.keys():
        raise moving[name].in_the_way()
    holders = {at: known for at in directory.benches if (known := barcodes.keys() & set(at.barcodes))}
    with_slots = {bench for bench in directory.benches if bench.slots}
    benches = benches or set(holders) or with_slots or set(directory.benches)
    if len(benches) > 1:
        names = ", ".join(sorted(bench.name for bench in benches))
        hint = "Enter one bench's labware at a time: give its slots, or write barcodes as BENCH/BARCODE."
        raise invalid(f"This could concern several benches: {names}.", hint)
    for other in holders.keys() - benches:
        message = f"{barcodes[min(holders[other])]} is on the bench {other.name} already."
        raise invalid(message, "Use another barcode, or `hwmcp inventory move` it.")
    return benches.pop(), placed


@combines(api.inventory_move)
async def move(call: Routed[api.MoveLabwareRequest, InventoryEdited]) -> InventoryEdited:
    source, barcode = await _find_labware(call.gateway, call.request.barcode)
    target, slot = call.directory.find_slot(call.request.slot) if call.request.slot else (source, None)
    if target is source:
        return await call.edit(source, barcode=barcode, slot=slot)
    return await call.gateway.transfers.move(call.caller, barcode, source, target, slot)


async def to_labware(call: Routed[Any, InventoryEdited]) -> InventoryEdited:
    transfers, name = call.gateway.transfers, call.request.barcode
    stuck = await transfers.under_way.get(name.casefold())
    if stuck and stuck.has_left and call.operation is api.inventory_remove:
        await transfers.remove(name.casefold(), stuck)
        return InventoryEdited(labware=[stuck.labware.barcode], wells=0, still_uncertain=0)
    bench, barcode = await _find_labware(call.gateway, name)
    return await call.edit(bench, barcode=barcode)


@combines(api.inventory_stock)
async def stock(call: Routed[api.StockRequest, InventoryEdited]) -> InventoryEdited:
    device, slash, consumable = call.request.name.rpartition("/")
    bench, device = call.directory.find(device or consumable)
    return await call.send(bench, name=device + slash + consumable)


@combines(api.inventory_confirm)
async def confirm(call: Routed[api.ConfirmInventoryRequest, InventoryEdited]) -> InventoryEdited:
    if call.request.name is not None:
        bench, name = await _find_uncertain(call.gateway, call.request.name)
        return await call.send(bench, name=name)
    responses = await call.broadcast()
    edits = responses.values()
    return InventoryEdited(
        labware=[barcode for edit in edits for barcode in edit.labware],
        wells=sum(edit.wells for edit in edits),
        still_uncertain=sum(edit.still_uncertain for edit in edits),
        unreached=responses.unreached(),
    )


async def _find_uncertain(gateway: Gateway, name: str) -> Location:
    """By the id of an action, a labware or well, a slot, or a device's consumable."""
    directory = gateway.directory
    if location := directory.prefixed(name):
        return location
    if bench := await gateway.action_ids.bench_of(name):
        return Location(bench, name)
    if "/" not in name:
        return Location((await _find_labware(gateway, name.partition(":")[0])).bench, name)
    if directory.with_slot(name):
        return directory.find_slot(name)
    return Location(directory.find(name.rpartition("/")[0]).bench, name)


def _full_barcode(directory: Directory, name: str) -> Location | None:
    is_slot = name.count("/") > 1 or directory.with_slot(name)
    return None if is_slot else directory.prefixed(name)


async def _find_labware(gateway: Gateway, name: str) -> Location:
    """By BARCODE or BENCH/BARCODE."""
    directory = gateway.directory
    location = _full_barcode(directory, name)
    folded = (location.name if location else name).casefold()
    if transfer := await gateway.transfers.under_way.get(folded):
        raise transfer.in_the_way()
    if location:
        return location
    for stale in ([bench for bench in directory.benches if folded in bench.barcodes], directory.benches):
        await asyncio.gather(*(bench.refresh() for bench in stale))
        if holders := [bench for bench in directory.benches if folded in bench.barcodes]:
            return sole_location(name, holders)
    hint = suggest(folded, (barcode for bench in directory.benches for barcode in list(bench.barcodes)[:200]))
    raise Refused("not_found", f"The lab has no labware {quoted(name)}.", hint=hint)
