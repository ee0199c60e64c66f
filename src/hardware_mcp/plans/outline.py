"""The order in which a plan's steps are compiled: its dependencies, samples and sweep."""

import heapq
from collections import Counter
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.plans.language import (
    MAX_STEPS,
    Operation,
    PrepareVials,
    Sample,
    Span,
    Temperatures,
)
from hardware_mcp.plans.parser import Entry, Plan
from hardware_mcp.plans.report import Report


@dataclass(frozen=True)
class Wanted:
    """A vial that the plan asks for."""

    id: str
    name: str
    replicate: int
    sample: Sample
    temperatures: frozenset[float] | None
    """The points of the sweep at which it is sampled. None: all."""


class Outline:
    """Raises Refused, before anything is expanded, if the plan is too large."""

    def __init__(self, plan: Plan, report: Report) -> None:
        self.plan, self._report = plan, report
        self.ids: dict[str, int] = {}
        for entry in (*plan.entries, *plan.cleanup):
            if entry.id and self.ids.setdefault(entry.id, entry.number) != entry.number:
                message = f"Step {self.ids[entry.id]} already has the id {quoted(entry.id)}."
                report.error(entry.number, "invalid_argument", message, "Give each step its own.")
        self.after = {entry.number: self._after(entry) for entry in plan.entries}
        for entry in (each for each in plan.cleanup if each.step and each.step.after is not None):
            message = "The steps of cleanup run in their order, after all others."
            report.error(entry.number, "invalid_argument", message, "Remove after.")
        first = plan.first("prepare_vials")
        self.preparing = first.step if first and isinstance(first.step, PrepareVials) else None
        self.prepared_at = first.number if first else None
        self.heating, self.dosing = plan.first("heat_equilibrate"), plan.first("add_compound")
        self.sampling = plan.first("sample")
        samples = self._samples()
        self.temperatures = self._sweep(samples)
        order = self._order()
        start = self.heating.number if self.heating and self.temperatures else len(order) + 1
        self.once = [each for each in order if each.number < start]
        self.repeated = [each for each in order if each.number >= start]
        for each in self.once:
            if any(number >= start for number in self.after[each.number]):
                message = "It comes before the sweep, so it cannot follow a step that repeats."
                report.error(each.number, "invalid_argument", message, "Move it, or change after.")
        self._require_small(sum(map(self._replicates, samples)))
        self.vials = self._vials(samples)
        self.wanted = {each.id: each for each in self.vials}
        self.devices: dict[str, int] = {}
        """Those that are named, casefolded, each with the first step that does."""
        self.classes: set[str] = set()
        """Those that operations may call on."""
        self.may_change_device = plan.heading.on_failure == "other_device"
        for entry in (*plan.entries, *plan.cleanup):
            if device := getattr(entry.step, "device", None):
                self.devices.setdefault(device.casefold(), entry.number)
            if isinstance(entry.step, Operation):
                self.classes |= {*entry.step.classes, "robot_arm", "plate_peeler"}
            self.may_change_device |= bool(entry.step and entry.step.on_failure == "other_device")

    def number(self, reference: str | int) -> int:
        number = self.ids.get(reference) if isinstance(reference, str) else reference
        if number is None or not 1 <= number <= len(self.plan.entries) + len(self.plan.cleanup):
            hint = f"Give a step's number or id. Ids: {suggest(str(reference), islice(self.ids, 200))}"
            raise Refused("not_found", f"The plan has no step {quoted(reference)}.", hint=hint)
        return number

    def _after(self, entry: Entry) -> set[int]:
        if entry.step is None or entry.step.after is None:
            return {entry.number - 1} - {0}
        numbers = set()
        for reference in entry.step.after:
            try:
                if (number := self.number(reference)) > len(self.plan.entries):
                    raise Refused(
                        "invalid_argument", "It cannot follow a step of cleanup.", hint="Change after."
                    )
                numbers.add(number)
            except Refused as refusal:
                self._report.error(entry.number, refusal.code, refusal.message, refusal.hint)
        return numbers

    def _order(self) -> list[Entry]:
        """As written, but for a step that follows a later one."""
        sorter, ready, order = TopologicalSorter(self.after), list[int](), []
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1][1:]
            message = f"These steps wait for each other: {', '.join(map(str, sorted(cycle)[:20]))}."
            hint = "Change after. A step without it follows the one before."
            self._report.error(min(cycle), "invalid_argument", message, hint)
            return self.plan.entries
        while sorter.is_active():
            for number in sorter.get_ready():
                heapq.heappush(ready, number)
            sorter.done(number := heapq.heappop(ready))
            order.append(self.plan.entries[number - 1])
        return order

    def _samples(self) -> list[Sample]:
        solvents = self.preparing.solvents if self.preparing else []
        samples = self.plan.heading.samples or [Sample(solvent=each) for each in solvents]
        only = solvents[0] if len(solvents) == 1 else None
        return [each.model_copy(update={"solvent": each.solvent or only}) for each in samples]

    def _replicates(self, sample: Sample) -> int:
        of_step = self.preparing and self.preparing.replicates
        return sample.replicates or of_step or self.plan.heading.replicates

    def _sweep(self, samples: list[Sample]) -> list[float]:
        """The vials share a heater, so different lists are merged."""
        given = [each.temperatures or self.plan.heading.temperatures for each in samples or [Sample()]]
        first, merged = _points(next(filter(None, given), None)), set[float]()
        alike = True
        for each in {id(each): each for each in given if each}.values():
            merged.update(points := _points(each))
            alike &= points == first
            self._require_within(max(len(merged), len(points)) * len(given))
        if first and self.heating is None:
            message = "The plan has temperatures, but no heat_equilibrate to repeat."
            self._report.error(None, "invalid_argument", message, "Add that step, or remove them.")
        return first if alike else sorted(merged)

    def _require_small(self, vials: int) -> None:
        def size(entries: list[Entry]) -> int:
            steps = (each.step for each in entries)
            return sum(
                max(vials, 1) if isinstance(each, Operation) and each.per_vial else 1 for each in steps
            )

        self._require_within(max(vials, size(self.once) + size(self.repeated) * len(self.temperatures)))

    @staticmethod
    def _require_within(steps: int) -> None:
        if steps > MAX_STEPS:
            raise Refused(
                "limit_exceeded",
                f"The plan would have at least {steps} steps, and at most {MAX_STEPS} are allowed.",
                hint="Use fewer samples, replicates or temperatures, or split it up.",
            )

    def _vials(self, samples: list[Sample]) -> list[Wanted]:
        vials, counts = [], Counter[str]()
        for index, sample in enumerate(samples, 1):
            name = sample.name or sample.solvent or sample.compound or f"sample{index}"
            points = frozenset(_points(sample.temperatures or self.plan.heading.temperatures)) or None
            for replicate in range(1, self._replicates(sample) + 1):
                counts[name] += 1
                vials.append(Wanted(f"{name}-{counts[name]}", name, replicate, sample, points))
        return vials


def _points(temperatures: Temperatures | None) -> list[float]:
    return temperatures.points() if isinstance(temperatures, Span) else temperatures or []
