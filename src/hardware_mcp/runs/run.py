"""A run in the daemon's memory: its entries on their way to the disk, and whatever holds it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from hardware_mcp.kernel.actions.records import until_set
from hardware_mcp.kernel.job import HOLDER_MARK
from hardware_mcp.model.errors import Json, LabError, Refused
from hardware_mcp.model.secrets import scrub
from hardware_mcp.runs.bench import Lab
from hardware_mcp.runs.state import PASSED, RunState

_ANNOUNCED = {
    "began": "run_started",
    "held": "run_paused",
    "resumed": "run_resumed",
    "flagged": "run_flagged",
    "added": "run_extended",
    "withdrawn": "run_replacement_withdrawn",
}
_LEAST_OUTAGE_S = 10.0
"""Of a daemon that has not ended. A shorter silence may be a busy machine."""


@dataclass
class Hindrance:
    """Something in the way that needs no `resume`: it is over when its cause is."""

    reason: str
    message: str
    step: int | None
    holds_all: bool
    since: str
    since_t: float
    stalled: bool = False


class Run:
    def __init__(self, lab: Lab, entries: list[Json]) -> None:
        self.state = state = RunState(entries)
        self.run_id = state.run_id
        self.twins = state.plan.twins
        # Under a name of its own, its leases keep its starter and the starter's other runs out too.
        name = state.starter.name + ("" if self.twins else HOLDER_MARK + self.run_id)
        self.caller = replace(state.starter, name=name)
        self.hindrances: dict[object, Hindrance] = {}
        self.flying: dict[int, Json] = {}
        """The steps whose action is in the pipeline."""
        self.unsaved: list[Json] = []
        self._changed = asyncio.Event()
        away_s = (lab.clock.now() - datetime.fromisoformat(state.last["at"])).total_seconds()
        self._origin = lab.clock.monotonic() - float(state.last["t"]) - max(away_s, 0)
        self.abandoned = False
        """Another gateway has taken it over, so this is no longer what is known of it."""
        self.cleaning: int | None = None
        """The step of its `cleanup` that is being carried out although it has failed or been cancelled."""
        self.stopped: str | None = None
        """What is told of a stop or an outage that came while it was ending."""
        self.may_prepare = len(entries) > 1
        """Since its check a restart or a pause may have undone what it had homed, set up or opened."""
        self._awake = lab.clock.monotonic(), lab.clock.now()
        self.lab = lab.of(self)

    @property
    def t(self) -> float:
        return self.lab.clock.monotonic() - self._origin

    def t_at(self, stamp: str | None) -> float:
        """For a moment before a restart, of which only the wall clock can tell."""
        return self.t - (
            (self.lab.clock.now() - datetime.fromisoformat(stamp)).total_seconds() if stamp else 0
        )

    @property
    def held(self) -> bool:
        return bool(self.state.holds) or any(each.holds_all for each in self.hindrances.values())

    @property
    def status(self) -> str:
        state = self.state
        if state.end and state.ending:
            return str(state.ending["status"])
        if state.proposal:
            return "awaiting_approval"
        return "paused" if self.held and not state.ending else "running"

    def brief(self) -> Json:
        state = self.state
        return {
            "run_id": self.run_id,
            "experiment_id": state.first["plan"]["experiment_id"],
            "agent": state.starter.name,
            "status": self.status,
            "rehearsal": self.twins,
            "requested_at": state.first["at"],
            "finished_at": state.end and state.end["at"],
        }

    def devices(self) -> set[str]:
        state = self.state
        return {*state.plan.leases, *(state.proposal.plan.leases if state.proposal else ())}

    def record(self, kind: str, /, **data: object) -> None:
        """It counts at once. No action starts until it is on the disk."""
        if self.state.end:
            return
        entry = {"kind": kind, "at": self.lab.clock.stamp(), "t": round(self.t, 4), **data}
        self.state.apply(entry)
        self.unsaved.append(entry)
        if kind in _ANNOUNCED:
            self.announce(
                _ANNOUNCED[kind], **{k: v for k, v in data.items() if k not in ("plan", "cursor", "key")}
            )
        self.wake()

    def announce(self, kind: str, /, **data: object) -> None:
        self.lab.note(kind, self.state.starter.name, self.brief(), data)

    def update(self, number: int, **changes: object) -> None:
        self.record("step", step=number, changes=changes)

    def flag(self, flag: str, number: int, message: str) -> None:
        if not any((each["flag"], each["step"]) == (flag, number) for each in self.state.flags[-20:]):
            vial = self.state.steps[number].vial
            vials = [vial] if vial else list(self.state.vials)
            self.record("flagged", flag={"flag": flag, "step": number, "vials": vials, "message": message})

    def pause(self, reason: str, message: str, hint: str, *, key: str | None = None, **more: object) -> None:
        """Hold it until somebody resumes it."""
        if not self.state.ending and (key or reason) not in self.state.holds:
            hold = {"reason": reason, "message": scrub(message), "hint": hint, **more}
            self.record("held", key=key or reason, hold=hold)

    def conclude(self, status: str, error: LabError | Json | None = None) -> None:
        if not self.state.ending:
            shown = error.to_json() if isinstance(error, LabError) else error
            self.record("ending", status=status, error=scrub(shown))

    def hinder(self, key: object, reason: str, message: str, *, holds_all: bool) -> Hindrance:
        known = self.hindrances.get(key)
        if known is None or known.reason != reason:
            step = key if isinstance(key, int) else None
            known = Hindrance(reason, message, step, holds_all, self.lab.clock.stamp(), self.t)
            self.hindrances[key] = known
            if holds_all:
                self.announce("run_paused", hold={"reason": reason, "message": message, "step": step})
            self.wake()
        known.message = message
        return known

    def clear(self, key: object) -> None:
        if gone := self.hindrances.pop(key, None):
            if gone.holds_all and not self.held and not self.state.ending:
                self.announce("run_resumed", by=None)
            self.wake()

    def notice_outage(self) -> None:
        """A machine that slept, or a daemon that was frozen, has watched nothing for that long."""
        clock, (monotonic, wall) = self.lab.clock, self._awake
        self._awake = clock.monotonic(), clock.now()
        # A paused virtual machine shows the lost time on its wall clock alone.
        away_s = max(self._awake[0] - monotonic, (self._awake[1] - wall).total_seconds())
        if away_s > max(self.lab.policy.settings.runs.max_outage_s, _LEAST_OUTAGE_S):
            self.pause_after_outage(away_s)

    def pause_after_outage(self, away_s: float | None) -> None:
        if self.state.parts and not self.twins:
            span = "an unknown time" if away_s is None else f"{away_s:.0f} s"
            message = f"The daemon was away for {span}."
            self.pause("outage", message, "Check the samples, then resume it.")
            if self.state.ending:  # Nobody can resume a clean-up.
                self.stopped = message
                self.wake()

    def admits(self, number: int) -> bool:
        """Whether the step may send its action now."""
        state = self.state
        self.notice_outage()
        if number == self.cleaning:
            return not self.stopped
        return not (self.held or state.ending or state.proposal) and (
            state.status_of(number) == "pending"
            and all(state.status_of(earlier) in PASSED for earlier in state.steps[number].after)
        )

    def admit(self, number: int) -> None:
        if not self.admits(number):
            raise Refused("run_held", f"The run {self.run_id} is held.", hint="See what holds it.")

    def saved(self, count: int) -> None:
        del self.unsaved[: max(0, count - (self.state.count - len(self.unsaved)))]
        if not self.unsaved:
            self.clear("storage")
        self.wake()

    async def recorded(self, wait_s: float | None) -> bool:
        """Wait until all that has happened so far is on the disk."""
        count = self.state.count
        return await self.until(lambda: self.state.count - len(self.unsaved) >= count, wait_s)

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def changed(self, wait_s: float | None = None) -> None:
        await until_set(self._changed, wait_s)

    async def until(self, condition: Callable[[], object], wait_s: float | None = None) -> bool:
        try:
            async with asyncio.timeout(wait_s):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            return False
        return True
