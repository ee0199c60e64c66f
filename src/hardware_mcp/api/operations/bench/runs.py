"""What a bench does for a gateway's run. Each step passes this bench's own pipeline, as the run's starter."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import get_args

from hardware_mcp.api.operation import operation
from hardware_mcp.api.operations.bench import policies
from hardware_mcp.api.operations.bench import run_messages as wire
from hardware_mcp.api.operations.bench.fencing import FencingTokens
from hardware_mcp.api.service import Service
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.job import Command, RunStep
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.kernel.tasks import abandon, until_set
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind, LeaseEnded
from hardware_mcp.model.inventory import Section
from hardware_mcp.plans import check
from hardware_mcp.runs.control import DISTURBANCES
from hardware_mcp.runs.local_bench import LocalBench

# A place in the queue for a lease is kept for this long between two of the gateway's requests.
_LINGER_S = 3.0
_NEWS = (*DISTURBANCES, EventKind.POLICY_APPLIED)


@dataclass
class _QueuedLease:
    task: asyncio.Task[None] = field(init=False)
    message: str = ""
    behind_run: bool | None = None
    expiry: asyncio.TimerHandle | None = None

    def on_wait(self, message: str, behind_run: bool) -> None:
        self.message, self.behind_run = message, behind_run or None


class RunHost:
    """A `LocalBench` with what a link needs besides: fencing, and waits that outlast one request."""

    def __init__(self, kernel: Kernel, may_approve: Callable[[Caller], bool]) -> None:
        """`may_approve` says whether this bench takes an operator's approval from the caller's gateway."""
        self._kernel, self._journal, self._may_approve = kernel, kernel.journal, may_approve
        self._tokens = FencingTokens()
        self._queues: dict[tuple[str, frozenset[str]], _QueuedLease] = {}

    @cached_property
    def _since(self) -> str | None:
        """From when on this lab remembers all that it did: its making, or its last restoring."""
        restored = [fact["at"] for fact in self._journal.read.facts("restored").values()]
        return max(restored or [event.at for event in self._journal.read.events(limit=1)], default=None)

    def _bench(self, caller: Caller, request: wire.RunRequest) -> LocalBench:
        return LocalBench(self._kernel, caller, request.run_id, request.twins)

    async def run_survey(self, caller: Caller, request: wire.SurveyRequest) -> wire.BenchSurvey:
        kernel, cursor = self._kernel, self._journal.read.last_seq()
        needs = check.Needs(request.devices, request.classes, request.may_change_device)
        lab = await check.forecast(kernel, caller, needs, request.twins)
        policy = replace(lab.policy, devices=dict(lab.policy.devices))
        edition = str(hash((policy.digest, *((name, one.digest) for name, one in policy.devices.items()))))
        speeds = {name: kernel.devices.real(name).clock.speed for name in check.inputs_for(kernel, needs)}

        def survey() -> wire.BenchSurvey:
            items = ((section, *item) for section in get_args(Section) for item in lab.inventory.all(section))
            return wire.BenchSurvey(
                edition=edition,
                policy=None if edition == request.have else policies.packed(policy),
                cursor=cursor,
                speeds=speeds,
                readings=lab.values,
                troubles={name: ErrorInfo.of(refusal) for name, refusal in lab.blockers.items()},
                inventory=list(items),
                uncertain=[(*key, action_id) for key, action_id in lab.inventory.uncertain.items()],
                grants=list(caller.grants),
                may_approve=self._may_approve(caller),
                since=self._since,
            )

        return await check.off_the_loop(survey)

    async def run_news(self, caller: Caller, request: wire.RunNewsRequest) -> wire.RunNews:
        bench, record, stopped = self._bench(caller, request), None, None
        if request.first_step is not None:
            await bench.require_unused(request.first_step)
        if request.action_id is None:
            await self._await_news(request)
        await bench.renew()
        if request.action_id is not None:
            self._tokens.revoke(("action", request.action_id))
            record = await bench.find_action(request.action_id, request.wait_s)
        await self._journal.settled()
        head = bench.cursor()
        try:
            await bench.require_not_stopped(request.usable)
        except Refused as refusal:
            stopped = ErrorInfo.of(refusal)
        return wire.RunNews(
            events=[event.shown() for event in self._news(request.cursor) if event.seq <= head],
            cursor=head,
            policy=self._kernel.policy.digest,
            stopped=stopped,
            record=record,
            since=self._since,
            token=self._tokens.issue(head),
        )

    async def _await_news(self, request: wire.RunNewsRequest) -> None:
        news = asyncio.Event()
        unsubscribe = self._journal.subscribe(lambda event: news.set() if _is_news(event) else None)
        try:
            if request.wait_s and not self._news(request.cursor):
                await until_set(news, request.wait_s)
        finally:
            unsubscribe()

    def _news(self, cursor: int) -> list[Event]:
        return list(filter(_is_news, self._journal.read.events(after=cursor, kinds=_NEWS)))

    async def run_read(
        self, caller: Caller, request: wire.RunReadRequest
    ) -> wire.RunReadings | wire.WellLots:
        bench, known = (
            self._bench(caller, request),
            self._kernel.visible(caller, request.device).type.properties,
        )
        if request.place:
            return wire.WellLots(lots=await bench.lots(request.device, request.place))
        if missing := set(request.names or ()) - known.keys():
            raise Refused(
                "not_found", f"{request.device} has no {min(missing)}.", hint="Check the plan again."
            )
        return wire.RunReadings(readings=await bench.read(request.device, request.names))

    async def run_step(self, caller: Caller, request: wire.RunStepRequest) -> wire.StepAnswer:
        permit, bench = request.permit, self._bench(caller, request)
        of_run = RunStep(
            request.run_id,
            request.number,
            caller.name,
            partial(self._require_permit, request),
            request.approved_by if self._may_approve(caller) else None,
            request.approved,
            request.policy_hash,
        )
        what = (request.device, request.name, request.args, request.action_id, request.is_set, request.reason)
        command = Command(*what, run=of_run)
        if permit is None and request.prepare:
            return wire.StepPreparation(preparation=await bench.preparation(command))
        if permit is None:
            obstacle = await bench.obstacle(command)
            return wire.StepObstacle(obstacle=ErrorInfo.of(obstacle) if obstacle else None)
        # A stop that has been reset since must still pause the run.
        stops = list(self._journal.read.events(after=permit.cursor, kinds=[EventKind.STOP]))
        if stops or not self._tokens.is_fresh(permit):
            return wire.StepSent(record=None)
        # The step belongs to this bench from here on, also if the link breaks.
        submitting = self._kernel.tasks.start(bench.submit(command, request.wait_s))
        return wire.StepSent(record=await asyncio.shield(submitting))

    def _require_permit(self, request: wire.RunStepRequest) -> None:
        subjects = ("action", request.action_id), ("run", request.run_id)
        if request.permit is None or self._tokens.is_revoked(request.permit, *subjects):
            raise Refused("run_held", "Its gateway has taken the step back.", hint="See what holds the run.")

    async def run_lease(self, caller: Caller, request: wire.RunLeaseRequest) -> wire.LeaseProgress:
        bench, permit = self._bench(caller, request), request.permit
        if not self._tokens.is_fresh(permit) or self._tokens.is_revoked(permit, ("run", request.run_id)):
            return wire.LeaseProgress(done=False)
        if request.reserve is not None:
            try:
                await bench.reserve(request.reserve, paused=request.paused)
            except Refused as refusal:
                return wire.LeaseProgress(done=False, message=refusal.message)
        elif request.release:
            await self._leave_queues(bench, request.release.__contains__)
            await bench.release(request.release.__contains__)
        else:
            return await self._acquire(bench, request.acquire, request.wait_s)
        return wire.LeaseProgress(done=True)

    async def _acquire(self, bench: LocalBench, devices: list[str], wait_s: float) -> wire.LeaseProgress:
        key = (bench.holder.name, frozenset(devices))
        if (queued := self._queues.get(key)) is None:
            self._queues[key] = queued = _QueuedLease()
            queued.task = asyncio.create_task(bench.lease(devices, queued.on_wait))
        if queued.expiry:
            queued.expiry.cancel()
        queued.expiry = asyncio.get_running_loop().call_later(wait_s + _LINGER_S, self._dequeue, key)
        await asyncio.wait([queued.task], timeout=wait_s)
        done = queued.task.done() and not queued.task.cancelled()
        if done:
            self._dequeue(key)
            queued.task.result()
        return wire.LeaseProgress(done=done, message=queued.message, behind_run=queued.behind_run)

    def _dequeue(self, key: tuple[str, frozenset[str]]) -> None:
        if queued := self._queues.pop(key, None):
            abandon(queued.task)
            if queued.expiry:
                queued.expiry.cancel()

    async def _leave_queues(self, bench: LocalBench, which: Callable[[str], bool]) -> None:
        for key in [key for key in self._queues if key[0] == bench.holder.name and any(map(which, key[1]))]:
            task = self._queues[key].task
            self._dequeue(key)
            await asyncio.wait([task])

    async def run_end(self, caller: Caller, request: wire.RunEndRequest) -> wire.RunLeft:
        bench = self._bench(caller, request)
        if request.only:
            self._tokens.revoke(("action", request.only))
            await bench.halt(request.only)
            return wire.RunLeft(ended=request.only)
        self._tokens.revoke(("run", request.run_id))
        left = [id_ for id_, job in self._kernel.records.live.items() if job.caller.name == bench.holder.name]
        await asyncio.gather(*map(bench.halt, left))
        await self._leave_queues(bench, lambda name: True)
        await bench.leave(RunEnd(request.succeeded, request.leave_on, request.campaign))
        return wire.RunLeft(ended=request.run_id)


def _host(service: Service) -> RunHost:
    return RunHost(
        service.kernel, lambda caller: service.tokens.named(caller.gateway or "").role == "operator"
    )


def _is_news(event: Event) -> bool:
    released = event.kind == EventKind.LEASE_ENDED and event.payload(LeaseEnded).released
    return event.kind in _NEWS and not released


@operation("viewer", gateways_only=True)
async def run_survey(service: Service, caller: Caller, request: wire.SurveyRequest) -> wire.BenchSurvey:
    return await service.state(_host).run_survey(caller, request)


@operation("viewer", gateways_only=True)
async def run_news(service: Service, caller: Caller, request: wire.RunNewsRequest) -> wire.RunNews:
    return await service.state(_host).run_news(caller, request)


@operation("viewer", gateways_only=True)
async def run_read(
    service: Service, caller: Caller, request: wire.RunReadRequest
) -> wire.RunReadings | wire.WellLots:
    return await service.state(_host).run_read(caller, request)


@operation("agent", gateways_only=True)
async def run_step(service: Service, caller: Caller, request: wire.RunStepRequest) -> wire.StepAnswer:
    return await service.state(_host).run_step(caller, request)


@operation("agent", gateways_only=True)
async def run_lease(service: Service, caller: Caller, request: wire.RunLeaseRequest) -> wire.LeaseProgress:
    return await service.state(_host).run_lease(caller, request)


@operation("agent", gateways_only=True)
async def run_end(service: Service, caller: Caller, request: wire.RunEndRequest) -> wire.RunLeft:
    return await service.state(_host).run_end(caller, request)
