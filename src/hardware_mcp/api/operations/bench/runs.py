"""What a bench does for a gateway's run. Each step passes this bench's own pipeline, as the run's starter.

It is the `LocalBench` with what a link needs besides: fencing, and waits that outlast one request.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, get_args

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label, Labels
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.operations.bench import policies
from hardware_mcp.api.operations.bench.fencing import FencingToken, FencingTokens, Permit
from hardware_mcp.api.service import Service
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.job import Command, RunStep
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.kernel.tasks import abandon, until_set
from hardware_mcp.model.access import Caller, Grant
from hardware_mcp.model.actions import ActionRecord, ErrorInfo
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.events import EventKind, JournalEvent, LeaseEnded
from hardware_mcp.model.inventory import Item, Section
from hardware_mcp.model.record import Omitted, Result
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans import check
from hardware_mcp.plans.compiled import Place
from hardware_mcp.runs.control import DISTURBANCES
from hardware_mcp.runs.local_bench import LocalBench
from hardware_mcp.runs.records import WellLot

# A place in the queue for a lease is kept for this long between two of the gateway's requests.
_LINGER_S = 3.0
_NEWS = (*DISTURBANCES, EventKind.POLICY_APPLIED)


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

    def bench(self, service: Service, starter: Caller) -> LocalBench:
        return LocalBench(service.kernel, starter, self.run_id, self.twins)


class RunNewsRequest(RunRequest):
    """For a gateway: what has disturbed its run, what became of a step, and the next fencing token."""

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
    blockers: Annotated[dict[str, ErrorInfo], Field(alias="troubles")]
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


class _QueuedLease:
    def __init__(self, bench: LocalBench, devices: list[str]) -> None:
        self.progress = LeaseProgress(done=False)
        self.task = asyncio.create_task(bench.lease(devices, self._on_wait))
        self.expiry: asyncio.TimerHandle | None = None

    def _on_wait(self, message: str, behind_run: bool) -> None:
        self.progress = LeaseProgress(done=False, message=message, behind_run=behind_run or None)


class _LeaseQueues:
    def __init__(self, service: Service) -> None:
        self._queues: dict[tuple[str, frozenset[str]], _QueuedLease] = {}

    async def acquire(self, bench: LocalBench, devices: list[str], wait_s: float) -> LeaseProgress:
        key = (bench.holder.name, frozenset(devices))
        queued = self._queues[key] = self._queues.get(key) or _QueuedLease(bench, devices)
        if queued.expiry:
            queued.expiry.cancel()
        queued.expiry = asyncio.get_running_loop().call_later(wait_s + _LINGER_S, self._dequeue, key)
        await asyncio.wait([queued.task], timeout=wait_s)
        if not queued.task.done() or queued.task.cancelled():
            return queued.progress
        self._dequeue(key)
        queued.task.result()
        return LeaseProgress(done=True)

    async def leave(self, bench: LocalBench, which: Callable[[str], bool]) -> None:
        for key in [key for key in self._queues if key[0] == bench.holder.name and any(map(which, key[1]))]:
            task = self._queues[key].task
            self._dequeue(key)
            await asyncio.wait([task])

    def _dequeue(self, key: tuple[str, frozenset[str]]) -> None:
        if queued := self._queues.pop(key, None):
            abandon(queued.task)
            if queued.expiry:
                queued.expiry.cancel()


def _fencing(service: Service) -> FencingTokens:
    return FencingTokens()


def _remembers_since(service: Service) -> str | None:
    """From when on this lab remembers all that it did: its making, or its last restoring."""
    read = service.kernel.journal.read
    restored = [fact["at"] for fact in read.facts("restored").values()]
    return max(restored or [event.at for event in read.events(limit=1)], default=None)


def _may_approve(service: Service, caller: Caller) -> bool:
    """Whether an operator's approval at the caller's gateway counts here. A gateway takes its own."""
    return caller.gateway is None or service.tokens.named(caller.gateway).role == "operator"


@operation("viewer", gateways_only=True)
async def run_survey(service: Service, caller: Caller, request: SurveyRequest) -> BenchSurvey:
    kernel, cursor = service.kernel, service.kernel.journal.read.last_seq()
    needs = check.Needs(request.devices, request.classes, request.may_change_device)
    lab = await check.forecast(kernel, caller, needs, request.twins)
    policy = replace(lab.policy, devices=dict(lab.policy.devices))
    edition = str(hash((policy.digest, *((name, one.digest) for name, one in policy.devices.items()))))
    speeds = {name: kernel.devices.real(name).clock.speed for name in check.inputs_for(kernel, needs)}
    since = service.state(_remembers_since)
    return await check.off_the_loop(
        lambda: BenchSurvey(
            edition=edition,
            policy=None if edition == request.have else policies.packed(policy),
            cursor=cursor,
            speeds=speeds,
            readings=lab.values,
            blockers={name: ErrorInfo.of(refusal) for name, refusal in lab.blockers.items()},
            inventory=[(part, *item) for part in get_args(Section) for item in lab.inventory.all(part)],
            uncertain=[(*key, action_id) for key, action_id in lab.inventory.uncertain.items()],
            grants=list(caller.grants),
            may_approve=_may_approve(service, caller),
            since=since,
        )
    )


@operation("viewer", gateways_only=True)
async def run_news(service: Service, caller: Caller, request: RunNewsRequest) -> RunNews:
    bench, journal, record, stopped = request.bench(service, caller), service.kernel.journal, None, None
    if request.first_step is not None:
        await bench.require_unused(request.first_step)
    if request.action_id is None and request.wait_s and not _news(journal, request.cursor):
        await _await_news(journal, request.wait_s)
    await bench.renew()
    if request.action_id is not None:
        service.state(_fencing).revoke(("action", request.action_id))
        record = await bench.find_action(request.action_id, request.wait_s)
    await journal.settled()
    head = bench.cursor()
    try:
        await bench.require_not_stopped(request.usable)
    except Refused as refusal:
        stopped = ErrorInfo.of(refusal)
    return RunNews(
        events=[event.shown() for event in _news(journal, request.cursor) if event.seq <= head],
        cursor=head,
        policy=service.policy.digest,
        stopped=stopped,
        record=record,
        since=service.state(_remembers_since),
        token=service.state(_fencing).issue(head),
    )


def _news(journal: Journal, cursor: int) -> list[Event]:
    return list(filter(_is_news, journal.read.events(after=cursor, kinds=_NEWS)))


def _is_news(event: Event) -> bool:
    released = event.kind == EventKind.LEASE_ENDED and event.payload(LeaseEnded).released
    return event.kind in _NEWS and not released


async def _await_news(journal: Journal, wait_s: float) -> None:
    news = asyncio.Event()
    unsubscribe = journal.subscribe(lambda event: news.set() if _is_news(event) else None)
    try:
        await until_set(news, wait_s)
    finally:
        unsubscribe()


@operation("viewer", gateways_only=True)
async def run_read(service: Service, caller: Caller, request: RunReadRequest) -> RunReadings | WellLots:
    bench, device = request.bench(service, caller), service.kernel.visible(caller, request.device)
    if request.place:
        return WellLots(lots=await bench.lots(request.device, request.place))
    if missing := set(request.names or ()) - device.type.properties.keys():
        raise Refused("not_found", f"{request.device} has no {min(missing)}.", hint="Check the plan again.")
    return RunReadings(readings=await bench.read(request.device, request.names))


@operation("agent", gateways_only=True)
async def run_step(
    service: Service, caller: Caller, request: RunStepRequest
) -> StepSent | StepObstacle | StepPreparation:
    permit, bench, tokens = request.permit, request.bench(service, caller), service.state(_fencing)

    def admit() -> None:
        subjects = ("action", request.action_id), ("run", request.run_id)
        if permit is None or tokens.is_revoked(permit, *subjects):
            raise Refused("run_held", "Its gateway has taken the step back.", hint="See what holds the run.")

    approved_by = request.approved_by if _may_approve(service, caller) else None
    approval = (approved_by, request.approved, request.policy_hash)
    what = (request.device, request.name, request.args, request.action_id, request.is_set, request.reason)
    command = Command(*what, run=RunStep(request.run_id, request.number, caller.name, admit, *approval))
    if permit is None and request.prepare:
        return StepPreparation(preparation=await bench.preparation(command))
    if permit is None:
        obstacle = await bench.obstacle(command)
        return StepObstacle(obstacle=ErrorInfo.of(obstacle) if obstacle else None)
    # A stop that has been reset since must still pause the run.
    stops = list(service.kernel.journal.read.events(after=permit.cursor, kinds=[EventKind.STOP]))
    if stops or not tokens.is_fresh(permit):
        return StepSent(record=None)
    # The step belongs to this bench from here on, also if the link breaks.
    submitting = service.kernel.tasks.start(bench.submit(command, request.wait_s))
    return StepSent(record=await asyncio.shield(submitting))


@operation("agent", gateways_only=True)
async def run_lease(service: Service, caller: Caller, request: RunLeaseRequest) -> LeaseProgress:
    bench, tokens = request.bench(service, caller), service.state(_fencing)
    if not tokens.is_fresh(request.permit) or tokens.is_revoked(request.permit, ("run", request.run_id)):
        return LeaseProgress(done=False)
    if request.reserve is not None:
        try:
            await bench.reserve(request.reserve, paused=request.paused)
        except Refused as refusal:
            return LeaseProgress(done=False, message=refusal.message)
    elif request.release:
        await service.state(_LeaseQueues).leave(bench, request.release.__contains__)
        await bench.release(request.release.__contains__)
    else:
        return await service.state(_LeaseQueues).acquire(bench, request.acquire, request.wait_s)
    return LeaseProgress(done=True)


@operation("agent", gateways_only=True)
async def run_end(service: Service, caller: Caller, request: RunEndRequest) -> RunLeft:
    bench, tokens = request.bench(service, caller), service.state(_fencing)
    if request.only:
        tokens.revoke(("action", request.only))
        await bench.halt(request.only)
        return RunLeft(ended=request.only)
    tokens.revoke(("run", request.run_id))
    left = [id_ for id_, job in service.kernel.records.live.items() if job.caller.name == bench.holder.name]
    await asyncio.gather(*map(bench.halt, left))
    await service.state(_LeaseQueues).leave(bench, lambda name: True)
    await bench.leave(RunEnd(request.succeeded, request.leave_on, request.campaign))
    return RunLeft(ended=request.run_id)
