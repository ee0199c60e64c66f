"""One run's way to its benches. A lost answer is never a reason to send again: the bench is asked first."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from hardware_mcp.api.messages import refusal_of
from hardware_mcp.api.operations.bench.fencing import LONGEST_S
from hardware_mcp.federation.runs.lab import CheckingLab, Sharing
from hardware_mcp.federation.runs.sites import Sites
from hardware_mcp.federation.runs.survey import Surveyor
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.job import HOLDER_MARK, Command
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Json, OutcomeUnknown, Refused
from hardware_mcp.plans.compiled import CompiledPlan, Place
from hardware_mcp.runs import action_steps, control, step_execution
from hardware_mcp.runs.bench import Checked, Lab
from hardware_mcp.runs.local_bench import LocalLab
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.state import PASSED, Cursor, Part
from hardware_mcp.sim.twin import SPEED

_POLL_S, _QUEUE_S, _GLANCE_S, _RETRY_S = 20.0, 1.0, 0.4, 0.25


class GatewayLab(CheckingLab):
    def of(self, run: Run) -> Lab:
        if isinstance(run.state.cursor, dict):
            lab: LocalLab = _Reaching(self._sites, self._surveyor, self._sharing, run)
        else:
            lab = LocalLab(self._kernel)
        lab.performers = self.performers
        return lab


class _Reaching(CheckingLab):
    _has_benches = True

    def __init__(self, sites: Sites, surveyor: Surveyor, sharing: Sharing | None, run: Run) -> None:
        super().__init__(sites, surveyor, sharing)
        self._run, self._state, state = run, run.state, run.state
        self._seen: dict[str, int] = {}
        self._digests: dict[str, str] = {}
        self._held: set[str] = set()
        self._inherited = {name for name in state.homes() if state.plan.leases.get(name) != "run"}
        """The devices that an earlier daemon may have leased for one step."""
        self._doubtful = {
            number
            for number, step in state.steps.items()
            if step_execution.sends(step)
            and (
                (step.cleanup and state.ending) or all(state.status_of(each) in PASSED for each in step.after)
            )
        }
        """The steps that it may have sent."""
        if not state.started_at:
            self._inherited, self._doubtful = set(), set()

    async def check(
        self,
        caller: Caller,
        plan: Json | str,
        twins: bool,
        earlier: CompiledPlan | None,
        done: Collection[int],
    ) -> Checked:
        caller = self._state.starter if caller is self._run.caller else caller
        checked = await super().check(caller, plan, twins, earlier, done)
        assert isinstance(checked.cursor, dict)
        self._digests |= {home["bench"]: home["policy"] for home in checked.homes.values()}
        return replace(checked, cursor=checked.cursor | self._cursors())

    def cursor(self) -> Cursor:
        return self._cursors()

    def _cursors(self) -> dict[str, int]:
        assert isinstance(self._state.cursor, dict)
        return self._state.cursor | self._seen

    def outdated(self, part: Part) -> bool:
        homes = part.entry.get("homes", {}).values()
        return any(self._digests.get(home["bench"], home["policy"]) != home["policy"] for home in homes)

    async def follow(self) -> None:
        async def watch(bench: str) -> None:
            wait_s = _POLL_S
            while True:
                with contextlib.suppress(Refused):
                    events = (await self._news(bench, wait_s=wait_s))["events"]
                    # A policy is journalled before it is in force, so its digest comes with the next news.
                    wait_s = (
                        _GLANCE_S if any(each["kind"] == "policy_applied" for each in events) else _POLL_S
                    )
                await asyncio.sleep(_RETRY_S)

        watched: set[str] = set()
        async with asyncio.TaskGroup() as watchers:
            while True:
                for bench in self._cursors().keys() - watched:
                    watched.add(bench)
                    watchers.create_task(watch(bench))
                await self._run.changed()

    async def require_unused(self, run_id: str, first_step: int) -> None:
        await self._ask_each(
            {bench: {"first_step": first_step} for bench in self._by_bench(self._run.devices())}
        )

    async def require_not_stopped(self, caller: Caller, devices: Iterable[str]) -> None:
        asked = {bench: {"usable": own} for bench, own in self._by_bench(devices).items()}
        for news in await self._ask_each(asked):
            if news["stopped"]:
                raise refusal_of(news["stopped"])

    async def perform(self, caller: Caller, command: Command) -> Json:
        assert command.run
        home, params = self._home(command.device), self._step(command)
        permit, news = await self._permit(home["bench"], action_id=command.action_id)
        refusal = Refused("run_held", "The step did not reach its bench in time.", hint="It is sent again.")
        if not self._is_own(record := news["record"]):
            command.run.admit()
            params |= {"permit": permit, "wait_s": _POLL_S}
            try:
                record = (await self._call(home["bench"], "run_step", params, self._starter()))["record"]
            except Refused as error:
                record, refusal = {"status": "running"}, error
        if record and record["status"] == "running":
            record = await self._await_end(command.run.number, home["bench"], command.action_id)
        if record is None:
            raise refusal
        return dict(record)

    async def outcome(self, action_id: str) -> Json | None:
        run, number = self._run, self._number(action_id)
        bench, progress = self._bench_of(number), self._state.progress[number]
        if self._state.status_of(number) != "pending" or progress.get("resolved"):
            known: Json | None = (await self._news(bench, action_id=action_id))["record"]
            return known
        if number not in self._doubtful:
            return None
        run.flying[number] = {"action_id": action_id}
        try:
            record = await self._await_end(number, bench, action_id)
        finally:
            del run.flying[number]
            run.wake()
        self._doubtful.discard(number)
        return record

    async def _await_end(self, number: int, bench: str, action_id: str) -> Json | None:
        """None if the bench does not have it, and then it never will."""
        run, halted, wait_s = self._run, False, 0.0
        while True:
            try:
                news = await self._news(bench, action_id=action_id, wait_s=wait_s)
            except Refused as refusal:
                if self._state.ending:
                    return self._unknown(action_id, refusal.message, "When it is back, `history` tells.")
                run.hinder(number, "offline", refusal.message, holds_all=True)
                wait_s = 0
                await asyncio.sleep(_RETRY_S)
                continue
            run.clear(number)
            if not self._is_own(record := news["record"]) and (why := self._forgot(bench, news)):
                return self._unknown(action_id, why.message, why.hint)
            if not self._is_own(record) or record["status"] != "running":
                return record if self._is_own(record) else None
            cancelled = self._state.ending and self._state.ending["status"] == "cancelled"
            if cancelled and not (halted or self._state.steps[number].cleanup):
                halted = True
                await self.halt(run.caller, action_id)
            wait_s = _POLL_S

    def _unknown(self, action_id: str, message: str, hint: str) -> Json:
        error = OutcomeUnknown(message, hint=hint).to_json()
        return {"action_id": action_id, "run_id": self._run.run_id, "status": "unknown", "error": error}

    def _forgot(self, bench: str, news: Json) -> Refused | None:
        """If so, that the bench has no record of a step does not mean that it was not done."""
        homes = (home for home in self._state.homes().values() if home["bench"] == bench)
        if all(home.get("since") in (None, news.get("since")) for home in homes):
            return None
        return Refused(
            "needs_attention",
            f"The bench {bench} was restored or made anew, and has forgotten what it did for this run.",
            hint="Inspect its instruments, then start a run of the steps that remain.",
        )

    async def obstacle(self, caller: Caller, command: Command) -> Refused | None:
        try:
            if self._sharing:
                await self._sharing.permit()
            bench = self._home(command.device)["bench"]
            found = (await self._call(bench, "run_step", self._step(command), self._starter()))["obstacle"]
        except Refused as refusal:
            return refusal
        return refusal_of(found) if found else None

    async def preparation(self, caller: Caller, command: Command) -> tuple[str, str] | None:
        bench, asked = self._home(command.device)["bench"], self._step(command) | {"prepare": True}
        with contextlib.suppress(Refused):
            found = (await self._call(bench, "run_step", asked, self._starter()))["preparation"]
            if found and (name := self._names_on(bench).get(found[0])):
                return name, found[1]
        return None

    async def reserve(self, caller: Caller, items: Collection[str], *, paused: bool) -> None:
        """Its benches have no name in common, so each is given all. Their order rules out a deadlock."""
        for bench in sorted(
            {home["bench"] for home in self._state.homes().values() if home.get("inventory")}
        ):
            answer = await self._lease(bench, reserve=sorted(items), paused=paused)
            if not answer["done"]:
                raise Refused("leased", answer["message"], hint="Wait for that run to end.")

    async def halt(self, caller: Caller, action_id: str) -> None:
        """A bench that cannot be told now learns it with the run's end."""
        with contextlib.suppress(Refused):
            await self._call(self._bench_of(self._number(action_id)), "run_end", {"only": action_id})

    async def read(self, caller: Caller, device: str, names: Collection[str] | None) -> dict[str, Json]:
        if (home := self._state.homes().get(device)) is None:
            return await super().read(caller, device, names)
        params = {"device": home["device"], "names": None if names is None else sorted(names)}
        return dict((await self._call(home["bench"], "run_read", params))["readings"])

    async def lots(self, caller: Caller, device: str, place: Place, twins: bool) -> list[Json]:
        home = self._home(device)
        with contextlib.suppress(Refused):
            asked = {"device": home["device"], "place": place.to_json()}
            return list((await self._call(home["bench"], "run_read", asked))["lots"])
        return []

    def _properties(self, device: str) -> Mapping[str, ValueSpec]:
        return {name: ValueSpec(**each) for name, each in self._home(device)["properties"].items()}

    def _safe_state(self, name: str) -> Json | None:
        return dict(self._home(name)["safe_state"])

    def speed(self, caller: Caller, device: str | None, twins: bool) -> float:
        """Time passes for a wait on no device as on the slowest."""
        homes = [self._home(device)] if device else self._state.homes().values()
        own = self.policy.settings.simulation.speed
        return SPEED if twins else float(min((home["speed"] for home in homes), default=own))

    async def lease(self, caller: Caller, devices: Collection[str], queued: Callable[[str], None]) -> None:
        """It queues at one bench at a time, and before its first step holds nothing at another meanwhile."""
        first = None
        while wanted := self._by_bench(set(devices) - self._held):
            for place, bench in enumerate(sorted(wanted, key=lambda each: each != first)):
                try:
                    answer = await self._lease(
                        bench, acquire=wanted[bench], wait_s=_GLANCE_S if place else _QUEUE_S
                    )
                except Refused:
                    await self._step_back()
                    raise
                if not answer["done"]:
                    first = bench
                    queued(answer["message"])
                    await self._step_back()
                    break
                self._held |= {name for name in devices if self._home(name)["bench"] == bench}

    async def _step_back(self) -> None:
        if not self._state.started_at:
            await self._give_back(set(self._held))

    async def renew(self, caller: Caller) -> None:
        """Each bench does that when it is asked for news."""

    async def release(self, caller: Caller, which: Callable[[str], bool]) -> None:
        run, key = self._run, object()
        try:
            while names := set(filter(which, self._held | self._inherited)):
                try:
                    await self._give_back(names)
                except Refused as refusal:
                    if (
                        self._state.ending
                        or run.abandoned
                        or ((task := asyncio.current_task()) and task.cancelling())
                    ):
                        return
                    reason = "storage" if refusal.code == "unavailable" else "offline"
                    run.hinder(key, reason, refusal.message, holds_all=True)
                    await asyncio.sleep(_RETRY_S)
        finally:
            run.clear(key)

    async def _give_back(self, names: set[str]) -> None:
        for bench, own in self._by_bench(names).items():
            # If the answer is lost, the run may or may not hold them.
            there = {name for name in names if self._home(name)["bench"] == bench}
            self._held, self._inherited = self._held - there, self._inherited | there
            if (await self._lease(bench, release=own))["done"]:
                self._inherited -= there

    async def leave(self, caller: Caller, run_id: str, end: RunEnd) -> None:
        def params(bench: str) -> Json:
            leave_on = self._by_bench(end.leave_on).get(bench, [])
            return {
                "run_id": run_id,
                "succeeded": end.succeeded,
                "leave_on": leave_on,
                "campaign": end.campaign,
            }

        # No gateway may go on with a run whose benches have been told that it is over.
        await self._run.recorded(None)
        await asyncio.gather(
            *(
                self._sites.insist(each, self._state.starter, "run_end", params(each))
                for each in self._cursors()
            )
        )

    async def _lease(self, bench: str, **params: object) -> Json:
        permit, _ = await self._permit(bench)
        caller = self._starter() if "acquire" in params else None
        return await self._call(bench, "run_lease", {"permit": permit, **params}, caller)

    async def _permit(self, bench: str, **asked: object) -> tuple[Json, Json]:
        """With the bench's news. The order matters: see `tickets`."""
        if self._sharing:
            await self._sites.pay_debts(bench)
        news = await self._news(bench, **asked)
        valid_s = min(await self._sharing.permit(), LONGEST_S) if self._sharing else _POLL_S
        return news["ticket"] | {"valid_s": valid_s}, news

    async def _ask_each(self, asked: Mapping[str, Json]) -> list[Json]:
        return await asyncio.gather(*(self._news(bench, **each) for bench, each in asked.items()))

    async def _news(self, bench: str, **asked: object) -> Json:
        """Whatever has disturbed the run there has reached it when this returns."""
        run, after = self._run, self._cursors()[bench]
        news = await self._call(bench, "run_news", {"cursor": after, **asked})
        if why := self._forgot(bench, news):
            run.conclude("failed", why)
        seen = self._cursors()[bench]
        # The journal of a bench that was restored from a backup ends before the cursor.
        self._seen[bench] = news["cursor"] if news["cursor"] < after else max(seen, news["cursor"])
        self._digests[bench] = news["policy"]
        names = self._names_on(bench)
        for told in (
            each for each in news["events"] if each["seq"] > seen and each["kind"] in control.DISTURBANCES
        ):
            own = told["agent"] and told["agent"].endswith(HOLDER_MARK + run.run_id)
            device = names.get(told["device"]) or (
                f"{bench}/{told['device']}" if told["device"] else f"the bench {bench}"
            )
            data = told["data"] | {
                "devices": [names[each] for each in told["data"].get("devices", ()) if each in names]
            }
            if own and told["kind"] == "lease_ended":
                self._held.discard(device)
            control.disturb(
                run,
                Event(told["at"], told["kind"], device, run.caller.name if own else told["agent"], data=data),
            )
        return news

    async def _call(self, bench: str, operation: str, params: Json, caller: Caller | None = None) -> Json:
        """With no `caller` it carries no grants, and so works after the starter's token has been revoked."""
        about = {"run_id": self._run.run_id, "twins": self._run.twins}
        return await self._sites.call(bench, caller or self._state.starter, operation, about | params)

    def _starter(self) -> Caller:
        return self._kernel.pipeline.vouch(self._state.starter)

    def _step(self, command: Command) -> Json:
        assert command.run
        return {
            **{key: getattr(command, key) for key in ("action_id", "name", "is_set", "reason")},
            **{key: getattr(command.run, key) for key in ("number", "approved_by", "policy_hash")},
            "device": self._home(command.device)["device"],
            "args": dict(command.args),
            "approved": list(command.run.approved),
        }

    def _is_own(self, record: Json | None) -> bool:
        return record is not None and record["run_id"] == self._run.run_id

    def _home(self, device: str) -> Json:
        return self._state.homes()[device]

    def _names_on(self, bench: str) -> dict[str, str]:
        """By a device's name there, its name in the run."""
        return {home["device"]: name for name, home in self._state.homes().items() if home["bench"] == bench}

    def _by_bench(self, devices: Iterable[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for home in map(self._state.homes().__getitem__, sorted(devices)):
            found.setdefault(home["bench"], []).append(home["device"])
        return dict(sorted(found.items()))

    def _bench_of(self, number: int) -> str:
        return str(self._home(action_steps.device_of(self._run, self._state.steps[number]))["bench"])

    @staticmethod
    def _number(action_id: str) -> int:
        return int(action_id.rpartition("/")[2].partition(".")[0])
