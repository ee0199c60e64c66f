"""The daemon's own lab, as a run sees it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping

from hardware_mcp.journal.events import Event, Facts
from hardware_mcp.kernel.devices.registry import values_of
from hardware_mcp.kernel.job import Command
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.leases.table import Wish
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.conditions import Condition, compile_condition
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.inventory import TIP, key, key_of, well_key
from hardware_mcp.model.layout import LAB, TWIN_SUFFIX
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.plans import check as checking
from hardware_mcp.plans.campaign_check import check
from hardware_mcp.plans.compiled import CompiledPlan, Place
from hardware_mcp.plans.report import Report
from hardware_mcp.runs.bench import Checked, Lab
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.state import Cursor, Part
from hardware_mcp.safety.permission import require_permission
from hardware_mcp.sim.twin import SPEED

LEASE_S = 86_400.0
"""Long, so that a device stays the run's through an outage of the daemon."""
_FOR_EVER_S = 1e9
_QUEUE_NEWS_S = 0.25


def devices_of(plan: CompiledPlan) -> set[str]:
    return {*plan.leases, *(name for step in plan.steps for name in step.alternatives)}


class LocalLab:
    def __init__(self, kernel: Kernel) -> None:
        self.clock = kernel.clock
        self.performers: dict[str, Callable[..., Awaitable[Json]]] = {}
        self._kernel, self._journal = kernel, kernel.journal

    @property
    def policy(self) -> LabPolicy:
        return self._kernel.policy

    def of(self, run: Run) -> Lab:
        return self

    async def follow(self) -> None:
        pass

    async def require_unused(self, run_id: str, first_step: int) -> None:
        for _, record in self._journal.read.actions(run_id=run_id, twins=True):
            if record["step"] >= first_step and record["status"] != "refused":
                raise Refused(
                    "action_id_conflict",
                    f"The id {run_id!r} was used by {record['agent']} at {record['requested_at']} for a run "
                    f"on {record['device']}.",
                    hint="If this is new work, give it a new run_id.",
                )

    def outdated(self, part: Part) -> bool:
        return part.plan.policy_hash != self.policy.digest

    async def report(self, caller: Caller, plan: Json | str, twins: bool) -> Report:
        return await check(self._kernel, caller, plan, twins=twins)

    async def check(
        self,
        caller: Caller,
        plan: Json | str,
        twins: bool,
        earlier: CompiledPlan | None,
        done: Collection[int],
    ) -> Checked:
        caller = self._kernel.pipeline.vouch(caller)
        report = await check(self._kernel, caller, plan, twins=twins, earlier=earlier, done=done)
        if report.plan is None:
            raise report.refusal()
        digests = {name: self._kernel.devices.real(name).policy.digest for name in devices_of(report.plan)}
        return Checked(report.plan, report.to_json(), digests, self.cursor())

    async def perform(self, caller: Caller, command: Command) -> Json:
        return await self._kernel.pipeline.submit(caller, command, None)

    async def outcome(self, action_id: str) -> Json | None:
        if action_id in self._kernel.records.live:
            await self._kernel.records.wait(action_id, _FOR_EVER_S)
        return self._kernel.records.used(action_id)

    async def obstacle(self, caller: Caller, command: Command) -> Refused | None:
        return await self._kernel.pipeline.obstacle(caller, command)

    async def preparation(self, caller: Caller, command: Command) -> tuple[str, str] | None:
        twins = command.device.endswith(TWIN_SUFFIX)
        needs = checking.Needs([command.device.casefold()], (), may_change_device=False)
        with contextlib.suppress(Refused):
            lab = await checking.forecast(self._kernel, self._kernel.pipeline.vouch(caller), needs, twins)
            verdict = lab.judge(
                lab.device(command.device), command.name, dict(command.args), is_set=command.is_set
            )
            remedy = lab.remedy(verdict)
            # Most pipettes throw their tip off when they are set up.
            if remedy and not lab.books.get(key("tip", f"{remedy.device.name}/{TIP}")):
                return remedy.device.name + TWIN_SUFFIX * twins, remedy.action.name
        return None

    async def halt(self, caller: Caller, action_id: str) -> None:
        with contextlib.suppress(Refused):
            await self._kernel.stopping.cancel(caller, action_id)

    async def read(self, caller: Caller, device: str, names: Collection[str] | None) -> dict[str, Json]:
        if self._kernel.pipeline.closing:
            raise Refused("unavailable", "The daemon is shutting down.", hint="Repeat the request.")
        found = self._kernel.device(caller, device)
        wanted = found.policy.type.properties if names is None else names
        return await self._kernel.reading.read(caller, found, sorted(wanted))

    async def lots(self, caller: Caller, device: str, place: Place, twins: bool) -> list[Json]:
        books = self._kernel.inventory.ledger(caller.name if twins else None).books
        well = books.get(well_key(place.labware, place.well))
        return [{"substance": each.substance, "lot": each.lot} for each in (well.contents if well else ())]

    def condition(self, device: str, text: str) -> Condition:
        try:
            return compile_condition(text, self._properties(device))
        except ValueError as error:
            raise Refused("invalid_argument", str(error), hint="Replace the remaining steps.") from None

    def _properties(self, device: str) -> Mapping[str, ValueSpec]:
        return self._kernel.devices.real(device).policy.type.properties

    def speed(self, caller: Caller, device: str | None, twins: bool) -> float:
        if twins:
            return SPEED
        found = self._kernel.devices.get(device) if device else None
        return found.clock.speed if found else self.policy.settings.simulation.speed

    async def require_not_stopped(self, caller: Caller, devices: Iterable[str]) -> None:
        for name in devices:
            if self._kernel.devices.get(name.removesuffix(TWIN_SUFFIX)):
                device = self._kernel.devices.find(caller.name, name)
                if device.latch:
                    device.require_usable()

    async def still_on(self, caller: Caller, switched_on: Mapping[str, Collection[str]]) -> list[Json]:
        async def of(name: str) -> list[Json]:
            if (declared := self._safe_state(name)) is None:
                return []
            safe = dict.fromkeys(switched_on[name], False) | declared
            values: Json = dict.fromkeys(safe)
            with contextlib.suppress(Refused):
                readings = await self.read(caller, name, safe) if safe else {}
                values = values_of(readings)
            return [
                {"device": name, "name": each, "value": value, "safe": safe[each]}
                for each, value in values.items()
                if value != safe[each]
            ]

        return [each for found in await asyncio.gather(*map(of, switched_on)) for each in found]

    def _safe_state(self, name: str) -> Json | None:
        device = self._kernel.devices.get(name.removesuffix(TWIN_SUFFIX))
        return dict(device.policy.type.off_state) if device else None

    async def lease(self, caller: Caller, devices: Collection[str], queued: Callable[[str], None]) -> None:
        leases, wanted = self._kernel.leases, list(map(self._kernel.devices.real, devices))

        def holder(name: str) -> str | None:
            lease = leases.held.get(self._kernel.devices.real(name))
            return lease.agent if lease else None

        if all(holder(name) == caller.name for name in devices):
            return
        for device in wanted:
            require_permission(self._kernel.pipeline.vouch(caller), device.policy, None, self.clock.now())
        acquiring = asyncio.create_task(
            leases.acquire(Wish(caller, wanted, False, LEASE_S, None), _FOR_EVER_S)
        )
        try:
            while not (await asyncio.wait([acquiring], timeout=_QUEUE_NEWS_S))[0]:
                taken = [name for name in devices if holder(name) not in (None, caller.name)]
                queued(" ".join(f"{holder(name)} holds {name}." for name in taken))
        finally:
            acquiring.cancel()
            await asyncio.wait([acquiring])
        acquiring.result()

    async def reserve(self, caller: Caller, items: Collection[str], *, paused: bool) -> None:
        self._kernel.inventory.reservations.reserve(caller.name, map(key_of, items), paused=paused)

    async def renew(self, caller: Caller) -> None:
        self._kernel.owners.hear(caller.name)
        self._kernel.inventory.reservations.renew(caller.name)
        leases, soon = self._kernel.leases, self.clock.monotonic() + LEASE_S / 2
        if due := [d for d, each in leases.held.items() if each.agent == caller.name and each.expires < soon]:
            with contextlib.suppress(Refused):
                await leases.acquire(Wish(caller, due, False, LEASE_S, None), 0)

    async def release(self, caller: Caller, which: Callable[[str], bool]) -> None:
        leases = self._kernel.leases
        if own := [d for d, each in leases.held.items() if each.agent == caller.name and which(d.name)]:
            await leases.release(caller, own)

    async def leave(self, caller: Caller, run_id: str, end: RunEnd) -> None:
        await self._kernel.supervision.end_run(caller.name, end)
        self._kernel.inventory.reservations.release(caller.name)
        await self.release(caller, lambda name: True)

    def briefs(self) -> dict[str, Json]:
        return self._journal.read.facts("run")

    async def enter(self, kind: str, agent: str, brief: Json, data: Json) -> None:
        await self._journal.commit(*self._entry(kind, agent, brief, data))

    def note(self, kind: str, agent: str, brief: Json, data: Json) -> None:
        self._journal.note(*self._entry(kind, agent, brief, data))

    def forget(self, run_id: str) -> None:
        self._journal.note(self._journal.event("run_dropped", run_id=run_id), {"run": {run_id: None}})

    def _entry(self, kind: str, agent: str, brief: Json, data: Json) -> tuple[Event, Facts]:
        # An event of a twin is shown to its owner alone.
        device = LAB + TWIN_SUFFIX if brief["rehearsal"] else None
        data = {"run_id": brief["run_id"], "status": brief["status"], **data}
        return Event(self.clock.stamp(), kind, device, agent, data=data), {"run": {brief["run_id"]: brief}}

    def cursor(self) -> Cursor:
        return self._journal.read.last_seq()

    def events(self, after: Cursor, kinds: Collection[str]) -> Iterable[Event]:
        return (
            list(self._journal.read.events(after=after, kinds=list(kinds))) if isinstance(after, int) else ()
        )

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]:
        return self._journal.subscribe(callback)
