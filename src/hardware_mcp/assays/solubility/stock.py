"""Finds racks, solvents and compounds in the lab as it will be."""

from collections.abc import Iterator

from hardware_mcp.plugin import DevicePolicy, Forecast, Labware, Place, plain_name, quoted, unmet

LOAD_HINT = "An operator loads it, and books it with `hwmcp inventory`."


def free_rack(lab: Forecast, named: str | None, sealed: bool | None, count: int) -> tuple[str, list[str]]:
    """Its barcode and its empty wells. `named` is a barcode or a kind."""

    def is_sealed(labware: Labware) -> bool:
        return lab.kind(labware.barcode).max_pressure_bar is not None

    racks = [each for _, each in lab.inventory.all("labware") if each.slot and each.kind in lab.policy.kinds]
    if named in lab.policy.kinds:
        racks = [each for each in racks if each.kind == named]
    elif named is not None:
        racks = [lab.labware(lab.barcode(named))]
    else:
        racks = [each for each in racks if lab.kind(each.barcode).form == "vial_rack"]
    for rack in sorted((each for each in racks if sealed in (None, is_sealed(each))), key=is_sealed):
        if len(wells := list(empty_wells(lab, rack.barcode))) >= count:
            return rack.barcode, wells
    kind = {None: "", True: "sealed ", False: "open "}[sealed]
    what = f"{named} does not have" if named else "No rack in a slot has"
    raise unmet(f"{what} {count} empty {kind}vials.", LOAD_HINT)


def empty_wells(lab: Forecast, barcode: str, start: int = 0) -> Iterator[str]:
    wells = lab.kind(barcode).wells()[start:]
    return (well for well in wells if not lab.well(barcode, well) and lab.certain(barcode, well))


class Solvents:
    """The wells that hold one solvent and nothing else, as they are when the plan first needs one."""

    _places: dict[str, list[Place]] | None = None

    def source(self, lab: Forecast, solvent: str, volume_ul: float) -> Place:
        if self._places is None:
            self._places = _pure_wells(lab)
        places = self._places.get(plain_name(solvent))
        if places is None:
            # No "did you mean": the nearest name to ethanol is methanol.
            stocked = ", ".join(sorted(filter(None, self._places))[:20]) or "nothing"
            raise unmet(f"The inventory has no stock of {quoted(solvent)}.", f"It has {stocked}. {LOAD_HINT}")
        for place in places:
            well = lab.well(place.labware, place.well)
            if well and well.volume_ul >= volume_ul - 1e-6 and lab.certain(place.labware, place.well):
                return place
        raise unmet(
            f"There is too little {solvent}: the stock runs out before every vial is filled.", LOAD_HINT
        )


def _pure_wells(lab: Forecast) -> dict[str, list[Place]]:
    found: dict[str, list[Place]] = {}
    for name, well in lab.inventory.all("well"):
        barcode, _, position = name.partition(":")
        labware = lab.labware(barcode)
        names = {plain_name(each.substance or "") for each in well.contents if each.unit or not each.is_label}
        usable = labware.slot and labware.kind in lab.policy.kinds and lab.kind(barcode).form != "waste"
        if usable and len(names) == 1 and well.volume_ul and (labware.barcode, position) not in lab.samples:
            found.setdefault(names.pop(), []).append(Place(labware=labware.barcode, well=position))
    for places in found.values():
        places.sort(key=lambda each: lab.kind(each.labware).form != "reservoir")
    return found


def as_stocked(lab: Forecast, compound: str | None) -> str | None:
    """The spelling under which it will be booked."""
    names = (as_fitted(lab, each, compound) for each in lab.of_class("solid_doser") if compound)
    return next(filter(None, names), compound)


def as_fitted(lab: Forecast, doser: DevicePolicy, compound: str) -> str | None:
    """That doser's own name for the compound. None if it only has others."""
    limit, fitted = doser.hard_limits.get("dose.substance"), lab.readings(doser).get("substance")
    names = [fitted] if fitted else (limit and limit.allowed) or [compound]
    return next((str(each) for each in names if plain_name(str(each)) == plain_name(compound)), None)
