"""What no single instrument can know: boiling solvents, liquids that must not meet, a rotor's balance."""

import cmath
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from hardware_mcp.model.errors import quoted
from hardware_mcp.model.inventory import Key, key
from hardware_mcp.model.labware import Kind
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.thermostat import Thermostat, hottest_c
from hardware_mcp.safety import chemistry
from hardware_mcp.safety.chemistry import ROOM_C
from hardware_mcp.safety.preconditions import Values
from hardware_mcp.safety.scene import HOPPER, ROTOR, Exposure, Finding, Scene, Vessel

REFUSED_WITHIN_K, WARNED_WITHIN_K = 5, 10
UNKNOWN_CHEMICAL = "unknown_chemical"
_OVERSHOOT_K = 2
"""A probe may read this much above its target without the device counting as hotter than that."""


def judge(scene: Scene, values: Values) -> Iterator[Finding]:
    yield from (Finding(*each, refuses=False) for each in scene.change.cautions)
    for name, added in scene.additions.items():
        yield from _mixed(scene, name, added)
    for exposure in scene.exposures:
        if thermostat := exposure.device.type.thermostat:
            yield from _heated(scene, exposure, thermostat, values)
    for barcode, liquids in scene.poured_while_warm.items():
        hint = f"{barcode} has come off a heater, and may still be that hot. Let it cool for some minutes."
        warm_c = round(scene.still_warm_c(barcode) or ROOM_C)
        found = _too_hot(barcode, scene.kind(barcode), sorted(liquids, key=str), warm_c)
        yield from (each._replace(hint=hint) for each in found if each.refuses)
    if scene.device and scene.spins:
        yield from _spun(scene, scene.device, float(values.get(scene.device.name, {}).get(ROTOR) or 0))
    if scene.device and scene.doses_mg:
        left_mg = values.get(scene.device.name, {}).get(HOPPER)
        if left_mg is not None and scene.doses_mg > float(left_mg) + 1e-9:
            message = f"{scene.device.name} runs out of solid."
            yield Finding("precondition_failed", message, "Have it refilled, or dose less.")


def _unjudged(name: str | None, why: str = "") -> Finding:
    why = why or "is not a chemical that the check knows, so its hazards were not judged"
    hint = "Check its boiling point and what it meets yourself, or book it under its chemical name."
    shown = quoted(name) if name else "A liquid with no name"
    return Finding(UNKNOWN_CHEMICAL, f"{shown} {why}.", hint, refuses=False)


def _mixed(scene: Scene, vessel: Key, added: set[str | None]) -> Iterator[Finding]:
    names = sorted(scene.mixture(vessel), key=str)
    if len(names) < 2:
        return
    alone = sum(map(bool, names)) < 2
    known = {name: each for name in names if name and not alone and (each := chemistry.identify(name))}
    yield from (_unjudged(name) for name in names if name is None or not (alone or name in known))
    for one, other in combinations(known, 2):
        if (one in added or other in added) and (result := chemistry.clash(known[one], known[other])):
            barcode, colon, position = vessel[1].partition(":")
            where = f"{scene.labware(barcode).barcode}:{position}" if colon else vessel[1]
            message = f"{one} and {other} would meet in {where}, and {result}."
            yield Finding("precondition_failed", message, "Keep them in separate vessels.")


def _heated(scene: Scene, exposure: Exposure, thermostat: Thermostat, values: Values) -> Iterator[Finding]:
    device, vessels = exposure.device, scene.heated(exposure)
    if not vessels:
        return
    readings, target_c = scene.readings(device, values), scene.target_c(device, values)
    if target_c is None and readings.get(thermostat.switch or "") is True:
        message = f"Nobody can tell to what temperature {device.name} would heat {vessels[0].barcode}."
        yield Finding("precondition_failed", message, "Set its temperature first, or switch it off.")
    # A block that has been switched off or turned down is still hot. What stands on it already is no hotter.
    probe_c = hottest_c(thermostat.probes, readings) if exposure.arrives else None
    still_hot = probe_c is not None and probe_c > (ROOM_C if target_c is None else target_c) + _OVERSHOOT_K
    hot_c = probe_c if still_hot else target_c
    if hot_c is None:
        return
    hint = f"{device.name} is still that hot. Let it cool first." if still_hot else None
    if exposure.arrives and not hint and thermostat.switch and readings.get(thermostat.switch) is None:
        hint = f"{device.name} cannot say whether it heats. Set its {thermostat.switch} to false first."
    for vessel in vessels:
        liquids = (c.substance for _, well in scene.wells(vessel) for c in well.contents if c.volume_ul)
        for finding in _too_hot(vessel.barcode, scene.kind(vessel.barcode), liquids, round(hot_c, 2)):
            yield finding._replace(hint=hint) if hint and finding.refuses else finding


