"""The lab's runs as callers meet them: starting one, finding one, and approving one."""

import asyncio
import secrets

from hardware_mcp.kernel.actions.records import REPLAY_WINDOW
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller, same_agent
from hardware_mcp.model.approvals import Approval
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.secrets import scrub
from hardware_mcp.plans.check import check
from hardware_mcp.plans.report import Report
from hardware_mcp.runs import proposals, summaries
from hardware_mcp.runs.action_steps import DISK_WAIT_S
from hardware_mcp.runs.bench import PlanRequest
from hardware_mcp.runs.entries import CheckedPlan, Made
from hardware_mcp.runs.executor import Executor
from hardware_mcp.runs.local_bench import check_locally
from hardware_mcp.runs.records import RunBrief
from hardware_mcp.runs.run import Run

MAX_UNFINISHED = 100
_RECOVERY_S = 20.0


class Runs:
    def __init__(self, kernel: Kernel, executor: Executor) -> None:
        self._kernel, self.executor, self.live = kernel, executor, executor.live
        self._starting = asyncio.Lock()
        kernel.approvals.include(_Proposals(self))

    async def report(self, caller: Caller, request: PlanRequest) -> Report:
        """Check a plan where it would run."""
        remote = self.executor.remote
        if remote and remote.in_use:
            return await remote.report(caller, request)
        return await check(self._kernel, caller, **vars(request))

    async def start(
        self, caller: Caller, run_id: str | None, request: PlanRequest, reason: str | None, offer: bool = True
    ) -> tuple[Run, bool]:
        """The run, and whether this repeats an earlier request. A caller who leaves takes nothing back.

        Without `offer`, no operator is asked: a campaign sees to the approval of its runs.
        """
        starting = asyncio.create_task(self._start(caller, run_id, request, reason, offer))
        starting.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        return await asyncio.shield(starting)

    async def find(self, caller: Caller, run_id: str) -> Run:
        """A rehearsal is its owner's alone."""
        if run_id not in self.live:
            await asyncio.wait([self.executor.recovery])
        brief = self.executor.briefs.get(run_id)
        if brief is None or not _visible(caller, brief):
            known = (brief.run_id for brief in self.listed(caller)[:200])
            raise Refused("not_found", f"There is no run {quoted(run_id)}.", hint=suggest(run_id, known))
        return await self.executor.get(run_id) or await self.find(caller, run_id)

    def knows(self, run_id: str) -> bool:
        return run_id in self.executor.briefs

    def listed(self, caller: Caller) -> list[RunBrief]:
        """Newest first."""
        briefs = self.executor.briefs | {run_id: run.brief() for run_id, run in self.live.items()}
        found = [brief for brief in briefs.values() if _visible(caller, brief)]
        return sorted(found, key=lambda brief: brief.requested_at, reverse=True)

    async def proposals(self) -> dict[str, Run]:
        """The runs that wait for an operator's approval."""
        await asyncio.wait([self.executor.recovery], timeout=_RECOVERY_S)
        for run in self.live.values():
            proposals.expire(run)
        return {run_id: run for run_id, run in self.live.items() if run.state.proposal}

    def using(self, caller: Caller, device: str) -> list[summaries.DeviceInRun]:
        """The device's part in each unfinished run. Those that have begun come first."""
        runs = sorted(self.live.values(), key=lambda run: not run.state.started_at)
        parts = (summaries.device_in(run, device) for run in runs if _visible(caller, run.brief()))
        return [part for part in parts if part]

    async def _check(self, caller: Caller, request: PlanRequest) -> CheckedPlan:
        remote = self.executor.remote
        if remote and remote.in_use:
            return await remote.check(caller, request)
        return await check_locally(self._kernel, caller, request)

    async def _start(
        self, caller: Caller, given_id: str | None, request: PlanRequest, reason: str | None, offer: bool
    ) -> tuple[Run, bool]:
        await asyncio.wait([self.executor.recovery])
        repository = self.executor.repository
        run_id, checked = given_id or self._id_for(caller, request), None

        def new_run(checked: CheckedPlan) -> Run:
            fields = {"run_id": run_id, "starter": caller, "rehearse": request.twins, "reason": scrub(reason)}
            now = self._kernel.clock.stamp()
            return self.executor.load(
                [proposals.entry(Made, checked, caller, self._kernel, at=now, **fields)]
            )

        if run_id not in self.executor.briefs:
            checked = await self._check(caller, request)
            try:
                await new_run(checked).bench.require_unused(1)
            except Refused:
                if run_id not in self.executor.briefs:  # Or a repeat of the request has overtaken it.
                    raise
        async with self._starting:
            if checked and not given_id:
                run_id = self._id_for(caller, request)
            if run_id in self.executor.briefs:
                return await self._repeated(caller, run_id, request), True
            checked = checked or await self._check(caller, request)
            if len(self.live) >= MAX_UNFINISHED:
                message = f"The lab has {MAX_UNFINISHED} unfinished runs already."
                raise Refused("not_permitted", message, hint="Wait for those, or cancel some.")
            await repository.open()
            run = new_run(checked)
            await self.executor.begin(run, repository)
            if offer and run.state.proposal:
                proposals.offer(run, caller)
            return run, False

    def _id_for(self, caller: Caller, request: PlanRequest) -> str:
        """With no id, a request repeats the caller's unfinished run of the same plan, if there is one."""
        for run in self.live.values():
            is_own = same_agent(run.state.starter.name, caller.name)
            if is_own and not run.state.ending and _began_as(run, request):
                return run.run_id
        return secrets.token_hex(8)

    async def _repeated(self, caller: Caller, run_id: str, request: PlanRequest) -> Run:
        brief = self.executor.briefs[run_id]
        if same_agent(brief.agent, caller.name):
            run = await self.find(caller, run_id)
            recent = not run.state.end or run.t - run.state.end.t <= REPLAY_WINDOW.total_seconds()
            if recent and _began_as(run, request):
                return run
        raise Refused(
            "action_id_conflict",
            f"The id {run_id!r} was used by {brief.agent} at {brief.requested_at} for {brief.experiment_id}.",
            hint="No run was started. If this is new work, give it a new run_id.",
        )


class _Proposals:
    """The runs' part in the kernel's approval service."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def waiting(self) -> list[Approval]:
        return [summaries.approval(run) for run in (await self._runs.proposals()).values()]

    async def find(self, run_id: str) -> Approval | None:
        run = (await self._runs.proposals()).get(run_id) if self._runs.knows(run_id) else None
        return summaries.approval(run) if run else None

    async def approve(self, caller: Caller, run_id: str) -> None:
        run = self._runs.live[run_id]
        await proposals.approve(run, caller)
        await run.recorded(DISK_WAIT_S)

    async def deny(self, caller: Caller, run_id: str, reason: str | None) -> None:
        run = self._runs.live[run_id]
        proposals.deny(run, caller, reason)
        await run.recorded(DISK_WAIT_S)


def _began_as(run: Run, request: PlanRequest) -> bool:
    return (run.state.first.source, run.state.first.rehearse) == (request.source, request.twins)


def _visible(caller: Caller, brief: RunBrief) -> bool:
    return not brief.rehearsal or same_agent(caller.name, brief.agent)
