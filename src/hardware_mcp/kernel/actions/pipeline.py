"""The one path of every `set` and `invoke`."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from hardware_mcp.journal.artifacts import Artifacts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel import action_files
from hardware_mcp.kernel.actions import firmware_images
from hardware_mcp.kernel.actions.approvals import Approvals, Pending, forget, run_approver
from hardware_mcp.kernel.actions.assistance import Helping
from hardware_mcp.kernel.actions.execution import after_own_failure, execute
from hardware_mcp.kernel.actions.instructions import Instructions
from hardware_mcp.kernel.actions.records import Records, answer, until_set
from hardware_mcp.kernel.actions.unknown_outcomes import Unknowns
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.driver_call import baseline_of
from hardware_mcp.kernel.devices.registry import Devices, values_of
from hardware_mcp.kernel.inventory import hazards
from hardware_mcp.kernel.inventory.service import Inventory
from hardware_mcp.kernel.job import Command, Job, Outcome, new_record
from hardware_mcp.kernel.leases.ownership import Owners
from hardware_mcp.kernel.leases.table import Leases
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import DAEMON, Caller
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.policy import Action
from hardware_mcp.safety import request
from hardware_mcp.safety.gates import Gates, Values, gates_for
from hardware_mcp.safety.permission import require_action
from hardware_mcp.safety.scene import Scene

_log = logging.getLogger(__name__)


@dataclass
class Pipeline:
    devices: Devices
    records: Records
    approvals: Approvals
    leases: Leases
    unknowns: Unknowns
    inventory: Inventory
    owners: Owners
    journal: Journal
    artifacts: Artifacts
    clock: Clock
    tasks: Tasks
    vouch: Callable[[Caller], Caller]
    """The caller with the grants that it has now. Refuses one whose token has been revoked."""
    after_work: Callable[[Device], object]
    closing: bool = False

    def __post_init__(self) -> None:
        self.instructions = Instructions(self.journal, self.clock)

    async def submit(self, caller: Caller, command: Command, wait_s: float | None) -> Json:
        """Gives the record when the action ends, when it needs a person, or after `wait_s`."""
        command, bad_file = await self.with_files(caller, command)
        # A request that is still being judged has not used its id up yet.
        while (earlier := self.records.live.get(command.action_id)) and not earlier.judged.is_set():
            await earlier.judged.wait()
        job = Job(self.journal.next_number(), caller, new_record(command, caller, self.clock.stamp()))
        device, refusal = self._understand(job, command)
        refusal = refusal or bad_file
        try:
            if first := self.records.used(command.action_id):
                self.records.require_repeat(first, job.record, understood=refusal is None)
                if earlier:
                    await until_set(earlier.answered, wait_s)
                return await self.records.replay(earlier.snapshot() if earlier else first, device, job.action)
        except Refused as conflict:
            refusal = conflict
        if refusal or device is None or job.action is None:
            self.tasks.start(self.records.finish(job, device, Outcome("refused", refusal)))
        else:
            self.records.live[job.action_id] = job
            self.tasks.start(self._see_through(device, job, job.action, command.dry_run))
        return await answer(job, wait_s)

    async def obstacle(self, caller: Caller, command: Command) -> Refused | None:
        """What in the devices' state would refuse the command now. Unlike a dry run, it leaves no record."""
        job = Job(0, caller, new_record(command, caller, self.clock.stamp()))
        device, refusal = self._understand(job, command)
        if refusal or device is None or job.action is None:
            return refusal
        try:
            gates = gates_for(device.policy, job.action, job.args, self.devices.standing_on(device))
            device.require_usable()
            self.require_free(device, gates)
            await self._require_open(device, job, gates)
        except Refused as obstacle:
            return obstacle
        return None

    def resume(self, pending: Pending, device: Device, action: Action) -> None:
        """Go on waiting for an approval that was asked for before a restart."""
        self.records.live[pending.job.action_id] = pending.job
        self.tasks.start(self._see_through(device, pending.job, action, False, pending))

    async def with_files(self, caller: Caller, command: Command) -> tuple[Command, Refused | None]:
        """With each `file` argument as an artifact's id, which binds all that follows to those bytes."""
        args, names = dict(command.args), []
        with suppress(Refused):  # `_understand` refuses the same.
            policy = self.devices.real(command.device).policy
            action = request.find_action(policy, command.name, is_set=command.is_set)
            names = [
                name
                for name in action_files.file_parameters(action)
                if name in request.convert_args(policy, action, args)
            ]
        if not names:
            return command, None
        try:
            for name in names:
                require_action(self.vouch(caller), policy, action, self.clock.now())
                args[name] = await action_files.take(
                    self.artifacts, self.devices.policy, args[name], caller.name, command.action_id
                )
                if action.spec.category == "flash":
                    given, lab = command.args[name], self.devices.policy.root
                    firmware_images.require_source(
                        self.vouch(caller), policy, lab, given, args[name], self.clock.now()
                    )
        except Refused as refusal:
            return command, refusal
        return replace(command, args=args), None

    def _understand(self, job: Job, command: Command) -> tuple[Device | None, Refused | None]:
        device, job.run, job.serves = None, command.run, command.serves
        try:
            device = self.devices.find(job.caller.name, command.device)
            job.record |= {
                "device": device.name,
                "simulated": device.simulated,
                "policy_hash": device.policy.digest,
            }
            job.action = request.find_action(device.policy, command.name, is_set=command.is_set)
            if command.unreadable:
                raise command.unreadable
            job.record["args"] = request.convert_args(device.policy, job.action, command.args)
        except Refused as refusal:
            return device, refusal
        return device, None

    async def _see_through(
        self, device: Device, job: Job, action: Action, dry_run: bool, pending: Pending | None = None
    ) -> None:
        try:
            gates = gates_for(device.policy, action, job.args, self.devices.standing_on(device))
            self.inventory.require_known(device, job)
            self._admit(device, job, gates)
            why = request.approval_reasons(device.policy, action, job.args)
            why = [] if job.caller.is_at_least("operator") else why
            if dry_run:
                self.require_free(device, gates)
                await self._require_open(device, job, gates)
                outcome = Outcome("accepted", result={"needs_approval": why} if why else {})
            else:
                if why and device.twin_of is None and job.run:
                    job.record["approved_by"] = run_approver(job.run, why, device)
                elif why and device.twin_of is None:
                    pending = pending or await self._ask(device, job, gates, why)
                    await self._await_verdict(pending)
                    self._admit(device, job, gates)
                outcome = await self._dispatch(device, job, gates)
        except Refused as refusal:
            outcome = Outcome("refused", refusal)
        except Exception as error:
            _log.exception("The pipeline failed")
            outcome = after_own_failure(job, error)
        if outcome.status == "unknown":
            self.unknowns.pause(device, job)
        device.refresh()
        if job.work:
            self.after_work(device)
        if pending:
            self.approvals.pending.pop(job.action_id, None)
        await self.records.finish(job, device, outcome, forget(job) if pending else None)

    def _admit(self, device: Device, job: Job, gates: Gates) -> None:
        """Everything that needs no reading. It is asked again whenever time has passed."""
        # A lease that has ended, or that the shutdown ends, still needs its end-of-lease rule.
        if self.closing and job.caller is not DAEMON:
            raise Refused("unavailable", "The daemon is shutting down.", hint="Repeat the request.")
        if job.record["policy_hash"] != device.policy.digest:
            raise Refused(
                "not_permitted", "The policy changed while it waited.", hint="Make the request again."
            )
        require_action(self.vouch(job.caller), device.policy, gates.action, self.clock.now())
        request.require_hard_limits(device.policy, gates.action, gates.args)
        device.require_usable()
        self.leases.require_access(job.caller, device)
        if job.interruption and (cause := job.interruption.error):
            raise Refused(cause.code, f"{cause.message} Nothing was sent.", hint=cause.hint)
        if job.run:
            job.run.admit()

    async def _ask(self, device: Device, job: Job, gates: Gates, why: list[str]) -> Pending:
        # Nobody should be called to approve what would be refused anyway. A busy device may yet get there.
        if not device.busy():
            await self._require_open(device, job, gates)
            self._admit(device, job, gates)
        ttl_s = self.devices.policy.settings.access.approval_ttl_s
        return await self.approvals.ask(device, job, gates.action, why, ttl_s)

    async def _await_verdict(self, pending: Pending) -> None:
        job = pending.job
        if not pending.verdict.done():
            job.judged.set()
            job.answered.set()
        verdict = await pending.verdict
        if isinstance(verdict, Refused):
            raise verdict
        job.answered.clear()
        job.record |= {"status": "running", "result": {}, "approved_by": verdict}

    async def _dispatch(self, device: Device, job: Job, gates: Gates) -> Outcome:
        job.files = action_files.Files(self.artifacts, job.record)
        job.helping = Helping(self, device, job)
        await job.files.verify(gates.action)
        # While it waited, another device may have gained a standing interlock that names this one.
        gates = gates_for(gates.device, gates.action, gates.args, self.devices.standing_on(device))
        read = self.inventory.scene(device, job).inputs()
        with self._locks(device, job, gates, read):
            driver = await device.connection.ready()
            unread = await self.owners.found_off(device, job)
            await self._require_open(device, job, gates, locked=read)
            self._admit(device, job, gates)
            gates = gates.in_base(values_of(job.record["readings"]))
            job.record |= device.status() | ({} if gates.args == job.args else {"args_in_base": gates.args})
            dispatched = self.records.event("action_dispatched", job.number, job.record, device.name)
            facts = (self.inventory.claim(device, job) or {}) | self.owners.take(device, job, unread)
            await self.journal.commit(dispatched, facts)
            # A stop may have come while the disk was busy. From here to the driver's call nothing else runs.
            self._admit(device, job, gates)
            if device.connection.driver is not driver:
                raise Refused("device_offline", f"The link to {device.name} was lost.", hint="Try again.")
            job.record["state"] = "EXECUTING"
            job.judged.set()
            outcome = await execute(self.devices, device, driver, job, gates)
            if outcome.status == "unknown":
                return await self.unknowns.prove(device, job) or outcome
            return outcome

    def require_free(
        self, device: Device, gates: Gates, serves: Job | None = None, also_read: Iterable[str] = ()
    ) -> list[Device]:
        names = gates.shared_locks().union(also_read) - {device.policy.name}
        read = [self.devices.beside(device, name) for name in names]
        for busy in (
            device.busy(concurrent=gates.action.concurrent),
            *(d.busy(only_reading=True, apart_from=serves) for d in read),
        ):
            if busy:
                raise busy
        return read

    @contextmanager
    def _locks(self, device: Device, job: Job, gates: Gates, read: Iterable[str]) -> Iterator[None]:
        """All at once or not at all, so that no two jobs can wait for each other."""
        others = self.require_free(device, gates, job.serves, read)
        holders = [device.jobs, *(other.readers for other in others)]
        for each in holders:
            each.add(job)
        try:
            yield
        finally:
            for each in holders:
                each.discard(job)

    async def _require_open(
        self, device: Device, job: Job, gates: Gates, locked: Iterable[str] | None = None
    ) -> None:
        """It ends with the judgement of the labware as it is at that moment, so nothing can come between."""
        inputs, own = gates.inputs(), device.policy.name
        await device.connection.ready()
        await self.inventory.require_reachable(self.inventory.judge(device, job))
        scene = self.inventory.scene(device, job)
        await hazards.prepare(scene)
        for name, needed in (asked := scene.inputs()).items():
            inputs.setdefault(name, set()).update(needed)
        # Other devices may be slow, so the device's own readings are taken last.
        names = {*inputs.pop(own, ()), *baseline_of(device, gates.action)}
        values = await self.devices.read(device, inputs)
        try:
            job.record["readings"] = await device.connection.read(sorted(names))
        except Refused:
            # A sensor that is silent on a link that is still up counts as open, not as offline.
            if device.connection.driver is None:
                raise
            job.record["readings"] = {}
        values = {**values, own: values_of(job.record["readings"])}
        gates.require_open(values)
        scene = self.inventory.scene(device, job)
        if not scene.inputs().keys() <= asked.keys() & {*(asked if locked is None else locked)}:
            raise Refused("device_busy", "Its labware was moved while it was judged.", hint="Try again.")
        self._require_no_hazard(device, job, scene, values)

    def _require_no_hazard(self, device: Device, job: Job, scene: Scene, values: Values) -> None:
        rules = self.devices.policy.rules + hazards.rules_of_gateway(self.devices.policy, job.caller)
        values = values if device.twin_of else self.owners.with_last_known(values)
        warnings = hazards.require_safe(scene, values, rules, planned=job.run is not None)
        self.inventory.require_undisturbed(device, job, scene)
        self.inventory.note_cooling(device, job, scene, values)
        job.record |= {"warnings": warnings} if warnings else {}
