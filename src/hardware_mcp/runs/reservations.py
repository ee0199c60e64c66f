"""A run's hold on the labware, slots and stock that it was checked with."""

import asyncio
import contextlib

from hardware_mcp.model.errors import Refused
from hardware_mcp.runs import action_steps
from hardware_mcp.runs.run import Run

_RETRY_S = 1.0


class Reservation:
    def __init__(self, run: Run) -> None:
        self._run, state = run, run.state
        self.items = set(state.plan.reserves or ()) if state.started_at and not state.unchecked else set()
        self._paused: bool | None = None
        """What the lab was last told."""
        self._closed = False

    async def take(self, items: set[str]) -> None:
        """With its leases. Until it has begun it waits with neither, so no two runs wait for each other."""
        run = self._run
        while True:
            await action_steps.lease(run, "start")
            if await self._try(items):
                return
            if not run.state.started_at:
                await self._give_back()
                await run.lab.release(run.caller, lambda name: True)
            while not await self._try(items):
                await asyncio.sleep(action_steps.PROBE_S)
            if not run.state.started_at:
                await self._give_back()

    async def keep(self) -> None:
        """Tell the lab whether the run stands still, for only then may an operator change its labware."""
        run = self._run
        while not self._closed:
            stalled = any(each.stalled for each in run.hindrances.values())
            paused = bool(run.held or run.state.proposal or stalled)
            if self.items and paused != self._paused:
                with contextlib.suppress(Refused):
                    await run.lab.reserve(run.caller, self.items, paused=paused)
                    self._paused = paused
                    continue
            await run.changed(_RETRY_S)

    def close(self) -> None:
        self._closed = True

    async def _give_back(self) -> None:
        self.items = set()
        await self._run.lab.reserve(self._run.caller, (), paused=False)

    async def _try(self, items: set[str]) -> bool:
        run = self._run
        try:
            if items or self.items:
                await run.lab.reserve(run.caller, items, paused=False)
        except Refused as refusal:
            if refusal.code != "leased":
                raise
            run.hinder(
                "start", "leased" if run.state.started_at else "queued", refusal.message, holds_all=False
            )
            return False
        self.items, self._paused = items, False
        run.clear("start")
        return True
