"""What a bench does for a gateway's run. Each step passes this bench's own pipeline, as the run's starter."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import get_args

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label, Labels
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.operations.bench import policies
from hardware_mcp.api.operations.bench.fencing import Permit, Tickets
from hardware_mcp.api.service import Service
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.actions.records import until_set
from hardware_mcp.kernel.job import HOLDER_MARK, Command, RunStep
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.kernel.tasks import abandon
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.inventory import Section, stored
from hardware_mcp.plans import check
from hardware_mcp.plans.compiled import Place
from hardware_mcp.runs.control import DISTURBANCES
from hardware_mcp.runs.local_bench import LocalLab

# A place in the queue for a lease is kept for this long between two of the gateway's requests.
_LINGER_S = 3.0
ANSWERS = {
    "run_survey": [{"edition", "cursor", "speeds", "values", "troubles", "books", "doubts", "grants"}],
    "run_news": [{"events", "cursor", "policy", "stopped", "record", "ticket"}],
    "run_step": [{"record"}, {"obstacle"}, {"preparation"}],
    "run_read": [{"readings"}, {"lots"}],
    "run_lease": [{"done", "message"}],
    "run_end": [{"ended"}],
}
"""The keys by which a gateway knows each operation's answers."""


class Survey(Request):
    """For a gateway: this lab's policy, readings and inventory, as far as a plan needs them."""

    devices: Labels
    classes: Labels
    may_change_device: bool
    twins: bool
    have: str | None = None
    """The edition of the policy that the gateway has."""


class _OfRun(Request):
    run_id: Label
    twins: bool = False


class News(_OfRun):
    """For a gateway: what has disturbed its run, what became of a step, and a ticket for the next request."""

    cursor: Count
    action_id: Label | None = None
    """No request for this step that is still on its way is carried out from now on."""
    usable: Labels = []
    """Say whether one of these devices is stopped."""
    first_step: Count | None = None
    """Refuse if steps from this one on have been sent under the run's id."""
    wait_s: float = Field(default=0, ge=0, le=60)


class Step(_OfRun):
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


class Read(_OfRun):
    """For a gateway: readings that its run waits on or, with `place`, the lots in a well."""

    device: Label
    names: Labels | None = None
    place: Place | None = None


class Lease(_OfRun):
    """For a gateway: lease devices to its run, all or none, or release them, or reserve labware."""

    permit: Permit
    acquire: Labels = []
    release: Labels = []
    reserve: list[Label] | None = None
    paused: bool = False
    wait_s: float = Field(default=0, ge=0, le=60)


class End(_OfRun):
    """For a gateway: its run is over. What is left of it is halted, and its devices are freed."""

    only: Label | None = None
    """Halt this step, and nothing more."""
    succeeded: bool = False
    leave_on: Labels = []
    campaign: bool = False


@dataclass
class _Queueing:
    task: asyncio.Task[None] = field(init=False)
    message: str = ""
    lapse: asyncio.TimerHandle | None = None


