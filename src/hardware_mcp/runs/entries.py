"""The entries of a run's log. Every later release reads them, so a kind or a key is only ever added."""

import json
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, PlainSerializer, TypeAdapter, ValidationError

from hardware_mcp.model.access import StoredCaller
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.record import Omitted, Record
from hardware_mcp.plans.compiled import CompiledPlan, CompiledStep, Stored
from hardware_mcp.plans.report import PlanConsumption, PlanProblem, StepApproval, StepRetry
from hardware_mcp.runs.records import DeviceLocation, Pause, RunFlag, StepProgress, StillOn
from hardware_mcp.runs.status import RunStatus

Cursor = int | dict[str, int]
"""A place in the journal or, for a run on benches, in each one's."""
_AS_COMPILED = PlainSerializer(Stored.to_json)
_Plan = Annotated[CompiledPlan, _AS_COMPILED]
_AS_SET = PlainSerializer(lambda changes: changes.model_dump(mode="json", include=changes.model_fields_set))


class _Entry(Record):
    at: str = ""
    t: int | float = 0
    """Seconds since the run was made, which no change of the wall clock disturbs."""


class CheckSummary(Record):
    """The part of a plan's check that an operator is shown."""

    warnings: list[PlanProblem]
    approvals: list[StepApproval]
    retries: list[StepRetry]
    duration_s: int | float
    consumption: PlanConsumption


class CheckedPlan(Record):
    source_text: Annotated[str, Field(alias="source")]
    plan: _Plan
    report: CheckSummary
    digests: dict[str, str]
    """The policy of each device that it may use."""
    locations: Annotated[Omitted[dict[str, DeviceLocation]], Field(alias="homes")] = None
    cursor: Cursor
    """What happens after this was not part of the check."""

    @property
    def source(self) -> Json | str:
        """The plan as it was given."""
        return json.loads(self.source_text)  # type: ignore[no-any-return]


class PlanEntry(CheckedPlan, _Entry):
    """A plan that is to be approved."""

    by: str
    reason: str | None
    ttl_s: int | float
    expires_at: str


class Made(PlanEntry):
    kind: Literal["made"] = "made"
    run_id: str
    starter: StoredCaller
    rehearse: bool


class Recompiled(PlanEntry):
    """Before its first step, the run starts over with this plan."""

    kind: Literal["recompiled"] = "recompiled"


class Proposed(PlanEntry):
    """A replacement for the remaining steps."""

    kind: Literal["proposed"] = "proposed"


class Withdrawn(_Entry):
    kind: Literal["withdrawn"] = "withdrawn"
    error: ErrorInfo


class Approved(_Entry):
    kind: Literal["approved"] = "approved"
    by: str | None
    campaign: Omitted[str] = None
    """The campaign whose approval covers it."""


class Began(_Entry):
    kind: Literal["began"] = "began"
    plan: Omitted[_Plan] = None
    """The approved plan with its waits compiled from the readings of this moment, if that changes it."""


class Rechecked(_Entry):
    """A replacement begins, with its waits compiled from the readings of this moment."""

    kind: Literal["rechecked"] = "rechecked"
    plan: _Plan


class StepsAdded(_Entry):
    kind: Literal["added"] = "added"
    steps: list[Annotated[CompiledStep, _AS_COMPILED]]
    before: list[int]
    """The steps that must wait for them."""


class StepChanged(_Entry):
    kind: Literal["step"] = "step"
    step: int
    changes: Annotated[StepProgress, _AS_SET]


class Paused(_Entry):
    kind: Literal["held"] = "held"
    key: str
    pause: Annotated[Pause, Field(alias="hold")]


class Resumed(_Entry):
    kind: Literal["resumed"] = "resumed"
    by: str
    cursor: Cursor


class Flagged(_Entry):
    kind: Literal["flagged"] = "flagged"
    flag: RunFlag


class Ending(_Entry):
    kind: Literal["ending"] = "ending"
    status: RunStatus
    error: ErrorInfo | None


class Ended(_Entry):
    kind: Literal["ended"] = "ended"
    still_on: list[StillOn]


_AboutPlans = Made | Recompiled | Proposed | Withdrawn | Approved | Began | Rechecked | StepsAdded
Entry = _AboutPlans | StepChanged | Paused | Resumed | Flagged | Ending | Ended
_LOG = TypeAdapter(list[Annotated[Entry, Field(discriminator="kind")]], config=ConfigDict(defer_build=True))


def parse_entries(stored: object) -> list[Entry]:
    try:
        return _LOG.validate_python(stored)
    except ValidationError as error:
        raise Refused(
            "unavailable", "A later release stored this run.", hint="Upgrade hardware-mcp."
        ) from error
