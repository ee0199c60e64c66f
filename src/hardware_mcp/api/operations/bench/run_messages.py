"""What a gateway asks of a bench for its runs, and what the bench answers."""

from typing import Annotated

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label, Labels
from hardware_mcp.api.operation import Request
from hardware_mcp.api.operations.bench.fencing import FencingToken, Permit
from hardware_mcp.model.access import Grant
from hardware_mcp.model.actions import ActionRecord, ErrorInfo
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Json
from hardware_mcp.model.events import JournalEvent
from hardware_mcp.model.inventory import Item, Section
from hardware_mcp.model.record import Omitted, Result
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans.compiled import Place
from hardware_mcp.runs.records import WellLot


class SurveyRequest(Request):
    """For a gateway: this lab's policy, readings and inventory, as far as a plan needs them."""

    devices: Labels
    classes: Labels
    may_change_device: bool
    twins: bool
    have: str | None = None
    """The edition of the policy that the gateway has."""


class RunRequest(Request):
    run_id: Label
    twins: bool = False


class RunNewsRequest(RunRequest):
    """For a gateway: what has disturbed its run, what became of a step, and a ticket for the next request."""

    cursor: Count
    action_id: Label | None = None
    """No request for this step that is still on its way is carried out from now on."""
    usable: Labels = []
    """Say whether one of these devices is stopped."""
    first_step: Count | None = None
    """Refuse if steps from this one on have been sent under the run's id."""
    wait_s: float = Field(default=0, ge=0, le=60)


class RunStepRequest(RunRequest):
    """For a gateway: one step of its run. Without a permit, only what would stand in its way."""

    action_id: Label
    number: Count
    device: Label
    name: Label
    args: Json
    is_set: bool
    reason: str | None
    approved_by: str | None
    approved: list[str]
    policy_hash: str | None
    permit: Permit | None = None
    prepare: bool = False
    """Without a permit: say instead which action would have to come before it."""
    wait_s: float = Field(default=0, ge=0, le=60)


class RunReadRequest(RunRequest):
    """For a gateway: readings that its run waits on or, with `place`, the lots in a well."""

    device: Label
    names: Labels | None = None
    place: Place | None = None


class RunLeaseRequest(RunRequest):
    """For a gateway: lease devices to its run, all or none, or release them, or reserve labware."""

    permit: Permit
    acquire: Labels = []
    release: Labels = []
    reserve: list[Label] | None = None
    paused: bool = False
    wait_s: float = Field(default=0, ge=0, le=60)


class RunEndRequest(RunRequest):
    """For a gateway: its run is over. What is left of it is halted, and its devices are freed."""

    only: Label | None = None
    """Halt this step, and nothing more."""
    succeeded: bool = False
    leave_on: Labels = []
    campaign: bool = False


class BenchSurvey(Result):
    edition: str
    policy: Json | None
    """None if the gateway has this edition."""
    cursor: int
    speeds: dict[str, int | float]
    """Of the clock of each device that the plan concerns."""
    readings: Annotated[dict[str, dict[str, Scalar | None]], Field(alias="values")]
    troubles: dict[str, ErrorInfo]
    inventory: Annotated[list[tuple[Section, str, Item]], Field(alias="books")]
    uncertain: Annotated[list[tuple[Section, str, str]], Field(alias="doubts")]
    """Each item with the action that made it so."""
    grants: list[Grant]
    may_approve: bool
    since: str | None = None


class RunNews(Result):
    events: list[JournalEvent]
    cursor: int
    policy: str
    stopped: ErrorInfo | None
    record: ActionRecord | None
    since: str | None = None
    token: Annotated[FencingToken, Field(alias="ticket")]


class StepSent(Result):
    record: ActionRecord | None
    """None if the permit came too late, and nothing was sent."""


class StepObstacle(Result):
    obstacle: ErrorInfo | None


class StepPreparation(Result):
    preparation: tuple[str, str] | None


class RunReadings(Result):
    readings: dict[str, Reading]


class WellLots(Result):
    lots: list[WellLot]


class LeaseProgress(Result):
    done: bool
    message: str = ""
    behind_run: Omitted[bool] = None
    """True while another run holds one of the devices."""


class RunLeft(Result):
    ended: str


StepAnswer = StepSent | StepObstacle | StepPreparation
