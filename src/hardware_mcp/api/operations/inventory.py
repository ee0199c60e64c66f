"""The inventory: the tool that reads it, and what an operator tells it."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, model_validator

from hardware_mcp.api.arguments import Count, Flag
from hardware_mcp.api.operation import READS, Request, operation
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.kernel.inventory import views
from hardware_mcp.kernel.inventory.history import Past
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.inventory import key, well_key
from hardware_mcp.model.labware import Kind, well_name
from hardware_mcp.safety.inventory_draft import Draft
from hardware_mcp.safety.inventory_edits import Edit, Filling

PAGE, WELLS_PAGE, MAX_ROWS = 50, 96, 5000
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=128, pattern=r"^[^\x00-\x1f]*$")
]
Amount = Annotated[float, Field(ge=0, le=1e12)]


class InventoryRequest(Request):
    """Labware, free slots, stock and what is uncertain; or one labware's wells, or where a sample is."""

    labware: str | None = None
    """A barcode, or a slot such as hotel/1."""
    well: str | None = None
    sample: str | None = None
    history: Flag = False
    """Its past instead, newest first, back to its sources."""
    twin: Flag = False
    """As your @sim rehearsal left it."""
    page: Count = Field(default=1, ge=1, le=1000)

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if (self.labware and self.sample) or (self.well and not self.labware):
            raise ValueError("give labware, with or without well, or give sample")
        if self.history and (self.twin or not (self.labware or self.sample)):
            raise ValueError("history needs labware or sample, and a rehearsal has none")
        return self


class WellContent(Request):
    well: Text | None = None
    volume_ul: Amount = 0
    mass_mg: Amount = 0
    substance: Text | None = None
    lot: Text | None = None
    sample: Text | None = None

    def filling(self, origin: str = "") -> Filling:
        return Filling(**self.model_dump(include=set(WellContent.model_fields)), origin=origin)


class RemoveLabwareRequest(Request):
    """Take labware off the books. Its history stays."""

    barcode: Text


class MoveLabwareRequest(RemoveLabwareRequest):
    """Say where labware is: in a slot or, with none, somewhere else."""

    slot: Text | None = None


class AddLabwareRequest(MoveLabwareRequest):
    """Put new labware on the books. A rack of tips starts full."""

    kind: Text
    lid: bool = False
    seal: Text | None = None
    """The seal's type."""
    wells: list[WellContent] = Field(default=[], max_length=MAX_ROWS)


class CorrectLabwareRequest(RemoveLabwareRequest):
    """Correct labware. What is given is certain afterwards."""

    lid: bool | None = None
    seal: Text | None = None
    """The seal's type, or `none`."""
    tips_left: Count | None = None
    wells: list[WellContent] = Field(default=[], max_length=MAX_ROWS)
    """They replace what those wells hold. A volume alone keeps the mixture and the sample's name."""


class Row(WellContent):
    barcode: Text
    kind: Text | None = None
    slot: Text | None = None
    lid: bool | None = None
    seal: Text | None = None
    line: Count | None = None
    """In the file, for messages."""


class LoadPlateMapRequest(Request):
    """Enter a plate map, whole or not at all."""

    rows: list[Row] = Field(min_length=1, max_length=MAX_ROWS)
    replace: bool = False
    """Also replace the contents of labware that holds something."""


class StockRequest(Request):
    """Set a consumable's count, or stop counting it. For `DEVICE/tip`, 0 is no tip and 1 an empty one."""

    name: Text
    count: Count | None = None


class ConfirmInventoryRequest(Request):
    """Say that the books are right about what is uncertain: all, or an action's, a labware's or one thing."""

    name: Text | None = None


@operation("viewer", Route.COMBINED, tool=READS)
async def inventory(service: Service, caller: Caller, request: InventoryRequest) -> Json:
    kernel = service.kernel
    books = kernel.inventory.ledger(caller.name if request.twin else None).books
    if request.labware and not request.history:
        return _look(Draft(books, kernel.policy, {}), Past(kernel.journal.read), request)
    # The rest grows with the lab and its past.
    draft = Draft(books.copy(), kernel.policy, {})
    return await kernel.journal.query(lambda reader: _look(draft, Past(reader), request))


