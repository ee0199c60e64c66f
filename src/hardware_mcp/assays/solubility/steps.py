"""Operations on the screen's samples, one vial after another."""

from functools import partial

from hardware_mcp.assays.solubility import stock
from hardware_mcp.assays.solubility.keys import Calibration, Replicates, Sample
from hardware_mcp.assays.solubility.screen import Screen
from hardware_mcp.assays.solubility.standards import Standards
from hardware_mcp.plugin import (
    CompiledSample,
    CompiledStep,
    DevicePolicy,
    Flag,
    Label,
    Labels,
    Microlitres,
    Milligrams,
    Move,
    Operation,
    Place,
    PlanBuilder,
    can_pipette,
    invalid,
    pipette,
    plain_name,
    portions,
    quoted,
    unmet,
    well_to_well,
)


class _VialOperation(Operation):
    per_sample, assay = True, "solubility"


class PrepareVials(_VialOperation):
    """Fill one empty vial per sample and replicate with its solvent."""

    position, classes, prepares_samples = 10, ("liquid_handler",), True
    solvents: Labels = []
    """With no samples, each is one."""
    volume_ul: Microlitres = 2000
    replicates: Replicates | None = None
    sealed: Flag | None = None
    """Whether the vials are closed and rated for pressure."""
    labware: Label | None = None
    """The barcode or kind of the rack."""

    def compile(self, plan: PlanBuilder) -> None:
        def fill(vial: CompiledSample) -> None:
            solvent = vial.label("solvent") if is_first or len(self.solvents) != 1 else self.solvents[0]
            if solvent is None:
                hint = "Give the sample a solvent, or list just one under solvents."
                raise invalid(f"The sample {vial.name} has no solvent.", hint)
            if listed and plain_name(solvent) not in listed:
                message = f"The sample {vial.name} uses {quoted(solvent)}, which is not among solvents."
                raise invalid(message, "List it there, or leave solvents out.")
            used.add(plain_name(solvent))
            volume_ul = (_keys_of(plan, vial).volume_ul if is_first else None) or self.volume_ul
            source = partial(plan.notes(stock.Solvents).source, plan.lab, solvent)
            device = plan.choose_device([source(0).labware, vial.place.labware], can_pipette(volume_ul))
            for portion_ul in portions(plan, device, volume_ul):
                start, end = source(portion_ul), vial.place
                pipette(plan, device, [Move(start.labware, start.well, end.labware, end.well, portion_ul)])

        is_first = plan.step_number == plan.design.prepared_at
        listed, used = {plain_name(each): each for each in self.solvents}, set[str]()
        plan.for_each_sample(fill)
        for name in (name for plain, name in listed.items() if plain not in used):
            plan.warn(
                "unused_solvent", f"No sample uses the solvent {name}.", "Add a sample, or take it out."
            )


class AddCompound(_VialOperation):
    """Dose a solid into every vial."""

    position, classes = 20, ("solid_doser",)
    compound: Label | None = None
    mass_mg: Milligrams | None = None
    tolerance_mg: Milligrams | None = None
    """Default: 5%."""

    def compile(self, plan: PlanBuilder) -> None:
        plan.for_each_sample(partial(self._dose, plan))

    def _dose(self, plan: PlanBuilder, vial: CompiledSample) -> None:
        first = _screen(plan).dosing
        own = _keys_of(plan, vial) if first and first.number == plan.step_number else Sample()
        compound, mass_mg = own.compound or self.compound, own.mass_mg or self.mass_mg
        if compound is None or mass_mg is None:
            message = f"add_compound needs {'compound' if compound is None else 'mass_mg'}."
            raise invalid(message, "Give it here, or for each sample.")
        rack = vial.place.labware
        device = plan.choose_device([rack], lambda each: bool(stock.as_fitted(plan.lab, each, compound)))
        substance = stock.as_fitted(plan.lab, device, compound) or compound
        args = {"destination": rack, "destination_well": vial.place.well, "substance": substance}
        plan.load(device, [rack], "dose")
        plan.invoke(device, "dose", {**args, "mass_mg": mass_mg}, tolerance=self.tolerance_mg or mass_mg / 20)


