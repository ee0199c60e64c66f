"""Finds in the lab the labware and wells that a worklist names."""

import re

from hardware_mcp.catalog.worklists import read_worklist
from hardware_mcp.catalog.worklists.entries import (
    MAX_PROBLEMS,
    End,
    Entry,
    Worklist,
    liquid_class_of,
    well_counts,
)
from hardware_mcp.model.errors import Refused, invalid, quoted
from hardware_mcp.model.inventory import key
from hardware_mcp.model.labware import Kind, name_at, position, well_name
from hardware_mcp.model.pipettes import Move
from hardware_mcp.plans.builder import PlanBuilder
from hardware_mcp.plans.report import AlreadyReported

_NUMBER = re.compile("[0-9]{1,4}")
_TIPS_IN_A_TROUGH = 96


def worklist_moves(
    plan: PlanBuilder,
    worklist: str,
    *,
    source: str | None,
    destination: str | None,
    volume_ul: float | None,
    liquid_class: str | None,
) -> list[Move]:
    """In the file's order. `source`, `destination` and `volume_ul` stand in for columns that it lacks."""
    written = read_worklist(plan.lab.read_worklist(worklist))
    moves: list[Move] = []
    if written.entries:
        sources = _Side(plan, written, "source", source)
        destinations = _Side(plan, written, "destination", destination)
        if volume_ul is None and written.entries[0].volume_ul is None:
            hint = "Give it a column `Volume (uL)`, or give the step volume_ul."
            raise invalid("The worklist has no volumes.", hint)
        for entry in written.entries:
            if written.is_hopeless:
                break
            with written.at(entry.source.line):
                drawn = sources.find(entry.source)
                liquid = liquid_class or liquid_class_of(entry.liquid_class)
                with written.at(line := entry.destination.line):
                    given = destinations.find(entry.destination)
                    moves.append(Move(*drawn, *given, _volume_ul(entry, volume_ul), liquid, line=line))
    _report(plan, written)
    if idle := [str(each.line) for each in moves if not each.volume_ul]:
        lines = ", ".join(idle[:20]) + (", …" if idle[20:] else "")
        message = f"These lines of the worklist have a volume of 0, and are left out: {lines}."
        plan.warn("worklist_note", message, "Remove them, or give them a volume.")
    if len(idle) == len(moves):
        raise invalid("The worklist has no transfers.", "Add a line for each.")
    return [each for each in moves if each.volume_ul]


def _report(plan: PlanBuilder, written: Worklist) -> None:
    for caution in written.cautions:
        plan.warn("worklist_note", *caution)
    for line in sorted(written.problems):
        plan.emitter.refuse(written.problems[line])
    if written.is_hopeless:
        message = f"The check of the worklist has stopped after {MAX_PROBLEMS} wrong lines."
        plan.emitter.refuse(invalid(message, "Correct those, and check it again."))
    if written.problems:
        raise AlreadyReported


def _volume_ul(entry: Entry, of_step: float | None) -> float:
    if entry.volume_ul is None:
        return of_step or 0
    if entry.volume_ul < 0:
        raise invalid(f"The volume is {entry.volume_ul:g} uL.", "A volume cannot be negative.")
    if of_step is not None and entry.volume_ul != of_step:
        message = f"It has {entry.volume_ul:g} uL, and the step's volume_ul is {of_step:g}."
        raise invalid(message, "Remove volume_ul from the step, or the column from the worklist.")
    return entry.volume_ul