@operation("operator", Route.COMBINED)
async def inventory_add(service: Service, caller: Caller, request: AddLabwareRequest) -> Json:
    return await _edit(service, caller, "add", lambda edit: _add(edit, request))


@operation("operator", Route.COMBINED)
async def inventory_load(service: Service, caller: Caller, request: LoadPlateMapRequest) -> Json:
    return await _edit(service, caller, "load", lambda edit: _load(edit, request))


@operation("operator", Route.LABWARE)
async def inventory_set(service: Service, caller: Caller, request: CorrectLabwareRequest) -> Json:
    return await _edit(service, caller, "set", lambda edit: _correct(edit, request))


@operation("operator", Route.COMBINED)
async def inventory_move(service: Service, caller: Caller, request: MoveLabwareRequest) -> Json:
    return await _edit(service, caller, "move", lambda edit: edit.move(request.barcode, request.slot))


@operation("operator", Route.LABWARE)
async def inventory_remove(service: Service, caller: Caller, request: RemoveLabwareRequest) -> Json:
    return await _edit(service, caller, "remove", lambda edit: edit.remove(request.barcode))


@operation("operator", Route.COMBINED)
async def inventory_stock(service: Service, caller: Caller, request: StockRequest) -> Json:
    return await _edit(service, caller, "stock", lambda edit: edit.stock(request.name, request.count))


@operation("operator", Route.COMBINED)
async def inventory_confirm(service: Service, caller: Caller, request: ConfirmInventoryRequest) -> Json:
    return await _edit(service, caller, "confirm", lambda edit: edit.confirm(request.name))


async def _edit(service: Service, caller: Caller, name: str, work: Callable[[Edit], None]) -> Json:
    change = await service.kernel.inventory.edit(caller, name, work)
    barcodes = dict.fromkeys(step["labware"] for step in change.steps)
    wells = {(step["labware"], step["well"]) for step in change.steps if step["do"] == "fill"}
    uncertain = len(service.kernel.inventory.books.doubts)
    return {"labware": list(barcodes), "wells": len(wells), "still_uncertain": uncertain}


def _look(draft: Draft, history: Past, request: InventoryRequest) -> Json:
    if request.sample:
        return _sample(history, draft, request.sample.strip(), request)
    if request.labware:
        return _labware(history, draft, request.labware.strip(), request)
    lists = views.overview(draft.books, draft.lab)
    pages = [_page(name, iter(each), request.page, PAGE) for name, each in lists.items()]
    more = max(page["next_page"] or 0 for page in pages)
    return {name: each for page in pages for name, each in page.items()} | {"next_page": more or None}


def _page(name: str, items: Iterator[object], page: int, size: int) -> Json:
    shown = list(islice(items, (page - 1) * size, page * size + 1))
    return {name: shown[:size], "next_page": page + 1 if shown[size:] else None}


def _labware(history: Past, draft: Draft, name: str, request: InventoryRequest) -> Json:
    books = draft.books
    if "/" in name:
        slot = draft.slot(name)
        if (found := draft.occupant(slot)) is None:
            return {"slot": slot.name, "barcode": None} | views.doubt(books, key("slot", slot.name))
        name = found.barcode
    if request.history and not books.get(key("labware", name)) and next(history.of_labware(name), None):
        # It has been removed, and its kind with it.
        well = request.well and well_name(
            Kind(form="plate", rows=32, columns=48, capacity_ul=1), request.well
        )
        past = history.of_well(name, well) if well else history.of_labware(name)
        return _page("history", past, request.page, PAGE)
    labware = draft.labware(name)
    kind = draft.kind(labware)
    well = request.well and well_name(kind, request.well, labware.barcode)
    if request.history:
        return _page(
            "history", history.of_well(name, well) if well else history.of_labware(name), request.page, PAGE
        )
    used = (w for w in kind.wells() if books.get(well_key(name, w)) or well_key(name, w) in books.doubts)
    rows = (views.well_row(books, name, each) for each in ([well] if well else used))
    told = views.labware_row(books, draft.lab, labware) | kind.model_dump(
        exclude_none=True, exclude={"description"}
    )
    return told | _page("wells", rows, request.page, WELLS_PAGE)