class _WellsLookedAt(dict[str, int]):
    """By barcode, how many of its wells have been looked at for aliquots."""


class TakeSample(_VialOperation):
    """Draw an aliquot from every vial into a fresh well."""

    position, classes = 50, ("sampler",)
    volume_ul: Microlitres = 50
    destination: Label | None = None
    """A barcode. Default: labware in the HPLC."""

    def compile(self, plan: PlanBuilder) -> None:
        plan.for_each_sample(partial(self._draw, plan))

    def _draw(self, plan: PlanBuilder, vial: CompiledSample) -> None:
        rack = vial.place.labware
        device = plan.choose_device([rack])
        target = self._fresh_well(plan, device, rack)
        plan.load(device, [rack, target.labware], "sample")
        heated = plan.setpoints.get(rack)
        heater = plan.lab.device(heated.device) if heated and heated.device else None
        if heater and not plan.lab.reaches(heater, plan.lab.labware(rack).slot):
            message = f"{rack} has left {heater.name}, and is no longer at temperature."
            plan.warn("off_temperature", message, "Sample it where it is heated, or set max_delay_s.")
            heated = None
        args = well_to_well(vial.place, target, self.volume_ul)
        plan.invoke(device, "sample", args, portion=target, key=heated)
        plan.portions[vial.id] = target

    def _fresh_well(self, plan: PlanBuilder, sampler: DevicePolicy, rack: str) -> Place:
        lab, looked_at = plan.lab, plan.notes(_WellsLookedAt)
        if self.destination:
            options = [lab.barcode(self.destination)]
        else:
            held = (each for device in (*lab.of_class("hplc"), sampler) for each in lab.held_by(device))
            options = [
                each for each in held if each != rack and lab.kind(each).form in ("plate", "vial_rack")
            ]
        for barcode in options:
            for well in stock.empty_wells(lab, barcode, looked_at.get(barcode, 0)):
                looked_at[barcode] = lab.kind(barcode).wells().index(well) + 1
                return Place(labware=barcode, well=well)
        where = self.destination or f"the HPLC, or within reach of {sampler.name}"
        hint = f"Name a destination. {stock.LOAD_HINT}"
        raise unmet(f"There are too few empty wells for the aliquots in {where}.", hint)

    @classmethod
    def take_over(cls, plan: PlanBuilder, done: CompiledStep) -> None:
        if done.sample and done.portion:
            plan.portions[done.sample] = done.portion


class Inject(_VialOperation):
    """Analyse every vial's last aliquot."""

    position, classes = 60, ("hplc",)
    volume_ul: Microlitres = 5
    calibration: Calibration | None = None
    """Concentrations need it."""

    def compile(self, plan: PlanBuilder) -> None:
        def analyse(vial: CompiledSample) -> None:
            plan.measured.add(vial.id)
            place, sampling = plan.portions.get(vial.id), _screen(plan).sampling
            if place is None and sampling and sampling.number < plan.step_number:
                raise unmet(f"No aliquot of {vial.name} has been taken.", "See the sample step.")
            place = place or vial.place
            device = plan.choose_device([place.labware])
            plan.load(device, [place.labware], "inject")
            standards.before_sample(device)
            source = {"source": place.labware, "source_well": place.well}
            plan.invoke(device, "inject", {**source, "volume_ul": self.volume_ul}, portion=place)
            standards.after_sample(device)

        standards = Standards(plan, self.calibration, self.volume_ul, self.args)
        plan.for_each_sample(analyse)
        standards.controls()

    @classmethod
    def take_over(cls, plan: PlanBuilder, done: CompiledStep) -> None:
        if done.sample and done.name == "inject":
            plan.measured.add(done.sample)


def _screen(plan: PlanBuilder) -> Screen:
    assert isinstance(plan.design, Screen)
    return plan.design


def _keys_of(plan: PlanBuilder, vial: CompiledSample) -> Sample:
    """A vial that is taken over from an earlier plan has none."""
    planned = _screen(plan).samples.get(vial.id)
    return planned.keys if planned else Sample()
