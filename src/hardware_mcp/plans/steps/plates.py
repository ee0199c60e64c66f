"""Operations on whole labware."""

from hardware_mcp.assays.solubility.steps import labware_if_any
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.labware import Slot, well_name
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.plans.builder import Builder
from hardware_mcp.plans.compiled import Place
from hardware_mcp.plans.language import (
    Centrifuge,
    Image,
    MovePlate,
    OnLabware,
    Peel,
    ReadPlate,
    Transfer,
)
from hardware_mcp.plans.steps import logistics, pipetting
from hardware_mcp.safety.wells import rounds


def transfer(plan: Builder, step: Transfer) -> None:
    def place(barcode: str, well: str | None) -> Place:
        return Place(labware=barcode, well=well_name(plan.lab.kind(barcode), well, barcode))

    source, destination = plan.lab.barcode(step.source), plan.lab.barcode(step.destination)
    given = {"source_well": step.source_well, "destination_well": step.destination_well}
    pairs = [
        (place(source, each.get("source_well")), place(destination, each.get("destination_well")))
        for each in rounds(list(given), {name: ",".join(wells) for name, wells in given.items() if wells})
    ]
    plan.bench.labware = destination
    device = logistics.choose(plan, step, [source, destination], pipetting.choose_for(step.volume_ul))
    for start, target in pairs:
        pipetting.pipette(plan, device, start, target, step.volume_ul)


def move_plate(plan: Builder, step: MovePlate) -> None:
    barcode, owner = _labware(plan, step), step.to.casefold() + "/"
    slots = [each for name, each in plan.lab.lab.slots.items() if name.startswith(owner)] or [
        plan.lab.slot(step.to)
    ]
    if plan.lab.labware(barcode).slot in [each.name for each in slots]:
        plan.pause("hold", None, f"{barcode} is in {step.to} already", main=True)
    else:
        arms = [logistics.choose(plan, step, [])] if step.device else []
        logistics.move(plan, barcode, slots, step.to, arms=arms, main=True)


def peel(plan: Builder, step: Peel) -> None:
    barcode = _labware(plan, step)
    logistics.peel(plan, logistics.choose(plan, step, [barcode]), barcode, main=True)


def read_plate(plan: Builder, step: ReadPlate) -> None:
    def fits(device: DevicePolicy) -> bool:
        return logistics.within(device, "read_absorbance.wavelength_nm", step.wavelength_nm)

    barcode = _labware(plan, step)
    _measure(plan, barcode)
    device = logistics.choose(plan, step, [barcode], fits)
    logistics.ready(plan, device, "read_absorbance", [barcode])
    logistics.invoke(plan, device, "read_absorbance", {"wavelength_nm": step.wavelength_nm}, main=True)


def image(plan: Builder, step: Image) -> None:
    """With no labware in the plan, it images whatever is on the stage."""
    barcode = labware_if_any(plan, step)
    device = logistics.choose(plan, step, [barcode] if barcode else [])
    if barcode:
        _measure(plan, barcode)
        # A stage is homed before the plate is on it.
        logistics.enable(plan, device, "autofocus" if step.autofocus else "acquire_image", {})
        logistics.ready(plan, device, "acquire_image", [barcode])
    if step.autofocus:
        logistics.invoke(plan, device, "autofocus", {}, main=False)
    logistics.invoke(plan, device, "acquire_image", {}, main=True)


def centrifuge(plan: Builder, step: Centrifuge) -> None:
    lab, barcode = plan.lab, _labware(plan, step)
    device = logistics.choose(
        plan, step, [barcode], lambda d: logistics.within(d, "spin.speed_rpm", step.speed_rpm)
    )
    buckets = lab.own_slots(device)
    load = [barcode, *([lab.barcode(step.counterweight)] if step.counterweight else [])]

    def faces_labware(slot: Slot) -> bool:
        return lab.occupant(buckets[buckets.index(slot) - len(buckets) // 2]) is not None

    for each in load:
        if not lab.reaches(device, lab.labware(each).slot):
            logistics.move(plan, each, sorted(buckets, key=faces_labware, reverse=True), device.name, load)
    logistics.invoke(
        plan, device, "spin", {"speed_rpm": step.speed_rpm, "duration_s": step.duration_s}, main=True
    )


def _labware(plan: Builder, step: OnLabware) -> str:
    if (barcode := labware_if_any(plan, step)) is None:
        raise Refused("invalid_argument", f"{plan.entry.name} needs labware.", hint="Give a barcode.")
    return barcode


def _measure(plan: Builder, barcode: str) -> None:
    for vial in plan.bench.vials or ():
        if barcode in (vial.place.labware, plan.bench.aliquots.get(vial.id, vial.place).labware):
            plan.bench.measured.add(vial.id)
