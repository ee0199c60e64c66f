"""The lab's runs: starting them, finding them, and picking them up after a restart."""

import asyncio
import logging
import secrets
from collections.abc import Iterator

from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.actions.records import REPLAY_WINDOW
from hardware_mcp.kernel.alerts import Unattended
from hardware_mcp.kernel.job import HOLDER_MARK
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller, same_agent
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.layout import LAB
from hardware_mcp.runs import control, views
from hardware_mcp.runs.bench import Checked, Lab
from hardware_mcp.runs.engine import Conductor
from hardware_mcp.runs.repository import Keeper
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.state import ENDED
from hardware_mcp.runs.step_execution import Observer

MAX_UNFINISHED = 100
_TICK_S, _STORAGE_RETRY_S, _LAST_SAVE_S, _RECOVERY_S = 0.25, 2.0, 2.0, 20.0
_SEE_HISTORY = "`history` shows what it did. Start the rest with a new run_id."
_log = logging.getLogger(__name__)


class Runs:
    def __init__(self, lab: Lab, keeper: Keeper | None = None) -> None:
        self.observers: list[Observer] = []
        self._lab = lab
        self.live: dict[str, Run] = {}
        self._tasks = Tasks()
        self._starting = asyncio.Lock()
        self._unsubscribe = lab.subscribe(self._on_event)
        self._take_up(keeper or Keeper(lab.policy.root))

    def _take_up(self, keeper: Keeper) -> None:
        self._keeper, keeper.live, keeper.revive = keeper, self.live, self._revive
        # While another gateway conducts, the lab keeps these up to date.
        self._briefs = dict(self._lab.briefs()) if keeper.conducts else self._lab.briefs()
        self._last_read: Run | None = None
        self._ticking: asyncio.Task[None] | None = None
        self._away_s = keeper.away_s(self._lab.clock.now())
        self._made_at = self._lab.clock.monotonic()
        self._recovery = self._tasks.start(self.recover())

    async def change_keeper(self, keeper: Keeper) -> None:
        """This gateway begins or ceases to conduct. What it had in memory counts no more."""
        self._keeper.retire()
        for run in self.live.values():
            run.abandoned = True
            run.wake()
        await self._tasks.close()
        await self._keeper.close()
        self.live.clear()
        self._take_up(keeper)
        await asyncio.wait([self._recovery])

    async def stand_still(self) -> None:
        """Runs stay unfinished. The kernel halts what is under way, and the next daemon finds that."""
        self._unsubscribe()
        await self._tasks.close()

    async def close(self) -> None:
        """After the kernel has closed: a database that hangs must not keep it from making things safe."""
        await asyncio.gather(*(run.recorded(_LAST_SAVE_S) for run in self.live.values()))
        await self._keeper.close()

    async def start(
        self,
        caller: Caller,
        run_id: str | None,
        source: Json | str,
        *,
        rehearse: bool = False,
        reason: str | None = None,
        offer: bool = True,
    ) -> tuple[Run, bool]:
        """The run, and whether this repeats an earlier request. A caller who leaves takes nothing back.

        Without `offer`, no operator is asked: a campaign sees to the approval of its runs.
        """
        starting = asyncio.create_task(self._start(caller, run_id, source, rehearse, reason, offer))
        starting.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        return await asyncio.shield(starting)

    async def find(self, caller: Caller, run_id: str) -> Run:
        """A run that has ended is read from the disk. A rehearsal is its owner's alone."""
        if run_id not in self.live:
            await asyncio.wait([self._recovery])
        brief = self._briefs.get(run_id)
        if brief is None or not _visible(caller, brief):
            known = (each["run_id"] for each in self.listed(caller)[:200])
            raise Refused("not_found", f"There is no run {quoted(run_id)}.", hint=suggest(run_id, known))
        if run := self.live.get(run_id):
            return run
        if brief["status"] not in ENDED and self._keeper.conducts:
            await self._pick_up(run_id)
            return await self.find(caller, run_id)
        if self._last_read is None or self._last_read.run_id != run_id or not self._last_read.state.end:
            entries = await self._keeper.entries(run_id)
            if entries is None:
                raise Refused("not_found", f"The run {run_id!r} {self._lost()}", hint=_SEE_HISTORY)
            run = await asyncio.to_thread(Run, self._lab, entries)  # A stop must not wait for a long one.
            if not run.state.end and self._keeper.conducts:
                # Only the journal knows that it was given up, unless DBOS has revived it meanwhile.
                ended = self._last_read is not None and self._last_read.run_id == run_id
                return await self.find(caller, run_id) if ended else self._revive(entries)
            self._last_read = run
        return self._last_read

    def knows(self, run_id: str) -> bool:
        return run_id in self._briefs

    def listed(self, caller: Caller) -> list[Json]:
        """Newest first."""
        briefs = self._briefs | {run_id: run.brief() for run_id, run in self.live.items()}
        found = [brief for brief in briefs.values() if _visible(caller, brief)]
        return sorted(found, key=lambda brief: brief["requested_at"], reverse=True)

    async def proposals(self) -> dict[str, Run]:
        """The runs that wait for an operator's approval."""
        await asyncio.wait([self._recovery], timeout=_RECOVERY_S)
        for run in self.live.values():
            control.expire(run)
        return {run_id: run for run_id, run in self.live.items() if run.state.proposal}

    def part_of(self, caller: Caller, device: str) -> list[Json]:
        """Runs that have begun come first."""
        runs = sorted(self.live.values(), key=lambda run: not run.state.started_at)
        parts = (views.part_of(run, device) for run in runs if _visible(caller, run.brief()))
        return [part for part in parts if part]

    def unattended(self) -> Iterator[Unattended]:
        if problem := self._keeper.problem():
            yield Unattended("runs/storage", "run_stalled", LAB, problem)
        for run in (run for run in self.live.values() if not run.twins):
            name = f"The run {run.run_id!r} ({run.state.plan.experiment_id})"
            if part := run.state.proposal:
                message = f"{name} of {part.entry['by']} waits to be approved or denied."
                yield Unattended(f"approval/run/{run.run_id}/{part.entry['at']}", "approval", LAB, message)
            for key, hold in run.state.holds.items():
                if hold["reason"] != "pause":
                    message = f"{name} is paused. {hold['message']}"
                    yield Unattended(f"run/{run.run_id}/{key}/{hold['since']}", "run_paused", LAB, message)
            for each in (each for each in run.hindrances.values() if each.stalled):
                message = f"{name} has stalled. {each.message}"
                yield Unattended(f"run/{run.run_id}/{each.step}/{each.since}", "run_stalled", LAB, message)
        for run_id in self._missing() if self._recovery.done() else ():
            message = f"The run {run_id!r} cannot be read from {self._keeper.place}, and stands still."
            yield Unattended(f"run/{run_id}/storage", "run_stalled", LAB, message)

    def _missing(self) -> list[str]:
        """The runs that should be under way here and are not, oldest first."""
        briefs = self._briefs.items() if self._keeper.conducts else ()
        found = [
            run_id for run_id, brief in briefs if brief["status"] not in ENDED and run_id not in self.live
        ]
        return sorted(found, key=lambda run_id: self._briefs[run_id]["requested_at"])

    def _lost(self) -> str:
        return f"is not in {self._keeper.place}: that was replaced."

    async def _start(
        self,
        caller: Caller,
        given: str | None,
        source: Json | str,
        rehearse: bool,
        reason: str | None,
        offer: bool,
    ) -> tuple[Run, bool]:
        await asyncio.wait([self._recovery])
        keeper = self._keeper
        run_id, checked = given or self._id_for(caller, source, rehearse), None

        def made(checked: Checked) -> Json:
            entry = {"kind": "made", "at": self._lab.clock.stamp(), "t": 0, "run_id": run_id}
            entry |= {"starter": caller.to_json(), "rehearse": rehearse}
            return entry | control.proposal(self._lab, caller, source, checked, reason)

        if run_id not in self._briefs:
            checked = await self._lab.check(caller, source, rehearse, None, ())
            await self._require_unused(Run(self._lab, [made(checked)]))
        async with self._starting:
            if checked and not given:
                run_id = self._id_for(caller, source, rehearse)
            if run_id in self._briefs:
                return await self._repeated(caller, run_id, source, rehearse), True
            checked = checked or await self._lab.check(caller, source, rehearse, None, ())
            if len(self.live) >= MAX_UNFINISHED:
                message = f"The lab has {MAX_UNFINISHED} unfinished runs already."
                raise Refused("not_permitted", message, hint="Wait for those, or cancel some.")
            await keeper.open()
            run = Run(self._lab, [made(checked)])
            # The journal's brief comes first: it is what makes the next daemon look for the run.
            brief = run.brief() | {"stored": False}
            await self._lab.enter("run_requested", caller.name, brief, {"plan_hash": checked.plan.digest()})
            self._briefs[run_id], self.live[run_id] = run.brief(), run
            try:
                await keeper.begin(run.state.first)
            except Refused:
                if self.live.get(run_id) is run:
                    del self.live[run_id]
                    self._forget(run_id)
                raise
            self._conduct(run)
            self._catch_up(run)
            if offer and run.state.proposal:
                control.offer(run, caller)
            return run, False

    async def _require_unused(self, run: Run) -> None:
        try:
            await run.lab.require_unused(run.run_id, 1)
        except Refused:
            if run.run_id not in self._briefs:  # Or a repeat of the request has overtaken it.
                raise

    def _id_for(self, caller: Caller, source: Json | str, rehearse: bool) -> str:
        """With no id, a request repeats the caller's unfinished run of the same plan, if there is one."""
        for run in self.live.values():
            own = same_agent(run.state.starter.name, caller.name) and not run.state.ending
            if own and run.state.began_as(source, rehearse):
                return run.run_id
        return secrets.token_hex(8)

    async def _repeated(self, caller: Caller, run_id: str, source: Json | str, rehearse: bool) -> Run:
        brief = self._briefs[run_id]
        if same_agent(brief["agent"], caller.name):
            run = await self.find(caller, run_id)
            recent = not run.state.end or run.t - run.state.end["t"] <= REPLAY_WINDOW.total_seconds()
            if recent and run.state.began_as(source, rehearse):
                return run
        raise Refused(
            "action_id_conflict",
            f"The id {run_id!r} was used by {brief['agent']} at {brief['requested_at']} for "
            f"{brief['experiment_id']}.",
            hint="No run was started. If this is new work, give it a new run_id.",
        )

    async def recover(self) -> None:
        for run_id in self._missing():
            try:
                await self._pick_up(run_id)
            except Refused as refusal:
                _log.error("The run %s cannot be picked up: %s", run_id, refusal.message)
                if self._keeper.is_damaged:
                    await self._let_go(run_id)

    async def _pick_up(self, run_id: str) -> None:
        if entries := await self._keeper.adopt(run_id):
            self._revive(entries)
            return
        if not self._briefs[run_id].get("stored", True):
            self._forget(run_id)
            return
        self._briefs[run_id] |= {"status": "failed", "finished_at": self._lab.clock.stamp()}
        brief, error = (
            self._briefs[run_id],
            Refused("unavailable", f"The run {self._lost()}", hint=_SEE_HISTORY),
        )
        self._lab.note("run_finished", brief["agent"], brief, {"error": error.to_json()})
        await self._let_go(run_id)

    async def _let_go(self, run_id: str) -> None:
        """Nothing is known of the run, so nobody watches what it has on."""
        holder = Caller(f"{self._briefs[run_id]['agent']}{HOLDER_MARK}{run_id}", "agent", "sdk")
        await self._lab.leave(holder, run_id, RunEnd(campaign=True))

    def _forget(self, run_id: str) -> None:
        """It was never stored, so nothing of it was sent, and a repeated request may start it."""
        del self._briefs[run_id]
        self._lab.forget(run_id)

    def _revive(self, entries: list[Json]) -> Run:
        if run := self.live.get(entries[0]["run_id"]):
            return run
        run = Run(self._lab, entries)
        known = self._briefs.setdefault(run.run_id, run.brief() | {"status": "failed"})
        self.live[run.run_id] = run
        if run.twins or known["status"] in ENDED:
            message = "The daemon restarted, and its twins with it." if run.twins else "It had been given up."
            run.conclude("failed", Refused("unavailable", message, hint="Start it again with a new run_id."))
        else:
            self._pause_after_outage(run)
        self._catch_up(run)
        self._conduct(run)
        return run

    def _pause_after_outage(self, run: Run) -> None:
        away_s = None if self._away_s is None else self._away_s + self._lab.clock.monotonic() - self._made_at
        if away_s is None or away_s > self._lab.policy.settings.runs.max_outage_s:
            run.pause_after_outage(away_s)

    def _catch_up(self, run: Run) -> None:
        for event in self._lab.events(run.state.cursor, control.DISTURBANCES):
            control.disturb(run, event)

    def _on_event(self, event: Event) -> None:
        if event.kind in control.DISTURBANCES:
            for run in self.live.values():
                control.disturb(run, event)

    def _conduct(self, run: Run) -> None:
        async def to_its_end() -> None:
            if not run.state.end:
                await Conductor(run, self.observers).conduct()
            await run.recorded(None)
            self._briefs[run.run_id], self._last_read = run.brief(), self.live.pop(run.run_id)
            summary = views.summary(run)
            run.announce("run_finished", **{key: summary[key] for key in ("error", "still_on", "flag_count")})

        self._tasks.start(to_its_end())
        if self._ticking is None or self._ticking.done():
            self._ticking = self._tasks.start(self._keep_time())

    async def _keep_time(self) -> None:
        retrying: asyncio.Task[None] | None = None
        while self.live:
            settings = self._lab.policy.settings.runs
            for run in self.live.values():
                run.notice_outage()
            # Until a pause for an outage is on the disk, the next daemon must find that outage too.
            if self._recovery.done() and not any(
                "outage" in _unsaved_holds(run) for run in self.live.values()
            ):
                self._keeper.beat(self._lab.clock.now())
            for run in list(self.live.values()):
                control.expire(run)
                _announce_stalls(run, settings.stall_s)
                await run.lab.renew(run.caller)
            if retrying is None or retrying.done():
                retrying = self._tasks.start(self._store_again())
            await asyncio.sleep(_TICK_S)

    async def _store_again(self) -> None:
        await self._keeper.try_again()
        await asyncio.sleep(_STORAGE_RETRY_S)


def _unsaved_holds(run: Run) -> set[str]:
    return {entry["key"] for entry in run.unsaved if entry["kind"] == "held"}


def _announce_stalls(run: Run, stall_s: float) -> None:
    if run.unsaved and run.t - run.unsaved[0]["t"] >= stall_s and "storage" not in run.hindrances:
        run.hinder("storage", "storage", "Its progress is not being stored.", holds_all=True)
    for each in run.hindrances.values():
        if each.reason != "queued" and not each.stalled and run.t - each.since_t >= stall_s:
            each.stalled = True
            run.announce("run_stalled", reason=each.reason, message=each.message, step=each.step)


def _visible(caller: Caller, brief: Json) -> bool:
    return not brief["rehearsal"] or same_agent(caller.name, brief["agent"])
