"""A run's reservation of the labware, slots and stock that it was checked with."""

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

    async def acquire(self, items: set[str]) -> None:
        """With its leases. Until it has begun it waits with neither, so no two runs wait for each other."""
        run = self._run
        while True:
            await action_steps.lease(run, "start")
            if await self._try(items):
                return
            if not run.state.started_at:
                await self._give_back()
                await run.bench.release(lambda name: True)
            while not await self._try(items):
                await asyncio.sleep(action_steps.PROBE_S)
            if not run.state.started_at:
                await self._give_back()

    async def report_pauses(self) -> None:
        """Tell the lab whether the run stands still, for only then may an operator change its labware."""
        run = self._run
        while not self._closed:
            paused = bool(run.is_paused or run.state.proposal or run.is_stalled)
            if self.items and paused != self._paused:
                with contextlib.suppress(Refused):
                    await run.bench.reserve(self.items, paused=paused)
                    self._paused = paused
                    continue
            await run.changed(_RETRY_S)

    def close(self) -> None:
        self._closed = True

    async def _give_back(self) -> None:
        self.items = set()
        await self._run.bench.reserve((), paused=False)

    async def _try(self, items: set[str]) -> bool:
        run = self._run
        try:
            if items or self.items:
                await run.bench.reserve(items, paused=False)
        except Refused as refusal:
            if refusal.code != "leased":
                raise
            run.block("start", "leased" if run.state.started_at else "queued", refusal.message)
            return False
        self.items, self._paused = items, False
        run.unblock("start")
        return True
