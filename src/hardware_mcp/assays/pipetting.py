"""Operations that pipette: between any wells, and along a series of dilutions."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from hardware_mcp.plugin import (
    AS_LIST,
    WHOLE_NUMBER,
    Flag,
    Label,
    LiquidClass,
    Microlitres,
    Mix,
    Move,
    NewTip,
    Operation,
    PlanBuilder,
    Section,
    Wells,
    can_pipette,
    invalid,
    most_to_mix,
    paired,
    pipette,
    portions,
    position,
    quantity,
    unmet,
    well_name,
    wells_in,
    worklist_moves,
)

MAX_WELLS = 1536
Volumes = Annotated[
    list[Annotated[float, quantity("uL", zero=True)]], AS_LIST, Field(min_length=1, max_length=MAX_WELLS)
]
_ANY_CASE = BeforeValidator(lambda raw: raw.strip().casefold() if isinstance(raw, str) else raw)


class Mixing(Section):
    volume_ul: Microlitres
    cycles: Annotated[int, WHOLE_NUMBER, Field(ge=1)] = 3


class Transfer(Operation):
    """Pipette between wells (A1, a list, or a block such as A1:H2), which pair up. One pairs with all."""

    position, classes = 70, ("liquid_handler",)
    source: Label | None = None
    source_well: Wells | None = None
    destination: Label | None = None
    destination_well: Wells | None = None
    volume_ul: Volumes | None = None
    """One, or one for each pair or source well. 0 skips a well."""
    replicates: Annotated[int, WHOLE_NUMBER, Field(ge=1, le=MAX_WELLS)] = 1
    """Destination wells for each source well: side by side in a block, or else one after another."""
    mix_before: Mixing | None = None
    mix_after: Mixing | None = None
    new_tip: Annotated[NewTip, _ANY_CASE] | None = None
    """Default: always."""
    multi_dispense: Flag = False
    """Fill several wells from one draw."""
    liquid_class: Annotated[LiquidClass, _ANY_CASE] | None = None
    worklist: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    """In place of the wells: a CSV, xlsx or GWL file, or an artifact's id."""

    def compile(self, plan: PlanBuilder) -> None:
        before, after = _mix(self.mix_before), _mix(self.mix_after)
        moves = [each._replace(mix_before=before, mix_after=after) for each in self._moves(plan)]
        if not (moves := [each for each in moves if each.volume_ul]):
            raise invalid("volume_ul is 0 for every well.", "Give more than 0.")
        plan.last_labware = moves[-1].destination
        labware = dict.fromkeys(name for each in moves for name in (each.source, each.destination) if name)
        device = plan.choose_device(labware, can_pipette(min(each.volume_ul for each in moves)))
        pipette(plan, device, moves, self.new_tip, self.multi_dispense)

    def _moves(self, plan: PlanBuilder) -> list[Move]:
        volumes = self.volume_ul or []
        if self.worklist and (
            self.source_well or self.destination_well or self.replicates > 1 or volumes[1:]
        ):
            raise invalid("A worklist has the wells.", "Leave out wells, replicates and lists of volumes.")
        if self.worklist:
            volume_ul, liquid_class = next(iter(volumes), None), self.liquid_class
            given = {"source": self.source, "destination": self.destination}
            return worklist_moves(
                plan, self.worklist, **given, volume_ul=volume_ul, liquid_class=liquid_class
            )
        if not (self.source and self.destination and volumes):
            missing = (key for key in ("source", "destination", "volume_ul") if not getattr(self, key))
            raise invalid(f"transfer needs {' and '.join(missing)}.", "Give that, or else a worklist.")
        source, destination = plan.lab.barcode(self.source), plan.lab.barcode(self.destination)
        starts = _wells(plan, source, "source_well", self.source_well)
        ends = _wells(plan, destination, "destination_well", self.destination_well)
        if self.replicates > 1:
            is_block = not re.search("[,，;；、]", ",".join(self.destination_well or ()))
            pairs = _replicated(starts, ends, self.replicates, side_by_side=is_block)
        else:
            count = paired({"source_well": len(starts), "destination_well": len(ends)})
            pairs = [(n % len(starts), n % len(ends)) for n in range(count)]
        if len(volumes) not in (1, len(starts), len(ends)):
            message = f"volume_ul has {len(volumes)} volumes for {len(pairs)} pairs of wells."
            raise invalid(message, "Give one volume, or one for each.")
        moves = []
        for start, end in pairs:
            volume_ul = volumes[(start if len(volumes) == len(starts) else end) % len(volumes)]
            moves.append(Move(source, starts[start], destination, ends[end], volume_ul, self.liquid_class))
        return moves


