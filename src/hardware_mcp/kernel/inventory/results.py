"""What the inventory's operations answer. Each `uncertain` is the id of the action that left the item so."""

from pydantic import Field

from hardware_mcp.model.inventory import HistoryEntry, Mixture, Section
from hardware_mcp.model.labware import Form
from hardware_mcp.model.record import Located, Omitted, Record, Result


class LabwareSummary(Located):
    barcode: str
    kind: str
    slot: str | None
    lid: bool
    seal: str | None
    tips_left: Omitted[int] = None
    uncertain: Omitted[str] = None


class TransferRoute(Record):
    from_bench: str = Field(alias="from")
    to_bench: str = Field(alias="to")


class LabwareInTransit(LabwareSummary, Result):
    """Labware that a gateway is passing from one bench to another."""

    bench: None = None
    on_its_way: TransferRoute


class WellContents(Mixture, Located):
    well: str
    uncertain: Omitted[str] = None


class SampleWell(WellContents):
    labware: str
    slot: str | None


class StockLevel(Located):
    name: str
    count: int | None


class MountedTip(Located):
    name: str
    kind: str
    capacity_ul: float | None
    volume_ul: float


class UncertainItem(Located):
    name: str
    what: Section
    action_id: str


class InventoryOverview(Result):
    labware: list[LabwareInTransit | LabwareSummary]
    free_slots: list[str]
    stock: list[StockLevel]
    tips: list[MountedTip]
    uncertain: list[UncertainItem]
    next_page: int | None


class LabwareDetails(LabwareSummary, Result):
    form: Form
    rows: int
    columns: int
    capacity_ul: float
    heat_capacity_j_per_k: Omitted[float] = None
    time_constant_s: Omitted[float] = None
    max_temperature_c: Omitted[float] = None
    max_pressure_bar: Omitted[float] = None
    wells: list[WellContents]
    next_page: int | None


class EmptySlot(Result):
    slot: str
    barcode: None
    uncertain: Omitted[str] = None


class SampleLocations(Result):
    sample: str
    wells: list[SampleWell]
    next_page: int | None


class InventoryHistory(Result):
    sample: Omitted[str] = None
    history: list[HistoryEntry]
    next_page: int | None


InventoryResult = (
    InventoryOverview | LabwareDetails | LabwareInTransit | EmptySlot | SampleLocations | InventoryHistory
)


class InventoryEdited(Result):
    labware: list[str]
    wells: int
    still_uncertain: int
    warnings: Omitted[list[str]] = None


class SampleRegistered(InventoryEdited):
    sample: str
    well: str