def _sample(history: Past, draft: Draft, name: str, request: InventoryRequest) -> Json:
    books, folded = draft.books, name.casefold()
    places = sorted(at for at, well in books.all("well") if well.sample and well.sample.casefold() == folded)
    if not places and not next(history.of_sample(name, ()), None):
        known = islice(dict.fromkeys(well.sample for _, well in books.all("well") if well.sample), 200)
        raise Refused("not_found", f"The lab has no sample {quoted(name)}.", hint=suggest(name, known))
    if request.history:
        return _page("history", history.of_sample(name, places), request.page, PAGE)

    def row(place: str) -> Json:
        barcode, _, well = place.partition(":")
        labware = draft.labware(barcode)
        return {"labware": labware.barcode, "slot": labware.slot} | views.well_row(books, barcode, well)

    return {"sample": name} | _page("wells", map(row, places), request.page, WELLS_PAGE)


def _add(edit: Edit, request: AddLabwareRequest) -> None:
    edit.add(request.barcode, request.kind, request.slot, request.lid, _seal(request.seal))
    edit.fill(request.barcode, (each.filling() for each in request.wells))


def _correct(edit: Edit, request: CorrectLabwareRequest) -> None:
    facts = request.model_dump(include={"lid", "seal", "tips_left"}, exclude_none=True)
    if not (facts or request.wells):
        raise Refused(
            "invalid_argument", "Nothing was given to correct.", hint="Give lid, seal, tips or wells."
        )
    if facts:
        edit.correct(request.barcode, facts | ({"seal": _seal(request.seal)} if request.seal else {}))
    edit.fill(request.barcode, (each.filling() for each in request.wells))


def _seal(text: str | None) -> str | None:
    return None if text is None or text.casefold() in ("none", "no", "false", "-", "无", "否") else text


def _load(edit: Edit, request: LoadPlateMapRequest) -> None:
    plates: dict[str, list[Row]] = {}
    for row in request.rows:
        plates.setdefault(row.barcode.casefold(), []).append(row)
    filled = {name.partition(":")[0] for name, _ in edit.books.all("well")}
    for name, rows in plates.items():
        barcode = rows[0].barcode
        kind, slot, lid, seal = (_agreed(rows, column) for column in ("kind", "slot", "lid", "seal"))
        fillings = [row.filling(f"Line {row.line}: " if row.line else "") for row in rows]
        fillings = [each for each in fillings if each != Filling(origin=each.origin)]
        if (known := edit.peek(key("labware", name))) is None:
            if kind is None:
                hint = f"Add a column `kind`, or give --kind. {suggest('', edit.lab.kinds)}"
                raise Refused("invalid_argument", f"{barcode} is new, and its kind is not given.", hint=hint)
            edit.add(barcode, kind, slot, bool(lid), _seal(seal))
        elif kind and edit.kind_named(kind) != known.kind:
            message = f"{known.barcode} is on the books as a {known.kind}, not a {kind}."
            raise Refused("invalid_argument", message, hint="Remove it first, or use another barcode.")
        elif fillings and name in filled and not request.replace:
            message = f"{known.barcode} holds something already."
            raise Refused("invalid_argument", message, hint="Give --replace to replace all its contents.")
        else:
            if slot:
                edit.move(barcode, slot)
            if facts := ({} if lid is None else {"lid": lid}) | ({"seal": _seal(seal)} if seal else {}):
                edit.correct(barcode, facts)
        edit.fill(barcode, fillings, whole=bool(fillings))


def _agreed(rows: list[Row], column: str) -> Any:
    """What is true of the whole labware need stand in only one of its rows."""
    given = {str(value).casefold(): value for row in rows if (value := getattr(row, column)) is not None}
    if len(given) > 1:
        message = f"{rows[0].barcode} is given more than one {column}: {quoted(list(given.values()))}."
        raise Refused("invalid_argument", message, hint="Make its rows agree.")
    return next(iter(given.values()), None)