class _Side:
    """The sources of a worklist, or its destinations."""

    def __init__(self, plan: PlanBuilder, written: Worklist, side: str, of_step: str | None) -> None:
        self._lab, self._side, self._numbers_wells = plan.lab, side, written.numbers_wells
        self._of_step = plan.lab.barcode(of_step) if of_step else None
        self._found: dict[tuple[str, str, str], tuple[str, Kind]] = {}
        ends: list[End] = [getattr(each, side) for each in written.entries]
        names = {(each.barcode, each.name, each.slot) for each in ends}
        known = any(barcode or self._has(name) or self._is_slot(slot) for barcode, name, slot in names)
        self._names_are_wells = bool(self._of_step and not known) and all(
            position(each.name) and not each.well for each in ends
        )
        self._is_the_steps = self._names_are_wells or (len(names) == 1 and not known and bool(self._of_step))
        if names == {("", "", "")} and not self._of_step:
            hint = f"Give it a column `{side.title()}` with barcodes, or give the step a {side}."
            raise invalid(f"The worklist names no {side} labware.", hint)
        if self._is_the_steps and not self._names_are_wells and (name := ends[0].name or ends[0].slot):
            message = f"The worklist's {side} {quoted(name)} is taken to be the step's, {self._of_step}."
            plan.warn("worklist_note", message, "See that this is the worklist for that labware.")

    def find(self, end: End) -> tuple[str, str]:
        """The barcode and the well."""
        names = (end.barcode, end.name, end.slot)
        if names not in self._found:
            barcode = self._barcode(end)
            self._found[names] = barcode, self._lab.kind(barcode)
        barcode, kind = self._found[names]
        if kind.form == "tip_rack":
            raise invalid(f"{barcode} is a rack of tips.", f"Name the {self._side} labware.")
        counts = well_counts(end.rack_type) if kind.form in ("plate", "tube_rack", "vial_rack") else None
        if counts and kind.rows * kind.columns not in counts:
            message = f"It is written for {quoted(end.rack_type)}, and {barcode} has other wells."
            raise invalid(
                message, "Its positions would be other wells. Use the labware that it was made for."
            )
        well = self._well(barcode, kind, end.name if self._names_are_wells else end.well)
        if end.last_well and self._well(barcode, kind, end.last_well) != well:
            message = f"Its source positions {end.well} to {end.last_well} are several wells of {barcode}."
            raise invalid(message, "Give one well, or a trough.")
        return barcode, well

    def _has(self, name: str) -> bool:
        return self._is_slot(name) or self._lab.inventory.get(key("labware", name)) is not None

    def _is_slot(self, name: str) -> bool:
        return name.casefold() in self._lab.policy.slots

    def _barcode(self, end: End) -> str:
        if self._of_step and self._is_the_steps:
            return self._of_step
        name = end.barcode or (end.slot if self._is_slot(end.slot) and not self._has(end.name) else end.name)
        if not name:
            what = (
                f"The lab has no slot {quoted(end.slot)}." if end.slot else f"It has no {self._side} labware."
            )
            raise invalid(what, "Give a barcode, or a slot such as pipettor-01/deck1, in every line.")
        if not self._has(name):
            hint = f"Use its barcode or slot. Where all lines have one {self._side}, the step can name it."
            raise Refused("not_found", f"The lab has no labware {quoted(name)}.", hint=hint)
        barcode = self._lab.barcode(name)
        if self._of_step not in (None, barcode):
            message = f"Its {self._side} is {barcode}, and the step's is {self._of_step}."
            raise invalid(message, f"Remove {self._side} from the step, or correct the worklist.")
        return barcode

    def _well(self, barcode: str, kind: Kind, text: str) -> str:
        if not _NUMBER.fullmatch(text):
            return well_name(kind, text or None, barcode)
        number, count = int(text), kind.rows * kind.columns
        # Robots give a trough a position for each tip that fits in, and do not all count the same tips.
        if kind.form in ("reservoir", "waste") and count == 1 and 1 <= number <= _TIPS_IN_A_TROUGH:
            return "A1"
        if not 1 <= number <= count:
            raise invalid(f"{barcode} has no position {number}.", f"Valid: 1 to {count}.")
        is_clear = kind.form != "reservoir" if self._numbers_wells else 1 in (kind.rows, kind.columns)
        if number > 1 and not is_clear:
            message = (
                f"Position {number} of {barcode} could be several wells, since robots count differently."
            )
            raise invalid(message, "Name the well, as in A2.")
        column, row = divmod(number - 1, kind.rows)
        return name_at(row, column)
