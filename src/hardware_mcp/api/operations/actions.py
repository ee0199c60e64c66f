"""Operating a device: set, invoke, wait, cancel and resolve."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, SkipValidation, TypeAdapter, ValidationError, field_validator, model_validator

from hardware_mcp.api.arguments import (
    DEFAULT_WAIT_S,
    Count,
    Flag,
    Label,
    Object,
    Reason,
    Seconds,
    wait_limit,
)
from hardware_mcp.api.events import EventPage, events_after
from hardware_mcp.api.messages import MAX_DEPTH
from hardware_mcp.api.operation import ACTS, READS, Request, operation
from hardware_mcp.api.operations import runs
from hardware_mcp.api.routing import Cluster, Route
from hardware_mcp.api.service import Service
from hardware_mcp.experience.results import NOTICE
from hardware_mcp.kernel.job import Command
from hardware_mcp.kernel.lab_actions import LabActions
from hardware_mcp.kernel.results import DeviceReadings
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord, ActionStatus, UnreachedAction
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.layout import LAB
from hardware_mcp.model.secrets import scrub
from hardware_mcp.onboarding.generator import agent_submission
from hardware_mcp.runs.summaries import RunSummary

_ARGS: TypeAdapter[Json | None] = TypeAdapter(Object | None)
WaitResult = ActionRecord | UnreachedAction | RunSummary | DeviceReadings | EventPage
_EXPLAINED = (ActionStatus.ACCEPTED, ActionStatus.REFUSED, ActionStatus.FAILED, ActionStatus.UNKNOWN)
_WAIT_FORMS = (
    {"action_id"},
    {"action_id", "device"},
    {"run_id"},
    {"cursor"},
    {"cursor", "device"},
    {"device", "until"},
    {"device", "until", "stable_s"},
)


class WriteRequest(Request):
    device: Label
    action_id: Label
    """Unique text for this request. Repeating it with the same id is safe: it acts once."""
    reason: Reason | None = None
    dry_run: Flag = False
    """Only check; send nothing."""
    wait_s: Seconds = DEFAULT_WAIT_S

    @field_validator("action_id")
    @classmethod
    def _no_secret(cls, action_id: str) -> str:
        if scrub(action_id) != action_id:
            raise ValueError("it is logged, so it cannot hold a secret")
        return action_id


class SetRequest(WriteRequest):
    """Set a property. Succeeds once the instrument reads the value back."""

    name: Label
    value: Any
    """In the property's unit, or text with a unit, such as "98.6 degF"."""

    def command(self) -> Command:
        return Command(
            self.device, self.name, {"value": self.value}, self.action_id, True, self.reason, self.dry_run
        )


class InvokeRequest(WriteRequest):
    """Run an action. Succeeds once physically finished. If running or awaiting_approval, call wait.
    Never retry an unknown outcome."""

    action: Label
    args: SkipValidation[Json | None] = None
    """By parameter name. Numbers are in the declared unit, or text with a unit, such as "0.2 mL"."""

    def command(self) -> Command:
        """Unreadable args go through the pipeline too, so that their refusal is in the device's log."""
        command = Command(self.device, self.action, {}, self.action_id, False, self.reason, self.dry_run)
        try:
            return replace(command, args=_ARGS.validate_python(self.args, strict=True) or {})
        except ValidationError:
            message = (
                f"args cannot be {quoted(self.args)}: it is not a JSON object that names each parameter "
                f"once, in valid text and at most {MAX_DEPTH} deep."
            )
            hint = 'Write it as {"volume_ul": "0.2 mL"}.'
            return replace(command, unreadable=Refused("invalid_argument", message, hint=hint))


class WaitRequest(Request):
    """Wait up to wait_s (at most 50) for one of: an action to end, a run to end or pause, events after a
    cursor, or a condition."""

    action_id: Label | None = None
    cursor: Count | None = None
    """From discover or the last wait. With device: only its events."""
    device: Label | None = None
    until: str | None = Field(default=None, max_length=2000)
    """CEL over the device's properties, such as "temperature_c > 36.5". The answer says if it was met."""
    stable_s: Seconds = 0
    wait_s: Seconds = DEFAULT_WAIT_S
    run_id: Label | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = self.model_dump(exclude={"wait_s"}, exclude_defaults=True).keys()
        if given not in _WAIT_FORMS:
            raise ValueError("give action_id, or run_id, or cursor, or device with until (and stable_s)")
        return self


