"""What is known of a run, built from the entries of its log alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hardware_mcp.plans.compiled import CompiledPlan, CompiledSample, CompiledStep
from hardware_mcp.runs import entries as log
from hardware_mcp.runs.records import DeviceLocation, Pause, RunFlag, StepProgress
from hardware_mcp.runs.status import StepStatus

SAMPLE_SKIPPED = "sample_skipped"


@dataclass(eq=False)
class Proposal:
    """A plan as it was put to an operator: the first, or one that replaces the remaining steps."""

    entry: log.PlanEntry
    approved_by: str | None = None
    lifts: set[str] = field(default_factory=set)
    """The pauses that end when it is approved."""
    earlier: CompiledPlan | None = None
    """For a replacement that was approved: all that the run had before it."""


class RunState:
    def __init__(self, entries: Sequence[log.Entry]) -> None:
        assert isinstance(entries[0], log.Made)
        self.first = entries[0]
        self.run_id, self.starter = self.first.run_id, self.first.starter
        self.proposal: Proposal | None = None
        """The one that waits for approval."""
        self.approved: list[Proposal] = []
        self.unchecked: Proposal | None = None
        """It is approved, and starts once it has passed a check of the lab as it is then."""
        self.steps: dict[int, CompiledStep] = {}
        self.proposal_of: dict[int, Proposal] = {}
        """A step that was added to the run has none, and so no approval."""
        self.progress: dict[int, StepProgress] = {}
        self.samples: dict[str, CompiledSample] = {}
        self.pauses: dict[str, Pause] = {}
        self.flags: list[RunFlag] = []
        self.skipped_samples: set[str] = set()
        self.passed = 0
        self.revision = 0
        """Rises whenever the steps or their order change."""
        self.cursor: log.Cursor = 0
        """Events up to this one are no reason to pause."""
        self.started_at: str | None = None
        self.ending: log.Ending | None = None
        self.end: log.Ended | None = None
        self.count = 0
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: log.Entry) -> None:
        match entry:
            case log.StepChanged():
                self._change(entry.step, entry.changes)
            case log.Paused():
                self.pauses[entry.key] = entry.pause.model_copy(update={"since": entry.at})
                if self.proposal:
                    self.proposal.lifts.discard(entry.key)
            case log.Resumed():
                self.pauses, self.cursor = {}, entry.cursor
            case log.Flagged():
                self.flags.append(entry.flag.model_copy(update={"at": entry.at}))
                if entry.flag.flag == SAMPLE_SKIPPED:
                    self.skipped_samples.update(entry.flag.samples)
            case log.Ending():
                self.ending, self.proposal, self.pauses = entry, None, {}
            case log.Ended():
                self.end = entry
            case _:
                self._apply_to_plan(entry)
        self.last = entry
        self.count += 1

    def so_far(self) -> CompiledPlan:
        """All the steps and samples that the run has had, as one plan."""
        whole = {"steps": list(self.steps.values()), "samples": list(self.samples.values())}
        return self.plan.model_copy(update=whole)

    def locations(self) -> dict[str, DeviceLocation]:
        """By device. Only a run through a gateway has any."""
        entries = [self.proposal.entry] if self.proposal else []
        entries += [proposal.entry for proposal in self.approved] or [self.first]
        return {name: location for entry in entries for name, location in (entry.locations or {}).items()}

    def status_of(self, number: int) -> StepStatus:
        return self.progress[number].status

    def steps_with(self, status: StepStatus) -> list[int]:
        return [number for number, progress in self.progress.items() if progress.status is status]

    def is_ready(self, number: int) -> bool:
        return all(self.status_of(earlier).has_passed for earlier in self.steps[number].after)

    def device_of(self, number: int) -> str:
        return self.progress[number].device or self.steps[number].device or ""

    def _apply_to_plan(self, entry: log.Entry) -> None:
        match entry:
            case log.Made() | log.Recompiled():
                self.approved.clear()
                self.proposal, self.unchecked, self.cursor = Proposal(entry), None, entry.cursor
                self._adopt(entry.plan, alone=True)
            case log.Proposed():
                self.proposal, self.cursor = Proposal(entry, lifts=set(self.pauses)), entry.cursor
            case log.Withdrawn():
                self.proposal = None
            case log.Approved():
                self._approve(entry.by)
            case log.Began():
                self.started_at, self.unchecked = entry.at, None
                if entry.plan:
                    self._adopt(entry.plan, alone=True)
                    self.proposal_of = dict.fromkeys(self.steps, self.approved[0])
            case log.Rechecked():
                self._recheck(entry.plan)
            case log.StepsAdded():
                self._add(entry.steps, entry.before)

    def _approve(self, by: str | None) -> None:
        proposal, self.proposal = self.proposal, None
        assert proposal
        if self.approved:
            for number in self.steps:
                if not self.status_of(number).has_passed:
                    self._change(number, StepProgress(status=StepStatus.REPLACED))
            proposal.earlier = self.so_far()
            self._adopt(proposal.entry.plan)
        proposal.approved_by, self.unchecked = by, proposal
        self.approved.append(proposal)
        self.proposal_of |= {step.number: proposal for step in proposal.entry.plan.steps}
        self.pauses = {key: pause for key, pause in self.pauses.items() if key not in proposal.lifts}

    def _recheck(self, plan: CompiledPlan) -> None:
        proposal, self.unchecked = self.approved[-1], None
        for step in proposal.entry.plan.steps:
            del self.steps[step.number], self.progress[step.number], self.proposal_of[step.number]
        self._adopt(plan)
        self.proposal_of |= {step.number: proposal for step in plan.steps}

    def _change(self, number: int, changes: StepProgress) -> None:
        self.passed -= self.status_of(number).has_passed
        self.progress[number].merge(changes)
        self.passed += self.status_of(number).has_passed

    def _adopt(self, plan: CompiledPlan, *, alone: bool = False) -> None:
        if alone:
            self.steps, self.progress, self.samples, self.proposal_of = {}, {}, {}, {}
        self.plan = plan
        self.samples |= {sample.id: sample for sample in plan.samples}
        self._add(plan.steps)

    def _add(self, steps: list[CompiledStep], before: Sequence[int] = ()) -> None:
        self.steps |= {step.number: step for step in steps}
        self.progress |= {step.number: StepProgress() for step in steps}
        for number in before:
            after = [*self.steps[number].after, *(step.number for step in steps)]
            self.steps[number] = self.steps[number].model_copy(update={"after": after})
        self.revision += 1
