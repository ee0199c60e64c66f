"""The order in which a plan's steps are compiled: its dependencies, samples and sweep."""

import heapq
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.plans.design import Design, require_few_steps
from hardware_mcp.plans.language import OperationKeys, WrittenPlan, WrittenStep
from hardware_mcp.plans.report import Report


class Outline:
    """Raises Refused, before anything is expanded, if the plan is too large."""

    def __init__(self, plan: WrittenPlan, design: Design, report: Report) -> None:
        self.plan, self.design, self._report = plan, design, report
        self.ids: dict[str, int] = {}
        for step in (*plan.steps, *plan.cleanup):
            if step.id and self.ids.setdefault(step.id, step.number) != step.number:
                message = f"Step {self.ids[step.id]} already has the id {quoted(step.id)}."
                report.error(step.number, "invalid_argument", message, "Give each step its own.")
        self.after = {step.number: self._after(step) for step in plan.steps}
        for step in (each for each in plan.cleanup if each.keys and each.keys.after is not None):
            message = "The steps of cleanup run in their order, after all others."
            report.error(step.number, "invalid_argument", message, "Remove after.")
        self.rounds = design.rounds(report)
        """The design's own sweep. The values of the key `sweep` wait for the devices' units."""
        if self.rounds and plan.swept:
            message = f"The plan sweeps {self.rounds.parameter} already, and can have only one sweep."
            report.error(None, "invalid_argument", message, "Remove one of the two.")
        order = self._order()
        start = self.rounds.start if self.rounds else len(order) + 1
        start = plan.swept.number if plan.swept else start
        self.once = [each for each in order if each.number < start]
        self.repeated = [each for each in order if each.number >= start]
        for each in self.once:
            if any(number >= start for number in self.after[each.number]):
                message = "It comes before the sweep, so it cannot follow a step that repeats."
                report.error(each.number, "invalid_argument", message, "Move it, or change after.")
        self.require_small(len(self.rounds.values) if self.rounds else 1)
        self.shared = plan.heading.shared
        self.devices: dict[str, int] = {}
        """Those that are named, casefolded, each with the first step that does."""
        self.classes: set[str] = set()
        """Those that operations may call on."""
        self.open_classes: set[str] = set()
        """Those of the operations that name no device."""
        self.worklists: set[str] = set()
        self.may_change_device = plan.heading.on_failure == "other_device"
        for step in (*plan.steps, *plan.cleanup):
            if device := getattr(step.keys, "device", None):
                self.devices.setdefault(device.casefold(), step.number)
            if worklist := getattr(step.keys, "worklist", None):
                self.worklists.add(str(worklist).strip().lower())
            if isinstance(step.keys, OperationKeys):
                self.classes |= {*step.keys.classes, "robot_arm", "plate_peeler"}
                self.open_classes.update(() if device or step.number > len(plan.steps) else step.keys.classes)
            self.may_change_device |= bool(step.keys and step.keys.on_failure == "other_device")

    def require_small(self, rounds: int) -> None:
        samples = self.design.sample_count

        def size(steps: list[WrittenStep]) -> int:
            return sum(max(samples, 1) if each.keys and each.keys.per_sample else 1 for each in steps)

        require_few_steps(max(samples, size(self.once) + size(self.repeated) * rounds), self.design.size_hint)

    def number(self, reference: str | int) -> int:
        number = self.ids.get(reference) if isinstance(reference, str) else reference
        if number is None or not 1 <= number <= len(self.plan.steps) + len(self.plan.cleanup):
            hint = f"Give a step's number or id. Ids: {suggest(str(reference), islice(self.ids, 200))}"
            raise Refused("not_found", f"The plan has no step {quoted(reference)}.", hint=hint)
        return number

    def _after(self, step: WrittenStep) -> set[int]:
        if step.keys is None or step.keys.after is None:
            return {step.number - 1} - {0}
        numbers = set()
        for reference in step.keys.after:
            with self._report.catching(step.number):
                number = self.number(reference)
                if number > len(self.plan.steps):
                    raise invalid("It cannot follow a step of cleanup.", "Change after.")
                numbers.add(number)
        return numbers

    def _order(self) -> list[WrittenStep]:
        """As written, but for a step that follows a later one."""
        sorter, ready, order = TopologicalSorter(self.after), list[int](), []
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1][1:]
            message = f"These steps wait for each other: {', '.join(map(str, sorted(cycle)[:20]))}."
            hint = "Change after. A step without it follows the one before."
            self._report.error(min(cycle), "invalid_argument", message, hint)
            return self.plan.steps
        while sorter.is_active():
            for number in sorter.get_ready():
                heapq.heappush(ready, number)
            sorter.done(number := heapq.heappop(ready))
            order.append(self.plan.steps[number - 1])
        return order