class Steps:
    def __init__(self, kernel: Kernel, may_approve: Callable[[Caller], bool]) -> None:
        """`may_approve` says whether the caller's gateway may vouch for an operator's approval."""
        self._kernel, self._lab, self._may_approve = kernel, LocalLab(kernel), may_approve
        self._tickets = Tickets()
        self._queues: dict[tuple[str, frozenset[str]], _Queueing] = {}

    @cached_property
    def _since(self) -> str | None:
        """From when on this lab remembers all that it did: its making, or its last restoring."""
        read = self._kernel.journal.read
        restored = [each["at"] for each in read.facts("restored").values()]
        return max(restored or [each.at for each in read.events(limit=1)], default=None)

    async def survey(self, caller: Caller, request: Survey) -> Json:
        kernel, cursor = self._kernel, self._kernel.journal.read.last_seq()
        needs = check.Needs(request.devices, request.classes, request.may_change_device)
        lab = await check.forecast(kernel, caller, needs, request.twins)
        policy = replace(lab.lab, devices=dict(lab.lab.devices))
        edition = str(hash((policy.digest, *((name, each.digest) for name, each in policy.devices.items()))))
        concerned = {name: kernel.devices.real(name).clock.speed for name in check.inputs_for(kernel, needs)}

        def told() -> Json:
            records = ((part, *each) for part in get_args(Section) for each in lab.books.all(part))
            return {
                "edition": edition,
                "policy": None if edition == request.have else policies.packed(policy),
                "cursor": cursor,
                "speeds": concerned,
                "values": lab.values,
                "troubles": {name: each.to_json() for name, each in lab.troubles.items()},
                "books": [[part, name, stored(record)] for part, name, record in records],
                "doubts": [[*key, action_id] for key, action_id in lab.books.doubts.items()],
                "grants": [each.model_dump() for each in caller.grants],
                "may_approve": self._may_approve(caller),
                "since": self._since,
            }

        return await check.off_the_loop(told)

    async def news(self, caller: Caller, request: News) -> Json:
        kernel, record = self._kernel, None
        if request.first_step is not None:
            await self._lab.require_unused(request.run_id, request.first_step)
        if request.action_id is None:
            await self._await_disturbance(request)
            await self._lab.renew(_holder(caller, request))
        else:
            await self._lab.renew(_holder(caller, request))
            self._tickets.void(request.action_id)
            if request.action_id in kernel.records.live:
                await kernel.records.wait(request.action_id, request.wait_s)
            record = kernel.records.used(request.action_id)
        await kernel.journal.settled()
        head, stopped = kernel.journal.read.last_seq(), None
        try:
            await self._lab.require_not_stopped(caller, request.usable)
        except Refused as refusal:
            stopped = refusal.to_json()
        return {
            "events": [each.to_json() for each in self._disturbances(request.cursor) if each.seq <= head],
            "cursor": head,
            "policy": kernel.policy.digest,
            "stopped": stopped,
            "record": record,
            "since": self._since,
            "ticket": self._tickets.issue(head),
        }

    async def _await_disturbance(self, request: News) -> None:
        news = asyncio.Event()
        unsubscribe = self._lab.subscribe(lambda event: news.set() if _disturbs(event) else None)
        try:
            if request.wait_s and not self._disturbances(request.cursor):
                await until_set(news, request.wait_s)
        finally:
            unsubscribe()

    def _disturbances(self, cursor: int) -> list[Event]:
        return list(filter(_disturbs, self._lab.events(cursor, (*DISTURBANCES, "policy_applied"))))

    async def read(self, caller: Caller, request: Read) -> Json:
        known = self._kernel.visible(caller, request.device).type.properties
        if request.place:
            return {"lots": await self._lab.lots(caller, request.device, request.place, request.twins)}
        if missing := set(request.names or ()) - known.keys():
            raise Refused(
                "not_found", f"{request.device} has no {min(missing)}.", hint="Check the plan again."
            )
        return {"readings": await self._lab.read(caller, request.device, request.names)}

    async def step(self, caller: Caller, request: Step) -> Json:
        permit, holder = request.permit, _holder(caller, request)
        of_run = RunStep(
            request.run_id,
            request.number,
            caller.name,
            partial(self._tickets.require_standing, permit, request.action_id, _whole(request)),
            request.approved_by if self._may_approve(caller) else None,
            request.approved,
            request.policy_hash,
        )
        what = (request.device, request.name, request.args, request.action_id, request.is_set, request.reason)
        command = Command(*what, run=of_run)
        if permit is None and request.prepare:
            return {"preparation": await self._lab.preparation(holder, command)}
        if permit is None:
            obstacle = await self._lab.obstacle(holder, command)
            return {"obstacle": obstacle and obstacle.to_json()}
        # A stop that has been reset since must still pause the run.
        if self._lab.events(permit.cursor, ["stop"]) or not self._tickets.is_fresh(permit):
            return {"record": None}
        # The step belongs to this bench from here on, also if the link breaks.
        submitting = self._kernel.tasks.start(self._kernel.pipeline.submit(holder, command, request.wait_s))
        return {"record": await asyncio.shield(submitting)}

    async def lease(self, caller: Caller, request: Lease) -> Json:
        holder = _holder(caller, request)
        if not (
            self._tickets.is_fresh(request.permit) and self._tickets.stands(request.permit, _whole(request))
        ):
            return {"done": False, "message": ""}
        if request.reserve is not None:
            try:
                await self._lab.reserve(holder, request.reserve, paused=request.paused)
            except Refused as refusal:
                return {"done": False, "message": refusal.message}
            return {"done": True, "message": ""}
        if request.release:
            await self._leave_queues(holder, set(request.release).__contains__)
            await self._lab.release(holder, set(request.release).__contains__)
            return {"done": True, "message": ""}
        key = (holder.name, frozenset(request.acquire))
        if (queueing := self._queues.get(key)) is None:
            self._queues[key] = queueing = _Queueing()
            queued = partial(setattr, queueing, "message")
            queueing.task = asyncio.create_task(self._lab.lease(holder, request.acquire, queued))
        if queueing.lapse:
            queueing.lapse.cancel()
        queueing.lapse = asyncio.get_running_loop().call_later(request.wait_s + _LINGER_S, self._drop, key)
        await asyncio.wait([queueing.task], timeout=request.wait_s)
        if done := queueing.task.done() and not queueing.task.cancelled():
            self._drop(key)
            queueing.task.result()
        return {"done": done, "message": queueing.message}

    def _drop(self, key: tuple[str, frozenset[str]]) -> None:
        if queueing := self._queues.pop(key, None):
            abandon(queueing.task)
            if queueing.lapse:
                queueing.lapse.cancel()

    async def _leave_queues(self, holder: Caller, which: Callable[[str], bool]) -> None:
        for key in [key for key in self._queues if key[0] == holder.name and any(map(which, key[1]))]:
            task = self._queues[key].task
            self._drop(key)
            await asyncio.wait([task])

    async def end(self, caller: Caller, request: End) -> Json:
        self._tickets.void(request.only or _whole(request))
        if request.only:
            await self._lab.halt(caller, request.only)
            return {"ended": request.only}
        holder = _holder(caller, request)
        left = [id_ for id_, job in self._kernel.records.live.items() if job.caller.name == holder.name]
        await asyncio.gather(*(self._lab.halt(caller, action_id) for action_id in left))
        await self._leave_queues(holder, lambda name: True)
        await self._lab.leave(
            holder, request.run_id, RunEnd(request.succeeded, request.leave_on, request.campaign)
        )
        return {"ended": request.run_id}


