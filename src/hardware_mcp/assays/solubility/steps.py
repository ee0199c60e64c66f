"""Operations on the plan's samples, one vial after another."""

from collections.abc import Callable, Iterator
from functools import partial

from hardware_mcp.assays.solubility import standards
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.inventory import Labware
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.plans.builder import Builder
from hardware_mcp.plans.compiled import Place, Vial
from hardware_mcp.plans.language import (
    AddCompound,
    Inject,
    OnLabware,
    PrepareVials,
    Sample,
    TakeSample,
)
from hardware_mcp.plans.steps import logistics, pipetting
from hardware_mcp.safety.chemistry import plain_name
from hardware_mcp.safety.inventory_draft import unmet

_LOAD = "An operator loads it, and books it with `hwmcp inventory`."


class Consequence(Exception):
    """The step cannot be compiled, for a reason that an earlier error gives."""


def prepare_vials(plan: Builder, step: PrepareVials) -> None:
    def fill(vial: Vial, sample: Sample) -> None:
        plan.bench.unfilled.add(vial.id)
        solvent = (
            vial.label("solvent")
            if step is plan.outline.preparing or len(step.solvents) != 1
            else step.solvents[0]
        )
        if solvent is None:
            hint = "Give the sample a solvent, or list just one under solvents."
            raise Refused("invalid_argument", f"The sample {vial.name} has no solvent.", hint=hint)
        if listed and plain_name(solvent) not in listed:
            message = f"The sample {vial.name} uses {quoted(solvent)}, which is not among solvents."
            raise Refused("invalid_argument", message, hint="List it there, or leave solvents out.")
        used.add(plain_name(solvent))
        volume_ul = (sample.volume_ul if step is plan.outline.preparing else None) or step.volume_ul
        source = partial(_stock, plan, solvent)
        labware = [source(0).labware, vial.place.labware]
        device = logistics.choose(plan, step, labware, pipetting.choose_for(volume_ul))
        pipetting.pipette(plan, device, source, vial.place, volume_ul)
        plan.bench.unfilled.discard(vial.id)

    listed, used = {plain_name(each): each for each in step.solvents}, set[str]()
    _each(plan, fill)
    for name in (name for plain, name in listed.items() if plain not in used):
        plan.warn("unused_solvent", f"No sample uses the solvent {name}.", "Add a sample, or take it out.")


def add_compound(plan: Builder, step: AddCompound) -> None:
    def dose(vial: Vial, sample: Sample) -> None:
        own = sample if plan.entry is plan.outline.dosing else Sample()
        compound, mass_mg = own.compound or step.compound, own.mass_mg or step.mass_mg
        if compound is None or mass_mg is None:
            message = f"add_compound needs {'compound' if compound is None else 'mass_mg'}."
            raise Refused("invalid_argument", message, hint="Give it here, or for each sample.")
        place = vial.place
        device = logistics.choose(plan, step, [place.labware], lambda d: bool(_as_fitted(plan, d, compound)))
        args = {
            "destination": place.labware,
            "destination_well": place.well,
            "substance": _as_fitted(plan, device, compound) or compound,
            "mass_mg": mass_mg,
        }
        logistics.ready(plan, device, "dose", [place.labware])
        logistics.invoke(plan, device, "dose", args, main=True, tolerance=step.tolerance_mg or mass_mg / 20)

    _each(plan, dose)


def sample(plan: Builder, step: TakeSample) -> None:
    def draw(vial: Vial, _: Sample) -> None:
        rack = vial.place.labware
        device = logistics.choose(plan, step, [rack])
        target = _fresh_well(plan, step, device, rack)
        logistics.ready(plan, device, "sample", [rack, target.labware])
        more = {}
        if heated := plan.bench.heated.get(rack):
            more["key"] = heated.key
            if not plan.lab.reaches(heated.device, plan.lab.labware(rack).slot):
                del more["key"]
                message = f"{rack} has left {heated.device.name}, and is no longer at temperature."
                plan.warn("off_temperature", message, "Sample it where it is heated, or set max_delay_s.")
        args = pipetting.well_to_well(vial.place, target, step.volume_ul)
        logistics.invoke(plan, device, "sample", args, main=True, aliquot=target, **more)
        plan.bench.aliquots[vial.id] = target

    _each(plan, draw)


def inject(plan: Builder, step: Inject) -> None:
    def analyse(vial: Vial, _: Sample) -> None:
        plan.bench.measured.add(vial.id)
        place = plan.bench.aliquots.get(vial.id)
        if place is None and (first := plan.outline.sampling) and first.number < plan.entry.number:
            raise unmet(f"No aliquot of {vial.name} has been taken.", "See the sample step.")
        place = place or vial.place
        device = logistics.choose(plan, step, [place.labware])
        logistics.ready(plan, device, "inject", [place.labware])
        args = {"source": place.labware, "source_well": place.well, "volume_ul": step.volume_ul}
        standards.before_sample(plan, step, device)
        logistics.invoke(plan, device, "inject", args, main=True, aliquot=place)
        standards.after_sample(plan, step, device)

    _each(plan, analyse)
    standards.controls(plan, step)


def labware_if_any(plan: Builder, step: OnLabware) -> str | None:
    if step.labware is not None:
        plan.bench.labware = plan.lab.barcode(step.labware)
    elif plan.outline.vials or plan.bench.vials:
        return _vials(plan)[0].place.labware
    return plan.bench.labware


def _each(plan: Builder, work: Callable[[Vial, Sample], None]) -> None:
    for vial in _vials(plan):
        wanted = plan.outline.wanted.get(vial.id)
        if plan.sweep_c is None or not wanted or plan.sweep_c in (wanted.temperatures or [plan.sweep_c]):
            plan.begin(vial)
            try:
                work(vial, wanted.sample if wanted else Sample())
            except Refused as refusal:
                plan.refuse(refusal)


