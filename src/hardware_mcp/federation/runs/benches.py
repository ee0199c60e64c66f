"""A gateway's `RemoteBenches`: plans are checked against its benches, and each run gets its way to them."""

import asyncio
from dataclasses import replace

from hardware_mcp.api.operations.bench import policies
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.runs.audit import SharedRuns
from hardware_mcp.federation.runs.remote_bench import RemoteBench
from hardware_mcp.federation.runs.survey import BenchSnapshot, Forecaster, MergedForecast
from hardware_mcp.federation.runs.transport import BenchTransport
from hardware_mcp.kernel.actions.files import file_parameters
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.plans.check import check
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.plans.outline import Outline
from hardware_mcp.plans.report import Report
from hardware_mcp.runs.action_steps import sends
from hardware_mcp.runs.bench import CheckedPlan, PlanRequest
from hardware_mcp.runs.local_bench import devices_of
from hardware_mcp.runs.records import DeviceLocation
from hardware_mcp.runs.run import Run

_Found = dict[str, tuple[BenchSnapshot, str]]
"""By a device's name in the plan, its bench and its name there."""


class GatewayBenches:
    def __init__(self, gateway: Gateway, cluster: SharedRuns | None) -> None:
        self.transport, self._cluster = BenchTransport(gateway), cluster
        self._forecaster = Forecaster(self.transport)

    @property
    def in_use(self) -> bool:
        return bool(self._cluster or self.transport.bench_names())

    def connect(self, run: Run) -> RemoteBench:
        return RemoteBench(run, self.transport, self.check, self._cluster)

    async def end_lost_run(self, starter: Caller, run_id: str) -> None:
        caller, end = replace(starter, token_id=""), RunEnd(campaign=True)
        benches = self.transport.bench_names()
        await asyncio.gather(*(self.transport.end_run(bench, caller, run_id, end) for bench in benches))

    async def report(self, caller: Caller, request: PlanRequest) -> Report:
        return await self._compile(caller, request, {})

    async def check(self, caller: Caller, request: PlanRequest) -> CheckedPlan:
        found: _Found = {}
        report = await self._compile(self.transport.kernel.pipeline.revalidate(caller), request, found)
        if report.plan is None:
            raise report.refusal()
        watched = {step.device for step in report.plan.steps if step.until or step.maintain}
        locations, digests, cursors = {}, {}, {}
        for name in devices_of(report.plan):
            bench, own = found[name.removesuffix(TWIN_SUFFIX)]
            locations[name] = _location(bench, own, report.plan.twins, name in watched)
            digests[name], cursors[bench.name] = bench.policy.devices[own].digest, bench.survey.cursor
        return CheckedPlan(request.source, report.plan, report.result(), digests, cursors, locations)

    async def _compile(self, caller: Caller, request: PlanRequest, found: _Found) -> Report:
        async def forecast(caller: Caller, outline: Outline, twins: bool) -> MergedForecast:
            lab = await self._forecaster.forecast(caller, outline, twins)
            found.update(lab.locations)
            return lab

        try:
            report = await check(forecast, caller, **vars(request))
        except Refused as refusal:
            report = Report()
            report.error(None, refusal.code, refusal.message, refusal.hint)
        uploaded: set[tuple[str, str]] = set()
        for step in filter(sends, report.steps):
            try:
                for device in (str(step.device), *step.alternatives):
                    await self._prepare(caller, step, *found[device.removesuffix(TWIN_SUFFIX)], uploaded)
            except Refused as refusal:
                report.error(step.plan_step, refusal.code, refusal.message, refusal.hint)
                report.plan = None
        return report

    async def _prepare(
        self,
        caller: Caller,
        step: CompiledStep,
        bench: BenchSnapshot,
        own: str,
        uploaded: set[tuple[str, str]],
    ) -> None:
        """Refuses unless the bench will take the step's approval, and has its files."""
        if step.approvals and not bench.survey.may_approve:
            raise Refused(
                "not_permitted",
                f"The step needs an approval, and the bench {bench.name} takes none from this gateway.",
                hint="Run it on that bench, or have an operator's token made there for the gateway.",
            )
        files = file_parameters(bench.policy.devices[own].type.actions[step.name or ""])
        for file in {(bench.name, step.args[name]) for name in files if name in step.args} - uploaded:
            await self.transport.upload(caller, *file)
            uploaded.add(file)


def _location(bench: BenchSnapshot, own: str, twins: bool, watched: bool) -> DeviceLocation:
    device = bench.policy.devices[own]
    properties = device.type.properties if watched else {}
    return DeviceLocation(
        bench=bench.name,
        device=own + TWIN_SUFFIX * twins,
        policy=bench.policy.digest,
        since=bench.survey.since,
        type=device.type.name,
        serial=device.card.serial,
        simulated=device.simulated,
        speed=bench.survey.speeds.get(own, 1),
        safe_state=dict(device.type.off_state),
        inventory=bench.handles_labware,
        properties={name: policies.dump(spec, "type") for name, spec in properties.items()},
    )
