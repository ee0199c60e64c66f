"""A bench's part in a labware transfer: it is packed, taken out of one inventory and put in another.

Each step names its transfer, in `handover`, and a bench takes each step of one transfer once.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import takewhile
from typing import Self

from pydantic import Field, TypeAdapter

from hardware_mcp.api.arguments import Flag, Label
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.operations.inventory import Amount, Text
from hardware_mcp.api.service import Service
from hardware_mcp.journal.reader import Reader
from hardware_mcp.kernel.inventory.history import HistoryReader
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused, invalid
from hardware_mcp.model.inventory import HistoryEntry, Labware, Role, Well, key, well_key
from hardware_mcp.model.labware import Kind, well_name
from hardware_mcp.model.record import Result
from hardware_mcp.model.schema import Scalar
from hardware_mcp.safety.inventory_edits import InventoryEdit
from hardware_mcp.safety.inventory_transaction import unmet

_WELL = TypeAdapter(Well)


class PackedContent(Request):
    substance: str | None
    lot: str | None
    volume_ul: Amount
    mass_mg: Amount
    amount: float = Field(default=0, ge=0, allow_inf_nan=False)
    unit: str | None = None
    sample: str | None = None
    role: Role | None = None
    dilution: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    columns: dict[str, str] = {}
    stated: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class PackedWell(Request):
    volume_ul: str = Field(pattern=r"^\d{1,40}(\.\d{1,60})?$")
    sample: str | None
    """The one. A parcel that release 0.1 has stored names it only here."""
    contents: list[PackedContent]

    @classmethod
    def of(cls, well: Well) -> Self:
        shares = (asdict(each) | {"columns": dict(each.columns)} for each in well.contents)
        contents = [PackedContent.model_validate(each) for each in shares]
        return cls(volume_ul=f"{well.volume_ul:f}", sample=well.sample, contents=contents)

    def unpacked(self) -> Well:
        contents = [dict(each) | {"columns": tuple(each.columns.items())} for each in self.contents]
        return _WELL.validate_python(dict(self) | {"contents": contents})


class PackedLabware(Request):
    """Labware with all that it holds, exactly."""

    barcode: Text
    kind: Text
    shape: dict[str, Scalar | None]
    lid: bool
    seal: str | None
    tips_taken: str = Field(pattern=r"^[0-9a-f]{1,1000}$")
    wells: dict[str, PackedWell]


class LabwarePackRequest(Request):
    """For a gateway: labware with all that it holds."""

    barcode: Text


class LabwareOutRequest(Request):
    """For a gateway: take labware out of the inventory, if it is still as it was packed."""

    handover: Label
    parcel: PackedLabware
    bench: Label
    """The other one."""


class LabwareInRequest(LabwareOutRequest):
    """For a gateway: put labware from another bench into the inventory."""

    slot: Text | None = None
    dry_run: Flag = False


class LabwarePacked(Result):
    parcel: PackedLabware


class LabwareSent(Result):
    """It is empty."""


class LabwareReceived(Result):
    still_uncertain: int


def _draft(kernel: Kernel) -> InventoryEdit:
    return InventoryEdit(kernel.inventory.state, kernel.policy, kernel.inventory.state.locks)


async def _once(
    kernel: Kernel, step: str, request: LabwareOutRequest, apply: Callable[[InventoryEdit], None]
) -> Callable[[InventoryEdit], None]:
    """The labware's past may be long, so only what is added to it meanwhile is read on the loop."""

    def is_it(entry: HistoryEntry) -> bool:
        return entry.do == step and entry.handover == request.handover

    def past(reader: Reader) -> Iterator[HistoryEntry]:
        return HistoryReader(reader).of_labware(request.parcel.barcode)

    newest, done = await kernel.journal.query(
        lambda reader: (next(past(reader), None), any(map(is_it, past(reader))))
    )

    def work(edit: InventoryEdit) -> None:
        since = takewhile(lambda entry: entry != newest, past(kernel.journal.read))
        if not (done or any(map(is_it, since))):
            apply(edit)

    return work


@operation("operator")
async def labware_pack(service: Service, caller: Caller, request: LabwarePackRequest) -> LabwarePacked:
    return LabwarePacked(parcel=_packed(_draft(service.kernel), request.barcode))


@operation("operator")
async def labware_out(service: Service, caller: Caller, request: LabwareOutRequest) -> LabwareSent:
    kernel = service.kernel
    work = await _once(kernel, "hand_out", request, lambda edit: _take_out(edit, request))
    await kernel.inventory.edit(caller, "hand_out", work)
    return LabwareSent()


@operation("operator")
async def labware_in(service: Service, caller: Caller, request: LabwareInRequest) -> LabwareReceived:
    kernel = service.kernel
    work = await _once(kernel, "hand_in", request, lambda edit: _put_in(edit, request))
    if request.dry_run:
        work(_draft(kernel))
    else:
        await kernel.inventory.edit(caller, "hand_in", work)
    return LabwareReceived(still_uncertain=len(kernel.inventory.state.uncertain))


def _shape(kind: Kind) -> dict[str, Scalar | None]:
    return kind.model_dump(include={"form", "rows", "columns", "capacity_ul"})


def _packed(edit: InventoryEdit, barcode: str) -> PackedLabware:
    labware = edit.labware(barcode)
    kind, wells = edit.kind(labware), {}
    for well in kind.wells():
        if (name := well_key(labware.barcode, well)) in edit.inventory.uncertain:
            what = f"What {labware.barcode}:{well} holds is uncertain"
            raise unmet(f"{what}, and the other bench would not know that.", "Correct or confirm it first.")
        if held := edit.read(name):
            wells[well] = PackedWell.of(held)
    plain = {name: getattr(labware, name) for name in ("barcode", "kind", "lid", "seal")}
    return PackedLabware(**plain, shape=_shape(kind), tips_taken=f"{labware.tips_taken:x}", wells=wells)


def _take_out(edit: InventoryEdit, request: LabwareOutRequest) -> None:
    barcode = request.parcel.barcode
    wells = {name: PackedWell.of(each.unpacked()) for name, each in request.parcel.wells.items()}
    if _packed(edit, barcode) != request.parcel.model_copy(update={"wells": wells}):
        raise Refused("device_busy", f"{barcode} has just changed.", hint="Move it again.")
    edit.remove(barcode)
    step = edit.change.steps[-1]
    step.do, step.handover, step.to = "hand_out", request.handover, request.bench


def _put_in(edit: InventoryEdit, request: LabwareInRequest) -> None:
    parcel = request.parcel
    edit.add(parcel.barcode, parcel.kind, request.slot, parcel.lid, parcel.seal)
    step = edit.change.steps[-1]
    step.do, step.handover, step.from_bench = "hand_in", request.handover, request.bench
    labware: Labware = edit.peek(key("labware", parcel.barcode))
    if _shape(kind := edit.kind(labware)) != parcel.shape:
        message = f"The two benches define the kind {parcel.kind} differently."
        raise invalid(message, "Make `labware` in their lab.yaml agree.")
    edit.update(labware, tips_taken=int(parcel.tips_taken, 16))
    for name, held in parcel.wells.items():
        well = well_name(kind, name, labware.barcode)
        edit.change.steps.append(edit.pour(labware, well, held.unpacked(), volume_ul=float(held.volume_ul)))
