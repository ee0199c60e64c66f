"""The inventory: the tool that reads it, and an operator's edits."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from hardware_mcp.api.arguments import Count, Flag
from hardware_mcp.api.operation import READS, Request, operation
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.journal.reader import Reader
from hardware_mcp.kernel.inventory.history import HistoryReader
from hardware_mcp.kernel.inventory.results import InventoryEdited, InventoryResult, SampleRegistered
from hardware_mcp.kernel.inventory.views import InventoryQuery
from hardware_mcp.model.access import Caller
from hardware_mcp.model.concentration import Concentration, parse, parse_dilution
from hardware_mcp.model.errors import Refused, listed, quoted, suggest
from hardware_mcp.model.inventory import key
from hardware_mcp.model.roles import parse_role
from hardware_mcp.safety.fillings import Filling
from hardware_mcp.safety.inventory_edits import InventoryEdit

MAX_ROWS, MAX_KEPT_COLUMNS = 5000, 256
_NAMED_WELLS = 10
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=128, pattern=r"^[^\x00-\x1f]*$")
]
Note = Annotated[str, StringConstraints(max_length=1000)]
Amount = Annotated[float, Field(ge=0, le=1e12)]
Factor = Annotated[float, Field(ge=1, le=1e18)]
_NONE = ("none", "-", "无")


def _concentration(given: Any) -> Any:
    """It is also taken as the inventory shows it."""
    if not isinstance(given, dict):
        return given
    if given.keys() != {"value", "unit"}:
        raise ValueError("it must have a value and a unit, and nothing else")
    return f"{given['value']} {given['unit']}"


def _dilution(given: Any) -> Any:
    return parse_dilution(given) if isinstance(given, str) else given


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


class Liquid(Request):
    volume_ul: Amount | None = None
    mass_mg: Amount | None = None
    substance: Text | None = None
    solvent: Text | None = None
    """The liquid in which the substance or the sample is dissolved."""
    lot: Text | None = None
    """`none` clears it."""
    sample: Text | None = None
    role: Text | None = None
    """sample, standard, blank, positive_control or negative_control. `none` clears it."""
    concentration: Annotated[Text | None, BeforeValidator(_concentration, Text | Concentration | None)] = None
    """With its unit, such as `10 uM`. It is the substance's or, with none, the sample's."""
    dilution: Annotated[Factor | None, BeforeValidator(_dilution, Factor | Text | None)] = None
    """10 or `1:10` for one part in ten."""
    columns: dict[Text, Note] = Field(default={}, max_length=MAX_KEPT_COLUMNS)
    """Whatever else is to come out with the results."""

    def filling(self, origin: str = "") -> Filling:
        try:
            role = parse_role(self.role) if self.role and self.role.casefold() not in _NONE else None
            concentration = parse(self.concentration) if self.concentration else None
        except Refused as refusal:
            refusal.message = origin + refusal.message
            raise
        plain = self.model_dump(include={*WellContent.model_fields})
        plain |= {"role": role, "concentration": concentration, "columns": tuple(self.columns.items())}
        plain |= {name: "" for name in ("lot", "role") if (getattr(self, name) or "").casefold() in _NONE}
        return Filling(**plain, origin=origin)


class WellContent(Liquid):
    well: Text | None = None


class RemoveLabwareRequest(Request):
    """Take labware out of the inventory. Its history stays."""

    barcode: Text


class MoveLabwareRequest(RemoveLabwareRequest):
    """Say where labware is: in a slot or, with none, somewhere else."""

    slot: Text | None = None


class AddLabwareRequest(MoveLabwareRequest):
    """Add new labware to the inventory. A rack of tips starts full."""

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
    """Only what is given changes. A substance with a volume, or several entries, replace it all."""


class RegisterSampleRequest(RemoveLabwareRequest, Liquid):
    """Book a sample into the first free well of a rack or a plate."""

    sample: Text
    along: Literal["columns", "rows"] = "columns"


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
    """Confirm uncertain items as the inventory has them: all, an action's, a labware's, or a single one."""

    name: Text | None = None


@operation("viewer", Route.COMBINED, tool=READS)
async def inventory(service: Service, caller: Caller, request: InventoryRequest) -> InventoryResult:
    def answer(reader: Reader) -> InventoryResult:
        query = InventoryQuery(state, lab, HistoryReader(reader), request.page)
        if request.sample:
            return query.sample(request.sample.strip(), history=request.history)
        if request.labware:
            return query.labware(request.labware.strip(), request.well, history=request.history)
        return query.overview()

    lab, journal = service.kernel.policy, service.kernel.journal
    state = service.kernel.inventory.state_for(caller.name if request.twin else None)
    if request.labware and not request.history:
        return answer(journal.read)
    # The rest grows with the lab and its history, so it works on a copy, off the event loop.
    state = state.copy()
    return await journal.query(answer)


@operation("operator", Route.COMBINED)
async def inventory_add(service: Service, caller: Caller, request: AddLabwareRequest) -> InventoryEdited:
    return await _edit(service, caller, "add", lambda edit: _add(edit, request))


@operation("operator", Route.COMBINED)
async def inventory_load(service: Service, caller: Caller, request: LoadPlateMapRequest) -> InventoryEdited:
    return await _edit(service, caller, "load", lambda edit: _load(edit, request))


@operation("operator", Route.LABWARE)
async def inventory_set(service: Service, caller: Caller, request: CorrectLabwareRequest) -> InventoryEdited:
    return await _edit(service, caller, "set", lambda edit: _correct(edit, request))


@operation("operator", Route.LABWARE)
async def inventory_register(
    service: Service, caller: Caller, request: RegisterSampleRequest
) -> SampleRegistered:
    wells = []

    def work(edit: InventoryEdit) -> None:
        wells.append(edit.register(request.barcode, request.filling(), along_rows=request.along == "rows"))

    edited = await _edit(service, caller, "register", work)
    return SampleRegistered(**dict(edited), sample=request.sample, well=wells[0])


@operation("operator", Route.COMBINED)
async def inventory_move(service: Service, caller: Caller, request: MoveLabwareRequest) -> InventoryEdited:
    return await _edit(service, caller, "move", lambda edit: edit.move(request.barcode, request.slot))


@operation("operator", Route.LABWARE)
async def inventory_remove(
    service: Service, caller: Caller, request: RemoveLabwareRequest
) -> InventoryEdited:
    return await _edit(service, caller, "remove", lambda edit: edit.remove(request.barcode))


@operation("operator", Route.COMBINED)
async def inventory_stock(service: Service, caller: Caller, request: StockRequest) -> InventoryEdited:
    return await _edit(service, caller, "stock", lambda edit: edit.stock(request.name, request.count))


@operation("operator", Route.COMBINED)
async def inventory_confirm(
    service: Service, caller: Caller, request: ConfirmInventoryRequest
) -> InventoryEdited:
    return await _edit(service, caller, "confirm", lambda edit: edit.confirm(request.name))


async def _edit(
    service: Service, caller: Caller, name: str, work: Callable[[InventoryEdit], None]
) -> InventoryEdited:
    warnings: list[str] = []

    def noting(edit: InventoryEdit) -> None:
        work(edit)
        warnings.extend(edit.warnings + ([_no_volume(edit.without_volume)] if edit.without_volume else []))

    change = await service.kernel.inventory.edit(caller, name, noting)
    barcodes = dict.fromkeys(step.labware for step in change.steps if step.labware)
    wells = {(step.labware, step.well) for step in change.steps if step.do == "fill"}
    uncertain = len(service.kernel.inventory.state.uncertain)
    return InventoryEdited(
        labware=[*barcodes], wells=len(wells), still_uncertain=uncertain, warnings=warnings or None
    )


def _no_volume(wells: list[str]) -> str:
    return (
        f"No volume was given for {listed(wells, _NAMED_WELLS)}, so 0 uL is booked. "
        "Give it with `hwmcp inventory set` before anything is pipetted there."
    )


def _add(edit: InventoryEdit, request: AddLabwareRequest) -> None:
    edit.add(request.barcode, request.kind, request.slot, request.lid, _seal(request.seal))
    edit.fill(request.barcode, (well.filling() for well in request.wells))


def _correct(edit: InventoryEdit, request: CorrectLabwareRequest) -> None:
    corrections = request.model_dump(include={"lid", "seal", "tips_left"}, exclude_none=True)
    if not (corrections or request.wells):
        raise Refused(
            "invalid_argument", "Nothing was given to correct.", hint="Give lid, seal, tips or wells."
        )
    if corrections:
        edit.correct(request.barcode, corrections | ({"seal": _seal(request.seal)} if request.seal else {}))
    edit.fill(request.barcode, (well.filling() for well in request.wells))


def _seal(text: str | None) -> str | None:
    return None if text is None or text.casefold() in (*_NONE, "no", "false", "否") else text


def _load(edit: InventoryEdit, request: LoadPlateMapRequest) -> None:
    plates: dict[str, list[Row]] = {}
    for row in request.rows:
        plates.setdefault(row.barcode.casefold(), []).append(row)
    filled = {name.partition(":")[0] for name, _ in edit.inventory.all("well")}
    for name, rows in plates.items():
        barcode = rows[0].barcode
        kind, slot, lid, seal = (_agreed(rows, column) for column in ("kind", "slot", "lid", "seal"))
        fillings = [row.filling(f"Line {row.line}: " if row.line else "") for row in rows]
        fillings = [each for each in fillings if each.well or not each.says_nothing]
        known = edit.peek(key("labware", name))
        if known is None:
            if kind is None:
                hint = f"Add a column `kind`, or give --kind. {suggest('', edit.lab.kinds)}"
                raise Refused("invalid_argument", f"{barcode} is new, and its kind is not given.", hint=hint)
            edit.add(barcode, kind, slot, bool(lid), _seal(seal))
        elif kind and edit.kind_named(kind) != known.kind:
            message = f"{known.barcode} is in the inventory as a {known.kind}, not a {kind}."
            raise Refused("invalid_argument", message, hint="Remove it first, or use another barcode.")
        elif fillings and name in filled and not request.replace:
            message = f"{known.barcode} holds something already."
            raise Refused("invalid_argument", message, hint="Give --replace to replace all its contents.")
        else:
            if slot:
                edit.move(barcode, slot)
            if corrections := ({} if lid is None else {"lid": lid}) | ({"seal": _seal(seal)} if seal else {}):
                edit.correct(barcode, corrections)
        edit.fill(barcode, fillings, whole=bool(fillings))


def _agreed(rows: list[Row], column: str) -> Any:
    """What is true of the whole labware need stand in only one of its rows."""
    values = {str(value).casefold(): value for row in rows if (value := getattr(row, column)) is not None}
    if len(values) > 1:
        message = f"{rows[0].barcode} is given more than one {column}: {quoted(list(values.values()))}."
        raise Refused("invalid_argument", message, hint="Make its rows agree.")
    return next(iter(values.values()), None)
