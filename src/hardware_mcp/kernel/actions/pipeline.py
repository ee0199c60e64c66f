"""The one path of every `set` and `invoke`.

`submit` makes a job of a command. `_process` checks it and gets any approval. `_dispatch` takes the locks,
checks again, commits the record and only then has it executed. `Records.finish` writes how it ended.
"""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from hardware_mcp.journal.artifacts import Artifacts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.action_files import ActionFiles
from hardware_mcp.kernel.actions.approvals import Approvals, PendingApproval, run_approver
from hardware_mcp.kernel.actions.assistance import JobAssistance
from hardware_mcp.kernel.actions.execution import after_internal_error, execute
from hardware_mcp.kernel.actions.file_arguments import store_file_arguments
from hardware_mcp.kernel.actions.instructions import Instructions
from hardware_mcp.kernel.actions.records import Records, answer
from hardware_mcp.kernel.actions.unknown_outcomes import UnknownOutcomes
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.driver_call import baseline_properties
from hardware_mcp.kernel.devices.halt import deliver_pending_halt
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.inventory import hazards
from hardware_mcp.kernel.inventory.service import Inventory
from hardware_mcp.kernel.job import Command, Job, Outcome
from hardware_mcp.kernel.leases.ownership import Owners
from hardware_mcp.kernel.leases.table import Leases
from hardware_mcp.kernel.tasks import Tasks, until_set
from hardware_mcp.model.access import DAEMON, Caller
from hardware_mcp.model.actions import ActionRecord, ActionStatus
from hardware_mcp.model.approvals import policy_changed
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.devices import DeviceState, values_of
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.policy import Action
from hardware_mcp.safety import request
from hardware_mcp.safety.permission import require_action
from hardware_mcp.safety.preconditions import Checks, Values, checks_for
from hardware_mcp.safety.scene import Scene