def _too_hot(barcode: str, kind: Kind, liquids: Iterable[str | None], target_c: float) -> Iterator[Finding]:
    if kind.max_temperature_c is not None and target_c > kind.max_temperature_c:
        message = (
            f"{barcode} is rated for {kind.max_temperature_c:g} °C, and would be heated to {target_c:g} °C."
        )
        yield Finding("limit_exceeded", message, "Use other labware, or heat it less.")
    for name in dict.fromkeys(liquids):
        substance = chemistry.identify(name) if name else None
        if substance is None:
            yield _unjudged(name)
        elif substance.boiling_c is None:
            yield _unjudged(name, "is in a solvent that is not named, so its boiling point was not judged")
        elif target_c > ROOM_C:
            yield from _boiling(str(name), substance.boiling_c, barcode, target_c, kind.max_pressure_bar)


def _boiling(
    name: str, boils_c: float, barcode: str, target_c: float, rated_bar: float | None
) -> Iterator[Finding]:
    fact = f"{name} boils at {boils_c:.0f} °C, and would be heated to {target_c:g} °C in {barcode}"
    if rated_bar is not None:
        if (bar := chemistry.pressure_bar(boils_c, target_c)) > rated_bar:
            message = f"{fact}: up to {bar:.1f} bar, in vessels rated for {rated_bar:g}."
            yield Finding("limit_exceeded", message, "Heat it less, or use stronger vessels.")
        return
    refused = target_c > boils_c - REFUSED_WITHIN_K
    most_c = math.floor(boils_c - (REFUSED_WITHIN_K if refused else WARNED_WITHIN_K))
    hint = (
        f"Stay at or below {most_c} °C, or use sealed vials that are rated for pressure "
        "(`sealed: true` in prepare_vials)."
    )
    if refused:
        yield Finding("limit_exceeded", f"{fact}, which holds no pressure.", hint)
    elif target_c > boils_c - WARNED_WITHIN_K:
        yield Finding("near_boiling", f"{fact}, where it evaporates quickly.", hint, refuses=False)


def _spun(scene: Scene, device: DevicePolicy, allowed_g: float) -> Iterator[Finding]:
    """Empty vessels weigh what nobody has booked, so each kind must balance by itself."""
    buckets = [f"{device.name}/{name}" for name in device.type.files.capabilities.slots]
    vessels, load_g = defaultdict[str, complex](complex), 0j
    for index, bucket in enumerate(buckets):
        direction = cmath.rect(1, math.tau * index / len(buckets))
        occupants = scene.occupants(bucket)
        if key("slot", bucket) in scene.inventory.uncertain:
            message = f"It is uncertain what {bucket} holds, so the rotor may be unbalanced."
            yield Finding("precondition_failed", message, "An operator looks, and corrects the inventory.")
        for labware in occupants:
            vessels[labware.kind] += direction
            for _, well in scene.wells(Vessel(labware.barcode)):
                load_g += direction * (float(well.volume_ul) + sum(c.mass_mg for c in well.contents)) / 1000
    lone = sorted(kind for kind, offset in vessels.items() if abs(offset) > 1e-6)
    if lone or abs(load_g) > allowed_g + 1e-9:
        why = f"nothing of its kind is opposite the {lone[0]}" if lone else f"by {abs(load_g):.3g} g"
        yield Finding(
            "precondition_failed",
            f"The rotor of {device.name} is unbalanced: {why}.",
            f"Put the same kind of labware opposite, within {allowed_g:g} g: give a counterweight.",
        )