class CancelRequest(Request):
    """Halt your own action or run, or withdraw it before it is approved. Nothing latches."""

    action_id: Label | None = None
    run_id: Label | None = None

    @model_validator(mode="after")
    def _one_id(self) -> Self:
        if (self.action_id is None) == (self.run_id is None):
            raise ValueError("give action_id or run_id")
        return self


class ResolveRequest(Request):
    """Say what became of an action whose outcome is unknown."""

    action_id: Label
    outcome: Literal["done", "not-done", "partial"]
    note: Reason | None = None


@operation("agent", Route.WRITE, name="set", tool=ACTS, checks_role=True, needs_journal=False)
async def set_property(service: Service, caller: Caller, request: SetRequest) -> ActionRecord:
    return await _submit(service, caller, request.command(), request.wait_s)


@operation("agent", Route.WRITE, tool=ACTS, checks_role=True, needs_journal=False)
async def invoke(service: Service, caller: Caller, request: InvokeRequest) -> ActionRecord:
    command = request.command()
    if request.device.casefold() != LAB:
        return await _submit(service, caller, command, request.wait_s)
    if command.unreadable:
        raise command.unreadable
    return await service.state(lab_actions).submit(caller, command, wait_limit(caller, request.wait_s))


@operation("viewer", Route.COMBINED, tool=READS, cluster=Cluster.READS_RUNS)
async def wait(service: Service, caller: Caller, request: WaitRequest) -> WaitResult:
    kernel, wait_s = service.kernel, wait_limit(caller, request.wait_s)
    if request.run_id is not None:
        return await runs.wait_for_run(service, caller, request.run_id, wait_s)
    if request.action_id is not None:
        with _hinting_at_run(service, request.action_id):
            return await _with_lessons(service, caller, await kernel.records.wait(request.action_id, wait_s))
    device = None if request.device is None else kernel.device(caller, request.device)
    if device and request.until is not None:
        return await kernel.reads.until(caller, device, request.until, request.stable_s, wait_s)
    return await events_after(kernel, caller, request.cursor or 0, device.name if device else None, wait_s)


@operation("agent", Route.ACTION, tool=ACTS, cluster=Cluster.CHANGES_RUNS, needs_journal=False)
async def cancel(service: Service, caller: Caller, request: CancelRequest) -> ActionRecord | RunSummary:
    if request.action_id is None:
        return await runs.cancel_run(service, caller, request.run_id or "", None)
    with _hinting_at_run(service, request.action_id):
        return await service.kernel.stops.cancel(caller, request.action_id)


@operation("operator", Route.ACTION)
async def resolve(service: Service, caller: Caller, request: ResolveRequest) -> ActionRecord:
    return await service.kernel.unknown_outcomes.resolve(
        caller, request.action_id, request.outcome, request.note
    )


def lab_actions(service: Service) -> LabActions:
    """Those that are invoked on the reserved name `lab`."""
    return LabActions(service.kernel, service.procedures.actions | agent_submission.actions(service.kernel))


async def _submit(service: Service, caller: Caller, command: Command, wait_s: float) -> ActionRecord:
    record = await service.kernel.pipeline.submit(caller, command, wait_limit(caller, wait_s))
    return await _with_lessons(service, caller, record)


async def _with_lessons(service: Service, caller: Caller, record: ActionRecord) -> ActionRecord:
    """Adds the lessons that explain a dry run, a refusal or a failure."""
    if record.status in _EXPLAINED:
        with contextlib.suppress(Refused):
            device = service.kernel.visible(caller, record.device)
            if lessons := await service.experience.lessons_for(device, record):
                return record.model_copy(update={"experience": lessons, "experience_notice": NOTICE})
    return record


@contextlib.contextmanager
def _hinting_at_run(service: Service, action_id: str) -> Iterator[None]:
    """The usual hint for an unknown id says that nothing was sent, while a run may be moving things."""
    try:
        yield
    except Refused as refusal:
        if refusal.code == "not_found" and service.runs.knows(action_id):
            refusal.hint = "It is a run's id. Give it as run_id."
        raise
