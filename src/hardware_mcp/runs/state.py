"""What is known of a run, built from its entries alone.

Entries are stored, and every later release reads them: a kind or a key is only ever added. Each has `kind`,
`at` (a stamp) and `t` (seconds since the run was made, which no change of the wall clock disturbs).
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.plans.compiled import CompiledPlan, Step, Vial

ENDED = ("succeeded", "failed", "cancelled")
PASSED = ("succeeded", "skipped", "replaced")
"""A step with such a status holds no other back."""
Cursor = int | dict[str, int]
"""A place in the journal or, for a run on benches, in each one's."""


@dataclass
class Part:
    """A plan as it was proposed: the first, or one that replaces the remaining steps."""

    plan: CompiledPlan
    entry: Json
    approved_by: str | None = None
    lifts: set[str] = field(default_factory=set)
    """The holds that end when it is approved."""
    earlier: CompiledPlan | None = None
    """For a replacement that was approved: all that the run had before it."""

    @property
    def source(self) -> Json | str:
        """The plan as it was given."""
        return json.loads(self.entry["source"])  # type: ignore[no-any-return]


class RunState:
    def __init__(self, entries: Iterable[Json]) -> None:
        self.parts: list[Part] = []
        self.proposal: Part | None = None
        self.unchecked: Part | None = None
        """It is approved, and starts once it has passed a check of the lab as it is then."""
        self.steps: dict[int, Step] = {}
        self.part_of: dict[int, Part] = {}
        """A step that was added to the run has none, and so no approval."""
        self.progress: dict[int, Json] = {}
        self.vials: dict[str, Vial] = {}
        self.holds: dict[str, Json] = {}
        """Those that last until somebody resumes it."""
        self.flags: list[Json] = []
        self.skipped_vials: set[str] = set()
        self.passed = 0
        self.revision = 0
        """Rises whenever the steps or their order change."""
        self.cursor: Cursor = 0
        """Events up to this one are no reason to pause."""
        self.started_at: str | None = None
        self.ending: Json | None = None
        self.end: Json | None = None
        self.count = 0
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Json) -> None:
        change = getattr(self, f"_on_{entry['kind']}", None)
        if change is None:
            raise Refused("unavailable", "A later release stored this run.", hint="Upgrade hardware-mcp.")
        change(entry)
        self.last = entry
        self.count += 1

    @property
    def source(self) -> Json | str:
        """The first plan, as it was given."""
        return json.loads(self.first["source"])  # type: ignore[no-any-return]

    def began_as(self, source: Json | str, rehearse: bool) -> bool:
        return (self.source, self.first["rehearse"]) == (source, rehearse)

    def so_far(self) -> CompiledPlan:
        """All the steps and vials that the run has had, as one plan."""
        whole = {"steps": list(self.steps.values()), "vials": list(self.vials.values())}
        return self.plan.model_copy(update=whole)

    def homes(self) -> dict[str, Json]:
        """Of a run through a gateway: by device, its bench and what the run must know of it."""
        entries = [self.proposal.entry] if self.proposal else []
        entries += [part.entry for part in self.parts] or [self.first]
        return {name: home for entry in entries for name, home in entry.get("homes", {}).items()}

    def status_of(self, number: int) -> str:
        return str(self.progress[number].get("status", "pending"))

    def _on_made(self, entry: Json) -> None:
        self.first, self.run_id = entry, str(entry["run_id"])
        self.starter = Caller.from_json(entry["starter"])
        self._on_recompiled(entry)

    def _on_recompiled(self, entry: Json) -> None:
        """Before its first step, the run starts over with this plan."""
        self.parts.clear()
        self.unchecked = None
        self.proposal = Part(CompiledPlan.model_validate(entry["plan"]), entry)
        self.cursor = entry["cursor"]
        self._take(self.proposal.plan, alone=True)

    def _on_proposed(self, entry: Json) -> None:
        self.proposal = Part(CompiledPlan.model_validate(entry["plan"]), entry, lifts=set(self.holds))
        self.cursor = entry["cursor"]

    def _on_withdrawn(self, entry: Json) -> None:
        self.proposal = None

    def _on_approved(self, entry: Json) -> None:
        part, self.proposal = self.proposal, None
        assert part
        if self.parts:
            for number in self.steps:
                if self.status_of(number) not in PASSED:
                    self._on_step({"step": number, "changes": {"status": "replaced"}})
            part.earlier = self.so_far()
            self._take(part.plan)
        part.approved_by, self.unchecked = entry["by"], part
        self.parts.append(part)
        self.part_of |= {step.number: part for step in part.plan.steps}
        self.holds = {key: hold for key, hold in self.holds.items() if key not in part.lifts}

    def _on_began(self, entry: Json) -> None:
        self.started_at, self.unchecked = entry["at"], None
        if "plan" in entry:
            self._take(CompiledPlan.model_validate(entry["plan"]), alone=True)
            self.part_of = dict.fromkeys(self.steps, self.parts[0])

    def _on_rechecked(self, entry: Json) -> None:
        """A replacement begins, with its waits compiled from the readings of this moment."""
        part, self.unchecked = self.parts[-1], None
        for step in part.plan.steps:
            del self.steps[step.number], self.progress[step.number], self.part_of[step.number]
        self._take(CompiledPlan.model_validate(entry["plan"]))
        self.part_of |= {step.number: part for step in self.plan.steps}

    def _on_added(self, entry: Json) -> None:
        steps = [Step.model_validate(each) for each in entry["steps"]]
        self._add(steps)
        for step in map(self.steps.__getitem__, entry["before"]):
            after = [*step.after, *(each.number for each in steps)]
            self.steps[step.number] = step.model_copy(update={"after": after})

    def _on_held(self, entry: Json) -> None:
        self.holds[entry["key"]] = entry["hold"] | {"since": entry["at"]}
        if self.proposal:
            self.proposal.lifts.discard(entry["key"])

    def _on_resumed(self, entry: Json) -> None:
        self.holds.clear()
        self.cursor = entry["cursor"]

    def _on_step(self, entry: Json) -> None:
        number = entry["step"]
        self.passed -= self.status_of(number) in PASSED
        self.progress[number] |= entry["changes"]
        self.passed += self.status_of(number) in PASSED

    def _on_flagged(self, entry: Json) -> None:
        self.flags.append(entry["flag"] | {"at": entry["at"]})
        if entry["flag"]["flag"] == "sample_skipped":
            self.skipped_vials.update(entry["flag"]["vials"])

    def _on_ending(self, entry: Json) -> None:
        self.ending, self.proposal = entry, None
        self.holds.clear()

    def _on_ended(self, entry: Json) -> None:
        self.end = entry

    def _take(self, plan: CompiledPlan, *, alone: bool = False) -> None:
        if alone:
            self.steps, self.progress, self.vials, self.part_of = {}, {}, {}, {}
        self.plan = plan
        self.vials |= {vial.id: vial for vial in plan.vials}
        self._add(plan.steps)

    def _add(self, steps: list[Step]) -> None:
        self.steps |= {step.number: step for step in steps}
        self.progress |= {step.number: {} for step in steps}
        self.revision += 1
