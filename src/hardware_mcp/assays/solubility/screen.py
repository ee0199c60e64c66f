"""A screen's vials and temperatures, from the plan's keys `samples`, `replicates` and `temperatures`."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from hardware_mcp.assays.solubility import stock
from hardware_mcp.assays.solubility.keys import Replicates, Sample, Temperatures, points_of
from hardware_mcp.plugin import (
    AlreadyReported,
    CompiledSample,
    Design,
    Forecast,
    Place,
    PlanKeys,
    PlannedSample,
    Report,
    Rounds,
    WrittenPlan,
    WrittenStep,
    invalid,
    require_few_steps,
)

_STEPS = ("prepare_vials", "add_compound", "sample", "inject")


class ScreenKeys(PlanKeys):
    listed_under: ClassVar[dict[str, str]] = {
        "samples": "prepare_vials",
        "replicates": "prepare_vials",
        "temperatures": "heat_equilibrate",
    }
    samples: list[Sample] = []
    replicates: Replicates = 1
    """How many vials each sample gets."""
    temperatures: Temperatures | None = None
    """In degC. The steps from the first heat_equilibrate on repeat for each."""

    @classmethod
    def design(cls, plan: WrittenPlan) -> "Screen | None":
        keys = plan.heading
        assert isinstance(keys, cls)
        has_steps = any(each.name in _STEPS for each in (*plan.steps, *plan.cleanup))
        return Screen(plan, keys) if has_steps or keys.samples or keys.temperatures else None


@dataclass(frozen=True, kw_only=True)
class PlannedVial(PlannedSample):
    replicate: int
    keys: Sample


class Screen(Design):
    size_hint = "Use fewer samples, replicates or temperatures, or split it up."
    measuring_hint = "Add sample and inject, read_plate or image."

    def __init__(self, plan: WrittenPlan, keys: ScreenKeys) -> None:
        self._plan, self.keys = plan, keys
        self.preparing, self.dosing = plan.first("prepare_vials"), plan.first("add_compound")
        self.heating, self.sampling = plan.first("heat_equilibrate"), plan.first("sample")
        self.prepared_at = self.preparing.number if self.preparing else None
        self.sized_at = self.heating.number if self.heating else self.prepared_at
        solvents = _key(self.preparing, "solvents") or []
        only = solvents[0] if len(solvents) == 1 else None
        self._listed = [
            each.model_copy(update={"solvent": each.solvent or only})
            for each in keys.samples or [Sample(solvent=solvent) for solvent in solvents]
        ]
        self.sample_count = sum(map(self._replicates, self._listed))

    def _replicates(self, sample: Sample) -> int:
        return sample.replicates or _key(self.preparing, "replicates") or self.keys.replicates

    def rounds(self, report: Report) -> Rounds | None:
        """The vials share a heater, so different lists are merged."""
        self._require_sweepable(report)
        lists = [each.temperatures or self.keys.temperatures for each in self._listed or [Sample()]]
        first, merged = points_of(next(filter(None, lists), None)), set[float]()
        alike = True
        for each in {id(each): each for each in lists if each}.values():
            merged.update(points := points_of(each))
            alike &= points == first
            require_few_steps(max(len(merged), len(points)) * len(lists), self.size_hint)
        if first and self.heating is None:
            message = "The plan has temperatures, but no heat_equilibrate to repeat."
            report.error(None, "invalid_argument", message, "Add that step, or remove them.")
        if not (first and self.heating):
            return None
        return Rounds("temperature_c", self.heating.number, first if alike else sorted(merged))

    def _require_sweepable(self, report: Report) -> None:
        """A condition must not name a value that the vials never get."""
        sweep, step = self._plan.heading.sweep, self._plan.swept
        if not (sweep and step and step.name in ("prepare_vials", "add_compound")):
            return
        name = sweep.parameter
        if name == "replicates" or any(getattr(each, name, None) for each in self._listed):
            message = f"sweep: {name} is settled for each sample, so it cannot be swept."
        elif name in ("volume_ul", "mass_mg"):
            message = f"sweep: The rounds' {name} would add up in the same vials, so it cannot be swept."
        else:
            return
        report.error(step.number, "invalid_argument", message, "List a sample for each value.")

    @cached_property
    def samples(self) -> dict[str, PlannedVial]:
        vials, counts = {}, Counter[str]()
        for index, sample in enumerate(self._listed, 1):
            name = sample.name or sample.solvent or sample.compound or f"sample{index}"
            points = frozenset(points_of(sample.temperatures or self.keys.temperatures)) or None
            for replicate in range(1, self._replicates(sample) + 1):
                counts[name] += 1
                vials[f"{name}-{counts[name]}"] = PlannedVial(name, points, replicate=replicate, keys=sample)
        return vials

    def place(self, lab: Forecast) -> list[CompiledSample]:
        if self.preparing and self.preparing.keys is None:
            raise AlreadyReported
        if not self.samples:
            hint = "List samples, or give prepare_vials some solvents."
            raise invalid("The plan has no samples for this step to work on.", hint)
        named, sealed = _key(self.preparing, "labware"), _key(self.preparing, "sealed")
        rack, wells = stock.free_rack(lab, named, sealed, len(self.samples))
        placed = []
        for (id_, vial), well in zip(self.samples.items(), wells, strict=False):
            compound = stock.as_stocked(lab, vial.keys.compound or _key(self.dosing, "compound"))
            labels = {
                key: text for key, text in (("solvent", vial.keys.solvent), ("compound", compound)) if text
            }
            place = Place(labware=rack, well=well)
            placed.append(
                CompiledSample(id=id_, name=vial.name, replicate=vial.replicate, place=place, **labels)
            )
        return placed


def _key(step: WrittenStep | None, name: str) -> Any:
    return getattr(step and step.keys, name, None)