@dataclass
class Pipeline:
    devices: Devices
    records: Records
    approvals: Approvals
    instructions: Instructions
    leases: Leases
    unknown_outcomes: UnknownOutcomes
    inventory: Inventory
    owners: Owners
    journal: Journal
    artifacts: Artifacts
    clock: Clock
    tasks: Tasks
    revalidate: Callable[[Caller], Caller]
    """Gives the caller with the grants that it has now. Refuses one whose token has been revoked."""
    closing: bool = False

    async def submit(self, caller: Caller, command: Command, wait_s: float | None) -> ActionRecord:
        """Gives the record when the action ends, when it needs a person, or after `wait_s`."""
        file_refusal = None
        try:
            current_caller = partial(self.revalidate, caller)
            command = await store_file_arguments(
                self.devices, self.artifacts, self.clock, current_caller, command
            )
        except Refused as error:
            file_refusal = error
        earlier = await self.records.checked_job(command.action_id)
        job = Job.of(command, caller, self.journal.next_number(), self.clock.stamp())
        device, refusal = self._resolve(job, command)
        refusal = refusal or file_refusal
        try:
            if first := self.records.used(command.action_id):
                self.records.require_repeat(first, job.record, valid=refusal is None)
                if earlier:
                    await until_set(earlier.answered, wait_s)
                    first = earlier.snapshot()
                return await self.records.replay(first, device, job.action)
        except Refused as conflict:
            refusal = conflict
        if refusal or device is None or job.action is None:
            self.tasks.start(self.records.finish(job, device, Outcome(ActionStatus.REFUSED, refusal)))
        else:
            self.records.live[job.action_id] = job
            self.tasks.start(self._process(device, job, job.action, dry_run=command.dry_run))
        return await answer(job, wait_s)

    async def obstacle(self, caller: Caller, command: Command) -> Refused | None:
        """What in the devices' state would refuse the command now. Unlike a dry run, it leaves no record."""
        job = Job.of(command, caller, 0, self.clock.stamp())
        device, refusal = self._resolve(job, command)
        if refusal or device is None or job.action is None:
            return refusal
        try:
            checks = checks_for(device.policy, job.action, job.args, self.devices.standing_on(device))
            device.require_usable()
            self.require_free(device, checks)
            await self._check_readings(device, job, checks)
        except Refused as obstacle:
            return obstacle
        return None

    def resume(self, pending: PendingApproval, device: Device, action: Action) -> None:
        """Go on waiting for an approval that was requested before a restart."""
        self.records.live[pending.job.action_id] = pending.job
        self.tasks.start(self._process(device, pending.job, action, pending=pending))

    def _resolve(self, job: Job, command: Command) -> tuple[Device | None, Refused | None]:
        """Find the device and the action, and convert the arguments to their declared types and units."""
        device, record = None, job.record
        try:
            device = self.devices.find(job.caller.name, command.device)
            record.device, record.simulated = device.name, device.simulated
            record.policy_hash = device.policy.digest
            job.action = request.find_action(device.policy, command.name, is_set=command.is_set)
            if command.unreadable:
                raise command.unreadable
            record.args = request.convert_args(device.policy, job.action, command.args)
        except Refused as refusal:
            return device, refusal
        return device, None

    async def _process(
        self,
        device: Device,
        job: Job,
        action: Action,
        *,
        dry_run: bool = False,
        pending: PendingApproval | None = None,
    ) -> None:
        """The job's own task. Whatever happens in it, it ends with a record."""
        try:
            checks = checks_for(device.policy, action, job.args, self.devices.standing_on(device))
            self.inventory.require_known(device, job)
            self._check_access(device, job, checks)
            is_operator = job.caller.is_at_least("operator")
            reasons = [] if is_operator else request.approval_reasons(device.policy, action, job.args)
            if dry_run:
                self.require_free(device, checks)
                await self._check_readings(device, job, checks)
                outcome = Outcome.accepted(reasons)
            else:
                if reasons and device.twin_of is None and pending is None:
                    pending = await self._request_approval(device, job, checks, reasons)
                if pending:
                    await pending.approved()
                    self._check_access(device, job, checks)
                outcome = await self._dispatch(device, job, checks)
        except Refused as refusal:
            outcome = Outcome(ActionStatus.REFUSED, refusal)
        except Exception as error:
            outcome = after_internal_error(job, error)
        if outcome.status is ActionStatus.UNKNOWN:
            self.unknown_outcomes.pause(device, job)
        device.refresh()
        if job.work:
            deliver_pending_halt(device)
        await self.records.finish(job, device, outcome, self.approvals.forget(job) if pending else None)

    async def _request_approval(
        self, device: Device, job: Job, checks: Checks, reasons: list[str]
    ) -> PendingApproval | None:
        """None for a run's step, which was approved with its run."""
        if job.run:
            job.record.approved_by = run_approver(job.run, reasons, device)
            return None
        # Nobody should be called to approve what would be refused anyway. A busy device may yet get there.
        if not device.busy():
            await self._check_readings(device, job, checks)
            self._check_access(device, job, checks)
        return await self.approvals.request(job, device, reasons)

    async def _dispatch(self, device: Device, job: Job, checks: Checks) -> Outcome:
        record = job.record
        job.files = ActionFiles(self.artifacts, record)
        job.assistance = JobAssistance(
            device, job, self.submit, self.devices, self.records, self.approvals, self.instructions
        )
        await job.files.verify(checks.action)
        # While it waited, another device may have gained a standing interlock that names this one.
        checks = checks_for(checks.device, checks.action, checks.args, self.devices.standing_on(device))
        locked = self.inventory.scene(device, job).inputs().keys()
        with self._locks(device, job, checks, locked):
            driver = await device.connection.ready()
            off_beforehand = await self.owners.off_beforehand(device, job)
            await self._check_readings(device, job, checks, locked)
            self._check_access(device, job, checks)
            checks = checks.in_base(values_of(record.readings))
            device.copy_status_to(record)
            if checks.args != record.args:
                record.args_in_base = dict(checks.args)
            event = self.records.event(EventKind.ACTION_DISPATCHED, job.number, record, device)
            facts = self.inventory.claim(device, job) | self.owners.take(device, job, off_beforehand)
            await self.journal.commit(event, facts)
            # A stop may have come while the disk was busy. From here to the driver's call nothing else runs.
            self._check_access(device, job, checks)
            if device.connection.driver is not driver:
                raise Refused("device_offline", f"The link to {device.name} was lost.", hint="Try again.")
            record.state = DeviceState.EXECUTING
            job.checked.set()
            outcome = await execute(self.devices, device, driver, job, checks)
            if outcome.status is ActionStatus.UNKNOWN:
                return await self.unknown_outcomes.prove(device, job) or outcome
            return outcome

    def require_free(
        self, device: Device, checks: Checks, serves: Job | None = None, also_read: Iterable[str] = ()
    ) -> list[Device]:
        """Refuse unless the device and those that its checks read can be locked. Gives those others."""
        names = checks.shared_locks().union(also_read) - {device.policy.name}
        others = [self.devices.beside(device, name) for name in names]
        if busy := device.busy(concurrent=checks.action.concurrent):
            raise busy
        for other in others:
            if busy := other.busy(only_reading=True, apart_from=serves):
                raise busy
        return others

    @contextmanager
    def _locks(self, device: Device, job: Job, checks: Checks, also_read: Iterable[str]) -> Iterator[None]:
        """All at once or not at all, so that no two jobs can wait for each other."""
        others = self.require_free(device, checks, job.serves, also_read)
        locks = [device.jobs, *(other.readers for other in others)]
        for holders in locks:
            holders.add(job)
        try:
            yield
        finally:
            for holders in locks:
                holders.discard(job)

    def _check_access(self, device: Device, job: Job, checks: Checks) -> None:
        """Grants, limits, latches and leases. They need no reading, and are checked after every wait."""
        # A lease that has ended, or that the shutdown ends, still needs its end-of-lease rule.
        if self.closing and job.caller is not DAEMON:
            raise Refused("unavailable", "The daemon is shutting down.", hint="Repeat the request.")
        if job.record.policy_hash != device.policy.digest:
            raise policy_changed()
        require_action(self.revalidate(job.caller), device.policy, checks.action, self.clock.now())
        request.require_hard_limits(device.policy, checks.action, checks.args)
        device.require_usable()
        self.leases.require_access(job.caller, device)
        if job.interruption and (cause := job.interruption.error):
            raise Refused(cause.code, f"{cause.message} Nothing was sent.", hint=cause.hint)
        if job.run:
            job.run.admit()

    async def _check_readings(
        self, device: Device, job: Job, checks: Checks, locked: Set[str] | None = None
    ) -> None:
        """Preconditions, interlocks and hazards, by fresh readings. `locked` devices hold still."""
        await device.connection.ready()
        await self.inventory.require_reachable(self.inventory.judge(device, job))
        scene = self.inventory.scene(device, job)
        await hazards.prepare(scene)
        scene_inputs = scene.inputs()
        values = await self._read_inputs(device, job, checks, scene_inputs)
        checks.require_open(values)
        # The labware is judged last, as it is at this moment, so that nothing can come between.
        scene = self.inventory.scene(device, job)
        read = scene_inputs.keys() if locked is None else scene_inputs.keys() & locked
        if not scene.inputs().keys() <= read:
            raise Refused("device_busy", "Its labware was moved while it was judged.", hint="Try again.")
        self._require_no_hazard(device, job, scene, values)

    async def _read_inputs(
        self, device: Device, job: Job, checks: Checks, scene_inputs: dict[str, set[str]]
    ) -> Values:
        """Other devices may be slow, so the device's own readings are taken last. They go into the record."""
        inputs = checks.inputs()
        for name, properties in scene_inputs.items():
            inputs.setdefault(name, set()).update(properties)
        own = {*inputs.pop(device.policy.name, ()), *baseline_properties(device, checks.action)}
        values = await self.devices.read(device, inputs)
        try:
            job.record.readings = await device.connection.read(sorted(own))
        except Refused:
            # A sensor that is silent on a link that is still up counts as open, not as offline.
            if device.connection.driver is None:
                raise
            job.record.readings = {}
        return {**values, device.policy.name: values_of(job.record.readings)}

    def _require_no_hazard(self, device: Device, job: Job, scene: Scene, values: Values) -> None:
        rules = self.devices.policy.rules + hazards.rules_of_gateway(self.devices.policy, job.caller)
        values = values if device.twin_of else self.owners.with_last_known(values)
        warnings = hazards.require_safe(scene, values, rules, planned=job.run is not None)
        self.inventory.require_undisturbed(device, job, scene)
        self.inventory.note_cooling(device, job, scene, values)
        if warnings:
            job.record.warnings = warnings
