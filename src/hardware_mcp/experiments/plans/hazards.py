"""What no single instrument can know: boiling solvents, liquids that must not meet, a rotor's balance."""

import cmath
import math
from collections import defaultdict
from itertools import chain, combinations

from hardware_mcp.experiments.plans import chemistry
from hardware_mcp.experiments.plans.chemistry import ROOM_C, Substance
from hardware_mcp.experiments.plans.forecast import Forecast, Verdict
from hardware_mcp.experiments.plans.report import Report
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.inventory import Tip, Well
from hardware_mcp.model.policy import DevicePolicy

SWITCHES = {"heater": "heater_on", "circulator": "circulating"}
"""The classes that heat, each with the property that turns it on."""
REFUSED_WITHIN_K, WARNED_WITHIN_K = 5, 10


class Hazards:
    def __init__(self, lab: Forecast, report: Report) -> None:
        self.warmth: dict[str, set[float]] = {}
        """By barcode, the temperatures between which its contents lie. Absent: at the room's."""
        self._lab, self._report, self._step = lab, report, 0
        self._unknown: set[str] = set()
        self._mixtures: set[tuple[object, frozenset[str | None]]] = set()
        self._liquids: dict[str, dict[str, list[str | None]]] = {}
        """Of the labware that has been heated, by casefolded barcode and then by well."""
        self._heaters = {slot.name: each for each in lab.of_class(*SWITCHES) for slot in lab.places(each)}

    def judge(self, step: int, verdict: Verdict) -> None:
        """After the verdict has been applied."""
        self._step, device = step, verdict.device
        kind, told = device.type.card.class_, verdict.change.steps
        for name, record in verdict.change.writes.items():
            barcode, _, position = name[1].partition(":")
            if name[0] == "well" and barcode in self._liquids:
                self._liquids[barcode][position] = _liquids(self._lab.well(barcode, position))
            if isinstance(record, Well | Tip):
                self._mixed(name[1], record.load if isinstance(record, Tip) else record)
        arrived = [each for each in told if each["do"] in ("move", "dispense", "transfer", "add")]
        for barcode in dict.fromkeys(each["labware"] for each in arrived):
            self.warmth.setdefault(barcode, set()).add(ROOM_C)
            if heater := self._heaters.get(self._lab.labware(barcode).slot or ""):
                self._heated(heater, barcode)
        if kind in SWITCHES and (
            verdict.action.name in ("setpoint_c", SWITCHES[kind]) or not verdict.action.is_set
        ):
            for barcode in self._lab.held_by(device):
                self._heated(device, barcode)
        if kind == "centrifuge" and verdict.action.name == "spin":
            self._spun(device)
        if kind == "solid_doser" and verdict.action.name == "dose":
            self._dosed(device, verdict.args["mass_mg"])

    def _known(self, name: str | None) -> Substance | None:
        substance = chemistry.identify(name) if name else None
        if substance is None:
            self._doubt(name, "is not a chemical that the check knows, so its hazards were not judged")
        return substance

    def _doubt(self, name: str | None, what: str) -> None:
        shown = quoted(name) if name else "A liquid with no name"
        if shown not in self._unknown:
            self._unknown.add(shown)
            hint = "Check its boiling point and what it meets yourself, or book it under its chemical name."
            self._report.warn(self._step, "unknown_chemical", f"{shown} {what}.", hint)

    def _mixed(self, vessel: str, well: Well) -> None:
        names = frozenset(each.substance for each in well.contents)
        if (vessel, names) in self._mixtures:
            return
        self._mixtures.add((vessel, names))
        known = [(name, each) for name in sorted(names, key=str) if (each := self._known(name))]
        for (one, first), (other, second) in combinations(known, 2):
            if result := chemistry.clash(first, second):
                barcode, colon, position = vessel.partition(":")
                where = f"{self._lab.labware(barcode).barcode}:{position}" if colon else vessel
                message = f"{one} and {other} would meet in {where}, and {result}."
                self._report.error(
                    self._step, "precondition_failed", message, "Keep them in separate vessels."
                )

    def _heated(self, heater: DevicePolicy, barcode: str) -> None:
        readings = self._lab.readings(heater)
        target_c = readings.get("setpoint_c")
        self.warmth.setdefault(barcode, {ROOM_C})
        if target_c is None or readings.get(SWITCHES[heater.type.card.class_]) is False:
            self.warmth[barcode].add(ROOM_C)
            return
        self.warmth[barcode] = {min(target_c, *self.warmth[barcode]), max(target_c, *self.warmth[barcode])}
        kind, at = self._lab.kind(barcode), f"{target_c:g} °C"
        if kind.max_temperature_c is not None and target_c > kind.max_temperature_c:
            message = f"{barcode} is rated for {kind.max_temperature_c:g} °C, and would be heated to {at}."
            self._report.error(self._step, "limit_exceeded", message, "Use other labware, or heat it less.")
        if (folded := barcode.casefold()) not in self._liquids:
            self._liquids[folded] = {each: _liquids(self._lab.well(barcode, each)) for each in kind.wells()}
        for name in dict.fromkeys(chain.from_iterable(self._liquids[folded].values())):
            substance = self._known(name)
            if substance and substance.boiling_c is None:
                self._doubt(name, "is in a solvent that is not named, so its boiling point was not judged")
            elif substance and substance.boiling_c is not None and target_c > ROOM_C:
                self._boiling(str(name), substance.boiling_c, barcode, target_c, kind.max_pressure_bar)

    def _boiling(
        self, name: str, boils_c: float, barcode: str, target_c: float, rated_bar: float | None
    ) -> None:
        fact = f"{name} boils at {boils_c:.0f} °C, and would be heated to {target_c:g} °C in {barcode}"
        if rated_bar is not None:
            if (bar := chemistry.pressure_bar(boils_c, target_c)) > rated_bar:
                message = f"{fact}: up to {bar:.1f} bar, in vessels rated for {rated_bar:g}."
                self._report.error(
                    self._step, "limit_exceeded", message, "Heat it less, or use stronger vessels."
                )
            return
        refused = target_c > boils_c - REFUSED_WITHIN_K
        most_c = math.floor(boils_c - (REFUSED_WITHIN_K if refused else WARNED_WITHIN_K))
        hint = (
            f"Stay at or below {most_c} °C, or use sealed vials that are rated for pressure "
            "(`sealed: true` in prepare_vials)."
        )
        if refused:
            self._report.error(self._step, "limit_exceeded", f"{fact}, which holds no pressure.", hint)
        elif target_c > boils_c - WARNED_WITHIN_K:
            self._report.warn(self._step, "near_boiling", f"{fact}, where it evaporates quickly.", hint)

    def _spun(self, device: DevicePolicy) -> None:
        """Empty vessels weigh what nobody has booked, so each kind must balance by itself."""
        buckets = self._lab.own_slots(device)
        vessels, load_g = defaultdict[str, complex](complex), 0j
        for index, labware in enumerate(map(self._lab.occupant, buckets)):
            if labware:
                vessels[labware.kind] += (direction := cmath.rect(1, math.tau * index / len(buckets)))
                for _, well in self._lab.filled(labware.barcode):
                    load_g += (
                        direction * (float(well.volume_ul) + sum(c.mass_mg for c in well.contents)) / 1000
                    )
        allowed_g = self._lab.readings(device).get("max_imbalance_g") or 0
        lone = sorted(kind for kind, offset in vessels.items() if abs(offset) > 1e-6)
        if lone or abs(load_g) > allowed_g + 1e-9:
            why = f"nothing of its kind is opposite the {lone[0]}" if lone else f"by {abs(load_g):.3g} g"
            self._report.error(
                self._step,
                "precondition_failed",
                f"The rotor of {device.name} is unbalanced: {why}.",
                f"Put the same kind of labware opposite, within {allowed_g:g} g: give a counterweight.",
            )

    def _dosed(self, device: DevicePolicy, mass_mg: float) -> None:
        readings = self._lab.readings(device)
        if (left := readings.get("stock_mg")) is not None:
            readings["stock_mg"] = max(0, left - mass_mg)
            if mass_mg > left + 1e-9:
                message = f"{device.name} runs out of solid."
                self._report.error(
                    self._step, "precondition_failed", message, "Have it refilled, or dose less."
                )


def _liquids(well: Well | None) -> list[str | None]:
    return [each.substance for each in well.contents if each.volume_ul] if well else []
