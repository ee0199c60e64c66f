"""The lab of a gateway: plans are checked against its benches, and each run gets its own way to them."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from typing import Protocol

from hardware_mcp.api.operations.bench import policies
from hardware_mcp.federation.runs.sites import Sites
from hardware_mcp.federation.runs.survey import Benches, Surveyed, Surveyor
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.action_files import file_parameters
from hardware_mcp.kernel.job import HOLDER_MARK
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.plans.campaign_check import check
from hardware_mcp.plans.compiled import CompiledPlan, Step
from hardware_mcp.plans.outline import Outline
from hardware_mcp.plans.report import Report
from hardware_mcp.runs.bench import Checked
from hardware_mcp.runs.local_bench import LocalLab, devices_of


class Sharing(Protocol):
    """The database that several gateways share."""

    @property
    def briefs(self) -> dict[str, Json]: ...

    async def permit(self) -> float:
        """For how many seconds more this gateway conducts the runs. Raises `Refused` if it may not."""

    async def enter(self, event: Event, brief: Json) -> None: ...

    def note(self, event: Event | None, run_id: str, brief: Json | None) -> None: ...


class CheckingLab(LocalLab):
    def __init__(self, sites: Sites, surveyor: Surveyor, sharing: Sharing | None) -> None:
        super().__init__(sites.kernel)
        self._sites, self._surveyor, self._sharing = sites, surveyor, sharing

    @property
    def _has_benches(self) -> bool:
        return bool(self._sharing or self._sites.gateway.directory.benches)

    async def report(self, caller: Caller, plan: Json | str, twins: bool) -> Report:
        if not self._has_benches:
            return await super().report(caller, plan, twins)
        return (await self._compile(caller, plan, twins, None, ()))[0]

    async def check(
        self,
        caller: Caller,
        plan: Json | str,
        twins: bool,
        earlier: CompiledPlan | None,
        done: Collection[int],
    ) -> Checked:
        if not self._has_benches:
            return await super().check(caller, plan, twins, earlier, done)
        report, lab = await self._compile(self._kernel.pipeline.vouch(caller), plan, twins, earlier, done)
        if report.plan is None:
            raise report.refusal()
        watched = {step.device for step in report.plan.steps if step.until or step.maintain}
        homes, digests, cursors = {}, {}, {}
        for name in devices_of(report.plan):
            bench, own = lab[name.removesuffix(TWIN_SUFFIX)]
            homes[name] = _home(bench, own, report.plan.twins, name in watched)
            digests[name], cursors[bench.bench] = bench.policy.devices[own].digest, bench.told["cursor"]
        return Checked(report.plan, report.to_json(), digests, cursors, homes)

    async def _compile(
        self,
        caller: Caller,
        plan: Json | str,
        twins: bool,
        earlier: CompiledPlan | None,
        done: Collection[int],
    ) -> tuple[Report, dict[str, tuple[Surveyed, str]]]:
        homes: dict[str, tuple[Surveyed, str]] = {}

        async def survey(caller: Caller, outline: Outline, twins: bool) -> Benches:
            lab = await self._surveyor.survey(caller, outline, twins)
            homes.update(lab.homes)
            return lab

        try:
            report = await check(survey, caller, plan, twins=twins, earlier=earlier, done=done)
        except Refused as refusal:
            report = Report()
            report.error(None, refusal.code, refusal.message, refusal.hint)
        found: set[tuple[str, str]] = set()
        for step in (each for each in report.steps if each.device and each.kind in ("set", "invoke")):
            try:
                for device in (str(step.device), *step.alternatives):
                    await self._require_fit(caller, step, *homes[device.removesuffix(TWIN_SUFFIX)], found)
            except Refused as refusal:
                report.error(step.plan_step, refusal.code, refusal.message, refusal.hint)
                report.plan = None
        return report, homes

    async def _require_fit(
        self, caller: Caller, step: Step, bench: Surveyed, own: str, found: set[tuple[str, str]]
    ) -> None:
        if step.approvals and not bench.told["may_approve"]:
            raise Refused(
                "not_permitted",
                f"The step needs an approval, and the bench {bench.bench} takes none from this gateway.",
                hint="Run it on that bench, or have an operator's token made there for the gateway.",
            )
        files = file_parameters(bench.policy.devices[own].type.actions[step.name or ""])
        for each in {(bench.bench, step.args[name]) for name in files if name in step.args} - found:
            await self._sites.supply(caller, *each)
            found.add(each)

    def briefs(self) -> dict[str, Json]:
        return self._sharing.briefs if self._sharing else super().briefs()

    async def enter(self, kind: str, agent: str, brief: Json, data: Json) -> None:
        if self._sharing is None:
            return await super().enter(kind, agent, brief, data)
        event, _ = self._entry(kind, agent, brief, data)
        await self._journal.commit(event)
        return await self._sharing.enter(event, brief)

    def note(self, kind: str, agent: str, brief: Json, data: Json) -> None:
        if self._sharing is None:
            return super().note(kind, agent, brief, data)
        event, _ = self._entry(kind, agent, brief, data)
        self._journal.note(event)
        return self._sharing.note(event, brief["run_id"], brief)

    def forget(self, run_id: str) -> None:
        return self._sharing.note(None, run_id, None) if self._sharing else super().forget(run_id)

    async def leave(self, caller: Caller, run_id: str, end: RunEnd) -> None:
        """For a run of which nothing is known any more, and so not its benches."""
        await super().leave(caller, run_id, end)
        starter = replace(caller, name=caller.name.removesuffix(HOLDER_MARK + run_id), token_id="")
        benches = [each.name for each in self._sites.gateway.directory.benches.values()]
        params = {"run_id": run_id, "campaign": end.campaign}
        await asyncio.gather(*(self._sites.insist(each, starter, "run_end", params) for each in benches))


def _home(bench: Surveyed, own: str, twins: bool, watched: bool) -> Json:
    """It is stored with the run, so that any gateway can go on with it while the bench is away."""
    device = bench.policy.devices[own]
    properties = device.type.properties if watched else {}
    return {
        "bench": bench.bench,
        "device": own + TWIN_SUFFIX * twins,
        "policy": bench.policy.digest,
        "since": bench.told.get("since"),
        "type": device.type.name,
        "serial": device.card.serial,
        "simulated": device.simulated,
        "speed": bench.told["speeds"].get(own, 1),
        "safe_state": dict(device.type.off_state),
        "inventory": bench.handles_labware,
        "properties": {name: policies.dump(each, "type") for name, each in properties.items()},
    }
