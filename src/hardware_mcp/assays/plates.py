"""Operations on whole labware."""

from hardware_mcp.plugin import (
    DevicePolicy,
    Label,
    LabwareOperation,
    Nanometres,
    PlanBuilder,
    Rpm,
    Seconds,
    Slot,
    within_limit,
)


class Centrifuge(LabwareOperation):
    """Spin, if the rotor is balanced."""

    position, classes = 40, ("centrifuge",)
    speed_rpm: Rpm
    duration_s: Seconds
    counterweight: Label | None = None
    """The barcode of what goes opposite."""

    def compile(self, plan: PlanBuilder) -> None:
        lab, barcode = plan.lab, plan.require_labware(self.labware)
        device = plan.choose_device(
            [barcode], lambda each: within_limit(each, "spin.speed_rpm", self.speed_rpm)
        )
        buckets = lab.own_slots(device)
        load = [barcode, *([lab.barcode(self.counterweight)] if self.counterweight else [])]

        def faces_labware(slot: Slot) -> bool:
            return lab.occupant(buckets[buckets.index(slot) - len(buckets) // 2]) is not None

        for each in load:
            if not lab.reaches(device, lab.labware(each).slot):
                plan.move(each, sorted(buckets, key=faces_labware, reverse=True), device.name, load)
        plan.invoke(device, "spin", {"speed_rpm": self.speed_rpm, "duration_s": self.duration_s})


class MovePlate(LabwareOperation):
    """Move labware."""

    position, classes = 71, ("robot_arm",)
    to: Label
    """A slot, a device or a storage."""

    def compile(self, plan: PlanBuilder) -> None:
        barcode, owner = plan.require_labware(self.labware), self.to.casefold() + "/"
        slots = [each for name, each in plan.lab.policy.slots.items() if name.startswith(owner)]
        slots = slots or [plan.lab.slot(self.to)]
        if plan.lab.labware(barcode).slot in [each.name for each in slots]:
            plan.hold(f"{barcode} is in {self.to} already", 0)
        else:
            plan.move(barcode, slots, self.to, arms=[plan.choose_device()] if self.device else [], main=True)


class Peel(LabwareOperation):
    """Peel now. Other operations peel by themselves, when they need to."""

    position, classes = 72, ("plate_peeler",)

    def compile(self, plan: PlanBuilder) -> None:
        barcode = plan.require_labware(self.labware)
        plan.peel(plan.choose_device([barcode]), barcode)


class ReadPlate(LabwareOperation):
    """Read absorbance."""

    position, classes = 73, ("plate_reader",)
    wavelength_nm: Nanometres

    def compile(self, plan: PlanBuilder) -> None:
        def fits(device: DevicePolicy) -> bool:
            return within_limit(device, "read_absorbance.wavelength_nm", self.wavelength_nm)

        barcode = plan.require_labware(self.labware)
        plan.mark_measured(barcode)
        device = plan.choose_device([barcode], fits)
        plan.load(device, [barcode], "read_absorbance")
        plan.invoke(device, "read_absorbance", {"wavelength_nm": self.wavelength_nm})