def _steps(service: Service) -> Steps:
    return Steps(service.kernel, lambda caller: service.tokens.named(caller.gateway or "").role == "operator")


@operation("viewer", gateways_only=True)
async def run_survey(service: Service, caller: Caller, request: Survey) -> Json:
    return await service.state(_steps).survey(caller, request)


@operation("viewer", gateways_only=True)
async def run_news(service: Service, caller: Caller, request: News) -> Json:
    return await service.state(_steps).news(caller, request)


@operation("viewer", gateways_only=True)
async def run_read(service: Service, caller: Caller, request: Read) -> Json:
    return await service.state(_steps).read(caller, request)


@operation("agent", gateways_only=True)
async def run_step(service: Service, caller: Caller, request: Step) -> Json:
    return await service.state(_steps).step(caller, request)


@operation("agent", gateways_only=True)
async def run_lease(service: Service, caller: Caller, request: Lease) -> Json:
    return await service.state(_steps).lease(caller, request)


@operation("agent", gateways_only=True)
async def run_end(service: Service, caller: Caller, request: End) -> Json:
    return await service.state(_steps).end(caller, request)


def _holder(caller: Caller, request: _OfRun) -> Caller:
    return caller if request.twins else replace(caller, name=caller.name + _whole(request))


def _whole(request: _OfRun) -> str:
    return HOLDER_MARK + request.run_id


def _disturbs(event: Event) -> bool:
    released = event.kind == "lease_ended" and event.data["why"] == "released"
    return event.kind in (*DISTURBANCES, "policy_applied") and not released
