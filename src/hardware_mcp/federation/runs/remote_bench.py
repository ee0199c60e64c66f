"""The `Bench` of a run through a gateway. A lost answer is never a reason to send again: it asks first."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import replace
from typing import TypeVar, cast

from hardware_mcp.api.operation import AnyOperation
from hardware_mcp.api.operations.bench import runs as wire
from hardware_mcp.api.operations.bench.fencing import LONGEST_S, Permit
from hardware_mcp.federation.gateway.client import RemoteClient
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Call, Unreached
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.job import Command
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller, parse_holder
from hardware_mcp.model.actions import ActionRecord, ActionStatus, ErrorInfo
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import OutcomeUnknown, Refused
from hardware_mcp.model.events import EventKind, JournalEvent
from hardware_mcp.model.record import Result
from hardware_mcp.plans.compiled import Place
from hardware_mcp.runs import control
from hardware_mcp.runs.action_steps import sends, step_of
from hardware_mcp.runs.bench import DeviceTraits, OnWait, PlanRequest
from hardware_mcp.runs.entries import CheckedPlan, PlanEntry
from hardware_mcp.runs.local_bench import LocalBench
from hardware_mcp.runs.records import DeviceLocation, StepProgress, WellLot
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.status import RunStatus, StepStatus

R = TypeVar("R", bound=Result)
_POLL_S, _QUEUE_S, _GLANCE_S, _RETRY_S = 20.0, 1.0, 0.4, 0.25
_DELIVERY_S = 30.0
Checker = Callable[[Caller, PlanRequest], Awaitable[CheckedPlan]]
Lead = Callable[[], Awaitable[float]]
"""In a cluster: for how many seconds more this gateway leads. Raises `Refused` if it does not."""


class RemoteBench:
    def __init__(self, run: Run, gateway: Gateway, check: Checker, lead: Lead | None) -> None:
        self._run, self._state, state = run, run.state, run.state
        self._gateway, self._check, self._lead = gateway, check, lead
        self._seen: dict[str, int] = {}
        self._digests: dict[str, str] = {}
        self._leased: set[str] = set()
        self._maybe_leased: set[str] = set()
        """The devices that an earlier daemon, or a request whose answer was lost, may have left it."""
        self._maybe_sent: set[int] = set()
        """The steps that an earlier daemon may have sent."""
        if state.started_at:
            self._maybe_leased = {name for name in state.locations() if state.plan.leases.get(name) != "run"}
            for step in filter(sends, state.steps.values()):
                if (step.cleanup and state.ending) or state.is_ready(step.number):
                    self._maybe_sent.add(step.number)

    async def check(self, caller: Caller, request: PlanRequest) -> CheckedPlan:
        checked = await self._check(self._state.starter if caller is self._run.caller else caller, request)
        assert isinstance(checked.cursor, dict)
        self._digests |= {at.bench: at.policy for at in (checked.locations or {}).values()}
        checked.cursor |= self.cursor()
        return checked

    def cursor(self) -> dict[str, int]:
        assert isinstance(self._state.cursor, dict)
        return self._state.cursor | self._seen

    def policy_changed(self, since: PlanEntry) -> bool:
        locations = (since.locations or {}).values()
        return any(self._digests.get(at.bench, at.policy) != at.policy for at in locations)

    async def keep_alive(self) -> None:
        """A bench renews the run's leases whenever it is asked for news."""

        async def watch(bench: str) -> None:
            wait_s = _POLL_S
            while True:
                with contextlib.suppress(Refused):
                    events = (await self._news(bench, wait_s=wait_s)).events
                    # A policy is journalled before it is in force, so its digest comes with the next news.
                    applied = any(event.kind == EventKind.POLICY_APPLIED for event in events)
                    wait_s = _GLANCE_S if applied else _POLL_S
                await asyncio.sleep(_RETRY_S)

        watched: set[str] = set()
        async with asyncio.TaskGroup() as watchers:
            while True:
                for bench in self.cursor().keys() - watched:
                    watched.add(bench)
                    watchers.create_task(watch(bench))
                await self._run.changed()

    async def require_unused(self, first_step: int) -> None:
        benches = self._by_bench(self._run.devices())
        await asyncio.gather(*(self._news(bench, first_step=first_step) for bench in benches))

    async def require_not_stopped(self, devices: Iterable[str]) -> None:
        benches = self._by_bench(devices).items()
        for news in await asyncio.gather(*(self._news(bench, usable=names) for bench, names in benches)):
            if news.stopped:
                raise news.stopped.refusal()

    async def perform(self, command: Command) -> StepProgress:
        assert command.run
        bench = self._location(command.device).bench
        permit, news = await self._permit(bench, action_id=command.action_id)
        refusal = Refused("run_held", "The step did not reach its bench in time.", hint="It is sent again.")
        record, lost = self._own(news.record), False
        if record is None:
            command.run.admit()
            try:
                record = (await self._step(command, wire.StepSent, permit=permit, wait_s=_POLL_S)).record
            except Refused as error:
                refusal, lost = error, True
        if lost or (record and record.status is ActionStatus.RUNNING):
            outcome = await self._await_end(command.run.number, bench, command.action_id)
        else:
            outcome = StepProgress.of_action(record) if record else None
        if outcome is None:
            raise refusal
        return outcome

    async def outcome(self, action_id: str) -> StepProgress | None:
        run, number = self._run, step_of(action_id)
        bench, progress = self._bench_of(number), self._state.progress[number]
        if progress.status is not StepStatus.PENDING or progress.resolved:
            record = self._own((await self._news(bench, action_id=action_id)).record)
            return StepProgress.of_action(record) if record else None
        if number not in self._maybe_sent:
            return None
        run.in_flight[number] = StepProgress(action_id=action_id)
        try:
            outcome = await self._await_end(number, bench, action_id)
        finally:
            del run.in_flight[number]
            run.wake()
        self._maybe_sent.discard(number)
        return outcome

    async def _await_end(self, number: int, bench: str, action_id: str) -> StepProgress | None:
        """None if the bench does not have it, and then it never will."""
        run, state, halted, wait_s = self._run, self._state, False, 0.0
        while True:
            try:
                news = await self._news(bench, action_id=action_id, wait_s=wait_s)
            except Refused as refusal:
                if state.ending:
                    return _unknown(action_id, refusal.message, "When it is back, `history` tells.")
                run.block(number, "offline", refusal.message)
                wait_s = 0
                await asyncio.sleep(_RETRY_S)
                continue
            run.unblock(number)
            record = self._own(news.record)
            if record is None:
                forgot = self._forgot(bench, news)
                return _unknown(action_id, forgot.message, forgot.hint) if forgot else None
            if record.status is not ActionStatus.RUNNING:
                return StepProgress.of_action(record)
            cancelled = state.ending and state.ending.status is RunStatus.CANCELLED
            if cancelled and not (halted or state.steps[number].cleanup):
                halted = True
                await self.halt(action_id)
            wait_s = _POLL_S

    def _forgot(self, bench: str, news: wire.RunNews) -> Refused | None:
        """If so, that the bench has no record of a step does not mean that it was not done."""
        if {at.since for at in self._state.locations().values() if at.bench == bench} <= {None, news.since}:
            return None
        return Refused(
            "needs_attention",
            f"The bench {bench} was restored or made anew, and has forgotten what it did for this run.",
            hint="Inspect its instruments, then start a run of the steps that remain.",
        )

    async def obstacle(self, command: Command) -> Refused | None:
        try:
            if self._lead:
                await self._lead()
            found = (await self._step(command, wire.StepObstacle)).obstacle
        except Refused as refusal:
            return refusal
        return found.refusal() if found else None

    async def preparation(self, command: Command) -> tuple[str, str] | None:
        names = self._names_on(self._location(command.device).bench)
        with contextlib.suppress(Refused):
            found = (await self._step(command, wire.StepPreparation, prepare=True)).preparation
            if found and found[0] in names:
                return names[found[0]], found[1]
        return None

    async def halt(self, action_id: str) -> None:
        """A bench that cannot be told now learns it with the run's end."""
        with contextlib.suppress(Refused):
            await self._call(self._bench_of(step_of(action_id)), wire.run_end, wire.RunLeft, only=action_id)

    async def read(self, device: str, names: Collection[str] | None) -> dict[str, Reading]:
        run, at = self._run, self._state.locations().get(device)
        if at is None:  # One of the gateway's own that the plan does not use, such as the room's sensor.
            local = LocalBench(self._gateway.kernel, self._state.starter, run.run_id, run.twins)
            return await local.read(device, names)
        names = None if names is None else sorted(names)
        answer = await self._call(at.bench, wire.run_read, wire.RunReadings, device=at.device, names=names)
        return answer.readings

    async def lots(self, device: str, place: Place) -> list[WellLot]:
        at = self._location(device)
        with contextlib.suppress(Refused):
            answer = await self._call(at.bench, wire.run_read, wire.WellLots, device=at.device, place=place)
            return answer.lots
        return []

    def traits(self, device: str) -> DeviceTraits:
        at = self._location(device)
        properties = {name: ValueSpec.model_validate(spec) for name, spec in at.properties.items()}
        return DeviceTraits(properties, at.safe_state)

    def speed(self, device: str | None) -> float:
        """Time passes for a wait on no device as on the slowest."""
        locations = [self._location(device)] if device else self._state.locations().values()
        return min((at.speed for at in locations), default=self._run.policy.settings.simulation.speed)

    async def lease(self, devices: Collection[str], on_wait: OnWait) -> None:
        """It queues at one bench at a time, and before its first step holds nothing at another meanwhile."""
        busy = None
        while wanted := self._by_bench(set(devices) - self._leased):
            for place, bench in enumerate(sorted(wanted, key=lambda bench: bench != busy)):
                try:
                    wait_s = _GLANCE_S if place else _QUEUE_S
                    answer = await self._lease(bench, acquire=wanted[bench], wait_s=wait_s)
                except Refused:
                    await self._step_back()
                    raise
                if not answer.done:
                    busy = bench
                    on_wait(answer.message, bool(answer.behind_run))
                    await self._step_back()
                    break
                self._leased |= {name for name in devices if self._location(name).bench == bench}

    async def _step_back(self) -> None:
        if not self._state.started_at:
            await self._give_back(set(self._leased))

    async def release(self, which: Callable[[str], bool]) -> None:
        run, key, task = self._run, object(), asyncio.current_task()
        try:
            while names := set(filter(which, self._leased | self._maybe_leased)):
                try:
                    await self._give_back(names)
                except Refused as refusal:
                    if self._state.ending or run.abandoned or (task and task.cancelling()):
                        return
                    storage = refusal.code == "unavailable"
                    run.block(key, "storage" if storage else "offline", refusal.message)
                    await asyncio.sleep(_RETRY_S)
        finally:
            run.unblock(key)

    async def _give_back(self, devices: set[str]) -> None:
        for bench, names in self._by_bench(devices).items():
            there = {name for name in devices if self._location(name).bench == bench}
            self._leased, self._maybe_leased = self._leased - there, self._maybe_leased | there
            if (await self._lease(bench, release=names)).done:
                self._maybe_leased -= there

    async def reserve(self, items: Collection[str], *, paused: bool) -> None:
        """Its benches have no name in common, so each is given all. Their order rules out a deadlock."""
        for bench in sorted({at.bench for at in self._state.locations().values() if at.inventory}):
            answer = await self._lease(bench, reserve=sorted(items), paused=paused)
            if not answer.done:
                raise Refused("leased", answer.message, hint="Wait for that run to end.")

    async def leave(self, end: RunEnd) -> None:
        # No gateway may go on with a run whose benches have been told that it is over.
        await self._run.recorded(None)
        leave_on, starter, run_id = self._by_bench(end.leave_on), self._state.starter, self._run.run_id
        ends = {bench: replace(end, leave_on=leave_on.get(bench, [])) for bench in self.cursor()}
        await asyncio.gather(*(end_run(self._gateway, bench, starter, run_id, ends[bench]) for bench in ends))

    async def _lease(self, bench: str, **fields: object) -> wire.LeaseProgress:
        permit, _ = await self._permit(bench)
        caller = self._starter() if "acquire" in fields else None
        return await self._call(bench, wire.run_lease, wire.LeaseProgress, caller, permit=permit, **fields)

    async def _permit(self, bench: str, **fields: object) -> tuple[Permit, wire.RunNews]:
        """With the bench's news. The order matters: see `fencing`."""
        if self._lead:
            await self._deliver_stops(bench)
        news = await self._news(bench, **fields)
        valid_s = min(await self._lead(), LONGEST_S) if self._lead else _POLL_S
        return Permit.model_construct(**news.token.to_json(), valid_s=valid_s), news

    async def _deliver_stops(self, bench: str) -> None:
        """A stop that another gateway could not deliver comes before any step."""
        outbox, client = self._gateway.outbox, self._gateway.directory.require(bench)
        if isinstance(client, RemoteClient):
            if not await outbox.sync():
                message = "It cannot be told whether a stop is still on its way to the bench."
                raise Refused("unavailable", message, hint="See to the gateway's database.")
            if deliveries := outbox.deliver(client):
                await asyncio.wait(deliveries, timeout=_DELIVERY_S if client.online else 0)
            if outbox.has_stop(client):
                raise Unreached(bench, "has not yet been given a stop that it is owed")

    async def _news(self, bench: str, **fields: object) -> wire.RunNews:
        """Whatever has disturbed the run there has reached it when this returns."""
        after = self.cursor()[bench]
        news = await self._call(bench, wire.run_news, wire.RunNews, None, cursor=after, **fields)
        if forgot := self._forgot(bench, news):
            self._run.conclude(RunStatus.FAILED, forgot)
        seen = self.cursor()[bench]
        # The journal of a bench that was restored from a backup ends before the cursor.
        self._seen[bench] = news.cursor if news.cursor < after else max(seen, news.cursor)
        self._digests[bench] = news.policy
        for event in news.events:
            if event.seq > seen and event.kind in control.DISTURBANCES:
                self._disturb(bench, event)
        return news

    def _disturb(self, bench: str, event: JournalEvent) -> None:
        """With the names that the run knows itself and its devices by."""
        run, names = self._run, self._names_on(bench)
        own = parse_holder(event.agent or "")[1] == run.run_id
        device = names.get(event.device, f"{bench}/{event.device}") if event.device else f"the bench {bench}"
        devices = [names[name] for name in event.data.get("devices", ()) if name in names]
        if own and event.kind == EventKind.LEASE_ENDED:
            self._leased.discard(device)
        agent, data = run.caller.name if own else event.agent, event.data | {"devices": devices}
        control.disturb(run, Event(event.at, event.kind, device, agent, data=data))

    async def _step(self, command: Command, shape: type[R], **fields: object) -> R:
        at = self._location(command.device)
        fields |= {key: getattr(command, key) for key in ("action_id", "name", "is_set", "reason")}
        of_run = ("number", "approved_by", "approved", "policy_hash")
        fields |= {key: getattr(command.run, key) for key in of_run}
        fields |= {"device": at.device, "args": dict(command.args)}
        return await self._call(at.bench, wire.run_step, shape, self._starter(), **fields)

    async def _call(
        self,
        bench: str,
        operation: AnyOperation,
        shape: type[R],
        caller: Caller | None = None,
        **fields: object,
    ) -> R:
        """With no `caller` it carries no grants, and so works after the starter's token has been revoked."""
        request = operation.request.model_construct(run_id=self._run.run_id, twins=self._run.twins, **fields)
        call = Call(replace(operation, result=shape), caller or self._state.starter, request)
        return cast(R, await self._gateway.call_for_run(bench, call))

    def _starter(self) -> Caller:
        return self._gateway.kernel.pipeline.revalidate(self._state.starter)

    def _own(self, record: ActionRecord | None) -> ActionRecord | None:
        return record if record and record.run_id == self._run.run_id else None

    def _location(self, device: str) -> DeviceLocation:
        return self._state.locations()[device]

    def _names_on(self, bench: str) -> dict[str, str]:
        """By a device's name there, its name in the run."""
        return {at.device: name for name, at in self._state.locations().items() if at.bench == bench}

    def _by_bench(self, devices: Iterable[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for at in map(self._location, sorted(devices)):
            found.setdefault(at.bench, []).append(at.device)
        return dict(sorted(found.items()))

    def _bench_of(self, number: int) -> str:
        return self._location(self._state.device_of(number)).bench


async def end_run(gateway: Gateway, bench: str, starter: Caller, run_id: str, end: RunEnd) -> None:
    """A bench that is away is told when it returns."""
    on = list(end.leave_on)
    request = wire.RunEndRequest(run_id=run_id, succeeded=end.succeeded, leave_on=on, campaign=end.campaign)
    client, call = gateway.directory.bench(bench), Call(wire.run_end, starter, request)
    if isinstance(client, RemoteClient):
        delivery = gateway.outbox.enqueue(client, call)
        await asyncio.wait([delivery], timeout=_DELIVERY_S if client.online else 0)
        if gateway.outbox.pending(client):
            await gateway.outbox.sync()
    elif client:
        await client.call(call)


def _unknown(action_id: str, message: str, hint: str) -> StepProgress:
    error = ErrorInfo.of(OutcomeUnknown(message, hint=hint))
    return StepProgress(action_id=action_id, status=StepStatus.UNKNOWN, error=error)
