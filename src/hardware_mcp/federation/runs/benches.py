"""A gateway's `RemoteBenches`: plans are checked against its benches, and each run gets its way to them."""

import asyncio
from dataclasses import replace

from hardware_mcp.api.operations.bench import policies
from hardware_mcp.federation.gateway import artifacts
from hardware_mcp.federation.gateway.follower import GATEWAY_CALLER
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.runs.remote_bench import Lead, RemoteBench, end_run
from hardware_mcp.federation.runs.survey import BenchSnapshot, Forecaster, MergedForecast
from hardware_mcp.kernel.action_files import file_parameters
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.plans.check import check
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.plans.outline import Outline
from hardware_mcp.plans.report import Report
from hardware_mcp.runs.action_steps import sends
from hardware_mcp.runs.bench import PlanRequest
from hardware_mcp.runs.entries import CheckedPlan
from hardware_mcp.runs.local_bench import devices_of
from hardware_mcp.runs.records import DeviceLocation
from hardware_mcp.runs.run import Run

_Found = dict[str, tuple[BenchSnapshot, str]]
"""By a device's name in the plan, its bench and its name there."""


class GatewayBenches:
    def __init__(self, gateway: Gateway, lead: Lead | None) -> None:
        self._gateway, self._directory, self._lead = gateway, gateway.directory, lead
        self._forecaster = Forecaster(gateway)

    @property
    def in_use(self) -> bool:
        return bool(self._lead or self._directory.remote)

    def connect(self, run: Run) -> RemoteBench:
        return RemoteBench(run, self._gateway, self.check, self._lead)

    async def end_lost_run(self, starter: Caller, run_id: str) -> None:
        caller, end = replace(starter, token_id=""), RunEnd(campaign=True)
        benches = self._directory.remote.values()
        await asyncio.gather(*(end_run(self._gateway, bench.name, caller, run_id, end) for bench in benches))

    async def report(self, caller: Caller, request: PlanRequest) -> Report:
        return await self._compile(caller, request, {})

    async def check(self, caller: Caller, request: PlanRequest) -> CheckedPlan:
        found: _Found = {}
        caller = self._gateway.kernel.pipeline.revalidate(caller)
        checked = request.passed(await self._compile(caller, request, found))
        watched = {step.device for step in checked.plan.steps if step.until or step.maintain}
        locations, cursors = {}, {}
        for name in devices_of(checked.plan):
            bench, own = found[name.removesuffix(TWIN_SUFFIX)]
            locations[name] = _location(bench, own, checked.plan.twins, name in watched)
            checked.digests[name], cursors[bench.name] = bench.policy.devices[own].digest, bench.survey.cursor
        checked.cursor, checked.locations = cursors, locations or None
        return checked

    async def _compile(self, caller: Caller, request: PlanRequest, found: _Found) -> Report:
        worklists: set[str] = set()

        async def forecast(caller: Caller, outline: Outline, twins: bool) -> MergedForecast:
            for each in outline.worklists - worklists:
                await artifacts.copy_to(self._directory.local, self._directory, GATEWAY_CALLER, each)
            worklists.update(outline.worklists)
            lab = await self._forecaster.forecast(caller, outline, twins)
            found.update(lab.locations)
            return lab

        try:
            report = await check(forecast, caller, **vars(request))
        except Refused as refusal:
            report = Report()
            report.refuse(None, refusal)
        uploaded: set[tuple[str, str]] = set()
        for step in filter(sends, report.steps):
            try:
                for device in (str(step.device), *step.alternatives):
                    for file in _files(step, *found[device.removesuffix(TWIN_SUFFIX)]) - uploaded:
                        await self._upload(caller, *file)
                        uploaded.add(file)
            except Refused as refusal:
                report.refuse(step.plan_step, refusal)
                report.plan = None
        # The gateway that leads the runs, now or later, checks the plan too.
        for bench in {each.name for each, _ in found.values()} if self._lead else ():
            try:
                for each in worklists:
                    await self._upload(caller, bench, each)
            except Refused as refusal:
                if report.plan:
                    report.refuse(None, refusal)
                    report.plan = None
        return report

    async def _upload(self, caller: Caller, bench: str, artifact_id: str) -> None:
        """A step's file goes to its bench when the plan is checked, so no gateway needs it afterwards."""
        client = self._directory.require(bench) if caller.is_at_least("agent") else self._directory.local
        await artifacts.copy_to(client, self._directory, caller, artifact_id)
        await client.call(artifacts.read(caller, artifact_id, length=0))


def _files(step: CompiledStep, bench: BenchSnapshot, own: str) -> set[tuple[str, str]]:
    """Each with the bench that needs it. Refuses unless that bench will take the step's approval."""
    if step.approvals and not bench.survey.may_approve:
        message = f"The step needs an approval, and the bench {bench.name} takes none from this gateway."
        hint = "Run it on that bench, or have an operator's token made there for the gateway."
        raise Refused("not_permitted", message, hint=hint)
    files = file_parameters(bench.policy.devices[own].type.actions[step.name or ""])
    return {(bench.name, step.args[name]) for name in files if name in step.args}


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