def _vials(plan: Builder) -> list[Vial]:
    """They get their places when a step first needs them."""
    outline = plan.outline
    if plan.bench.vials is None:
        plan.bench.vials = []
        if outline.prepared_at and not outline.preparing:
            raise Consequence
        if not outline.vials:
            hint = "List samples, or give prepare_vials some solvents."
            raise Refused("invalid_argument", "The plan has no samples for this step to work on.", hint=hint)
        rack, wells = _rack(plan, outline.preparing or PrepareVials(), len(outline.vials))
        compound = getattr(outline.dosing and outline.dosing.step, "compound", None)
        for wanted, well in zip(outline.vials, wells, strict=False):
            plan.lab.vials[rack, well] = vial = Vial(
                id=wanted.id,
                sample=wanted.name,
                replicate=wanted.replicate,
                place=Place(labware=rack, well=well),
                solvent=wanted.sample.solvent,
                compound=_as_stocked(plan, wanted.sample.compound or compound),
            )
            plan.bench.vials.append(vial)
    if not plan.bench.vials:
        raise Consequence
    return plan.bench.vials


def _rack(plan: Builder, step: PrepareVials, count: int) -> tuple[str, list[str]]:
    lab = plan.lab

    def sealed(labware: Labware) -> bool:
        return lab.kind(labware.barcode).max_pressure_bar is not None

    racks = [each for _, each in lab.books.all("labware") if each.slot and each.kind in lab.lab.kinds]
    if step.labware in lab.lab.kinds:
        racks = [each for each in racks if each.kind == step.labware]
    elif step.labware is not None:
        racks = [lab.labware(lab.barcode(step.labware))]
    else:
        racks = [each for each in racks if lab.kind(each.barcode).form == "vial_rack"]
    for rack in sorted((each for each in racks if step.sealed in (None, sealed(each))), key=sealed):
        if len(wells := list(_empty_wells(plan, rack.barcode))) >= count:
            return rack.barcode, wells
    kind = {None: "", True: "sealed ", False: "open "}[step.sealed]
    what = f"{step.labware} does not have" if step.labware else "No rack in a slot has"
    raise unmet(f"{what} {count} empty {kind}vials.", _LOAD)


def _empty_wells(plan: Builder, barcode: str, start: int = 0) -> Iterator[str]:
    lab = plan.lab
    wells = lab.kind(barcode).wells()[start:]
    return (well for well in wells if not lab.well(barcode, well) and lab.certain(barcode, well))


def _fresh_well(plan: Builder, step: TakeSample, sampler: DevicePolicy, rack: str) -> Place:
    lab, cursors = plan.lab, plan.bench.cursors
    if step.destination:
        options = [lab.barcode(step.destination)]
    else:
        held = (each for device in (*lab.of_class("hplc"), sampler) for each in lab.held_by(device))
        options = [each for each in held if each != rack and lab.kind(each).form in ("plate", "vial_rack")]
    for barcode in options:
        for well in _empty_wells(plan, barcode, cursors.get(barcode, 0)):
            cursors[barcode] = lab.kind(barcode).wells().index(well) + 1
            return Place(labware=barcode, well=well)
    where = step.destination or f"the HPLC, or within reach of {sampler.name}"
    raise unmet(f"There are too few empty wells for the aliquots in {where}.", f"Name a destination. {_LOAD}")


def _stock(plan: Builder, solvent: str, volume_ul: float) -> Place:
    """A well that holds that solvent and nothing else."""
    lab, bench = plan.lab, plan.bench
    if bench.stock is None:
        bench.stock = {}
        for name, well in lab.books.all("well"):
            barcode, _, position = name.partition(":")
            labware, names = (
                lab.labware(barcode),
                {plain_name(each.substance or "") for each in well.contents},
            )
            usable = labware.slot and labware.kind in lab.lab.kinds and lab.kind(barcode).form != "waste"
            if usable and len(names) == 1 and well.volume_ul and (labware.barcode, position) not in lab.vials:
                bench.stock.setdefault(names.pop(), []).append(Place(labware=labware.barcode, well=position))
        for found in bench.stock.values():
            found.sort(key=lambda each: lab.kind(each.labware).form != "reservoir")
    if (places := bench.stock.get(plain_name(solvent))) is None:
        # No "did you mean": the nearest name to ethanol is methanol.
        stocked = ", ".join(sorted(filter(None, bench.stock))[:20]) or "nothing"
        raise unmet(f"The inventory has no stock of {quoted(solvent)}.", f"It has {stocked}. {_LOAD}")
    for place in places:
        well = lab.well(place.labware, place.well)
        if well and well.volume_ul >= volume_ul - 1e-6 and lab.certain(place.labware, place.well):
            return place
    raise unmet(f"There is too little {solvent}: the stock runs out before every vial is filled.", _LOAD)


def _as_stocked(plan: Builder, compound: str | None) -> str | None:
    """The spelling under which it will be booked."""
    names = (_as_fitted(plan, each, compound) for each in plan.lab.of_class("solid_doser") if compound)
    return next(filter(None, names), compound)


def _as_fitted(plan: Builder, doser: DevicePolicy, compound: str) -> str | None:
    """That doser's own name for the compound. None if it only has others."""
    limit, fitted = doser.hard_limits.get("dose.substance"), plan.lab.readings(doser).get("substance")
    names = [fitted] if fitted else (limit and limit.allowed) or [compound]
    return next((str(each) for each in names if plain_name(str(each)) == plain_name(compound)), None)