class SerialDilution(Operation):
    """Dilute along empty wells. Each series begins with the undiluted source, and all end with volume_ul."""

    position, classes = 70, ("liquid_handler",)
    labware: Label
    wells: Wells
    """A block, such as A1:H10."""
    along: Literal["rows", "columns"] = "rows"
    source: Label
    source_well: Wells | None = None
    """One, or one for each series."""
    diluent: Label
    diluent_well: Wells | None = None
    factor: Annotated[float, quantity("", least=1)]
    volume_ul: Microlitres
    mix_after: Mixing | None = None
    """Default: three times with most of the well."""
    liquid_class: Annotated[LiquidClass, _ANY_CASE] | None = None

    def compile(self, plan: PlanBuilder) -> None:
        lab, volume_ul = plan.lab, self.volume_ul
        plate, source, diluent = map(lab.barcode, (self.labware, self.source, self.diluent))
        plan.last_labware, series = plate, self._series(_wells(plan, plate, "wells", self.wells))
        stocks = _each_series(plan, source, "source_well", self.source_well, len(series))
        diluents = _each_series(plan, diluent, "diluent_well", self.diluent_well, len(series))
        if used := next((well for wells in series for well in wells if lab.well(plate, well)), None):
            raise unmet(f"{plate}:{used} is not empty, so the dilution would be wrong.", "Use empty wells.")
        device = plan.choose_device([plate, source, diluent], can_pipette(volume_ul / (self.factor - 1)))
        carried_ul = sum(portions(plan, device, volume_ul / (self.factor - 1)))
        if abs((actual := 1 + volume_ul / carried_ul) / self.factor - 1) > 0.002:
            message = f"{device.name} carries {carried_ul:g} uL along, so the factor is {actual:.4g}."
            plan.warn("rounded", message, "Use a larger volume_ul. The inventory has what is true.")
        most_ul = min(0.8 * (volume_ul + carried_ul), most_to_mix(plan, device, carried_ul))
        mix = _mix(self.mix_after) or Mix(round(most_ul, 1), 3)
        waste = next((each for each in lab.held_by(device) if lab.kind(each).form == "waste"), None)
        diluting, starting, carrying, removing = (list[Move]() for _ in range(4))
        for wells, stock, diluent_well in zip(series, stocks, diluents, strict=True):
            diluting += (Move(diluent, diluent_well, plate, well, volume_ul) for well in wells[1:])
            starting.append(Move(source, stock, plate, wells[0], volume_ul + carried_ul))
            carrying += (Move(plate, a, plate, b, carried_ul, mix_after=mix) for a, b in pairwise(wells))
            removing.append(Move(plate, wells[-1], waste, "A1" if waste else "", carried_ul))
        filling, carrying = (
            [each._replace(liquid_class=self.liquid_class) for each in moves]
            for moves in (diluting + starting, carrying + removing)
        )
        pipette(plan, device, filling, "per_source")  # In an empty well, a tip picks up nothing.
        pipette(plan, device, carrying)

    def _series(self, wells: list[str]) -> list[list[str]]:
        rows, columns = _block(wells) or (0, 0)
        series = [wells[row::rows] for row in range(rows)]
        if self.along == "columns":
            series = [wells[column * rows : (column + 1) * rows] for column in range(columns)]
        if not series or len(series[0]) < 2:
            message = f"wells must be a block with at least two wells along its {self.along}."
            raise invalid(message, "Give one such as A1:H10, or change along.")
        return series


def _mix(mixing: Mixing | None) -> Mix | None:
    return Mix(mixing.volume_ul, mixing.cycles) if mixing else None


def _wells(plan: PlanBuilder, barcode: str, key: str, written: Sequence[str] | None) -> list[str]:
    kind = plan.lab.kind(barcode)
    names = wells_in(key, ",".join(written), MAX_WELLS) if written else [""]
    return [well_name(kind, name or None, barcode) for name in names]


def _each_series(
    plan: PlanBuilder, barcode: str, key: str, written: Sequence[str] | None, count: int
) -> list[str]:
    wells = _wells(plan, barcode, key, written)
    if len(wells) not in (1, count):
        raise invalid(f"{key} has {len(wells)} wells for {count} series.", "Give one, or one for each.")
    return wells * (count // len(wells))


def _block(wells: list[str]) -> tuple[int, int] | None:
    """Its rows and columns, if the wells are a block that goes column by column."""
    places = [position(well) or (0, 0) for well in wells]
    rows, columns = (sorted({place[axis] for place in places}) for axis in (0, 1))
    is_block = places == [(row, column) for column in columns for row in rows]
    return (len(rows), len(columns)) if is_block else None


def _replicated(
    starts: list[str], ends: list[str], replicates: int, *, side_by_side: bool
) -> list[tuple[int, int]]:
    """Indexes into both, source by source."""
    if len(ends) != len(starts) * replicates:
        wanted = f"{replicates} replicates of {len(starts)} need {len(starts) * replicates} wells"
        raise invalid(f"{wanted}, and destination_well has {len(ends)}.", "Name them all.")
    small, large = _block(starts), _block(ends)
    if not (side_by_side and small and large) or large[0] % small[0] or large[1] % small[1]:
        return [(index // replicates, index) for index in range(len(ends))]
    # Each well becomes a patch of the larger block, as one of 96 becomes four of 384.
    down, across = large[0] // small[0], large[1] // small[1]
    places = (divmod(index, large[0]) for index in range(len(ends)))
    return sorted((column // across * small[0] + row // down, n) for n, (column, row) in enumerate(places))
