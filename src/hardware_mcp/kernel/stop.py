"""The emergency stop, its reset, and cancelling one's own work."""

import asyncio
import contextlib
from collections.abc import Collection

from hardware_mcp.journal.events import Facts
from hardware_mcp.kernel.actions.execution import interrupt
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.devices.device import Device, PendingHalt, StoredFaults, StoredHalt
from hardware_mcp.kernel.devices.halt import (
    HaltTask,
    deliver_pending_halt,
    halt,
    make_safe,
    stop_report,
    why_unstoppable,
)
from hardware_mcp.kernel.devices.latches import latch, to_lift
from hardware_mcp.kernel.job import Outcome, cut_short
from hardware_mcp.kernel.results import DeviceResetReport, ResetReport, StopReport
from hardware_mcp.kernel.tasks import until_set
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord, ActionStatus
from hardware_mcp.model.devices import Latch, LatchKind
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind, StopRequested
from hardware_mcp.model.layout import LAB, state_dir
from hardware_mcp.model.record import Omitted, Record
from hardware_mcp.model.secrets import scrub
from hardware_mcp.safety.permission import may_stop

_DISK_WAIT_S = 2.0
_ANSWER_S = 3.5
_CANCEL_WAIT_S = 20.0
_DELIVERY_WAIT_S = 3.0
_STOPS_OF_AN_AUTHOR = 10


class StoredStop(Record):
    by: str
    reason: str | None
    at: str
    confirmed: Omitted[bool] = None
    """False in one that was written from outside, as by a restore, and so has never been sent."""


class StopService:
    """It shares the pipeline's state, but takes none of its locks and waits for none of its checks."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._devices, self._approvals, self._records = pipeline.devices, pipeline.approvals, pipeline.records
        self._inventory, self._journal, self._tasks = pipeline.inventory, pipeline.journal, pipeline.tasks
        # An empty file needs no room on the disk. It stands for a stop that the journal does not have yet.
        self._unrecorded = state_dir(pipeline.journal.lab) / "unrecorded-stop"

    async def restore(self, devices: list[Device]) -> None:
        by_name, read = {device.name.casefold(): device for device in devices}, self._journal.read
        halts = read.facts_as("halt", StoredHalt)
        taken_over: dict[str, Facts] = {}
        for key, stored in sorted(read.facts_as("stop", StoredStop).items(), key=lambda item: item[1].at):
            name = key.partition("/")[0].casefold()
            if device := by_name.get(name):
                device.stops[key] = stop = latch(LatchKind.STOP, stored.by, stored.reason, stored.at)
                if stored.confirmed is False:
                    halts[name] = StoredHalt(why=_stopped(stop.by, device.name).message, at=stored.at)
                    taken_over[name] = {"stop": {key: stop}, "halt": {name: halts[name]}}
        for name in halts.keys() & by_name.keys():
            device, pending = by_name[name], halts[name]
            device.pending_halt = PendingHalt(pending.why, pending.at, "It has not been reached since.")
            device.note(EventKind.HALT, facts=taken_over.get(name), message=pending.why)
        if self._unrecorded.exists():
            reason = "A stop could not be written to the journal before the daemon ended."
            self._latch(devices, "hwmcp", reason, None)
            await self._record()

    async def stop(self, caller: Caller, name: str | None, reason: str | None) -> StopReport:
        targets = list(self._devices) if name is None else [self._devices.find(caller.name, name)]
        allowed = [device for device in targets if may_stop(caller, device.policy)]
        if targets and not allowed:
            raise Refused(
                "not_permitted",
                f"{caller.name} may not operate {name or 'any device'}, and so may not stop it.",
                hint="Tell an operator at once.",
            )
        untouched = {device: holder for device in allowed if (holder := device.external_holder)}
        allowed = [device for device in allowed if device not in untouched]
        self._latch(allowed, caller.name, scrub(reason), targets[0].name if name else None)
        halts = {device: self._make_safe(device, caller.name) for device in allowed}
        robots = self._halt_robots(allowed, caller.name)
        recording = self._tasks.start(self._record())
        # The stop belongs to the daemon: a caller who leaves now takes nothing back.
        halting = [device.halting for device in allowed if device.halting and not device.halting.done()]
        await _await_halts({*halts.values(), *robots.values(), *halting})
        await asyncio.wait([recording])
        reports = []
        for device in (device for device in targets if device not in robots):
            if device in untouched:
                report = stop_report(device, f"{untouched[device]} holds it, so it was left untouched.")
                report.untouched = True
            elif device in halts:
                report = stop_report(device, _problem(halts[device]))
            else:
                report = stop_report(device, f"{caller.name} may not operate it, so it was left alone.")
            reports.append(report)
        for robot, task in robots.items():
            reports.append(stop_report(robot, _problem(task)))
            reports[-1].message = f"It was reaching into a stopped device. {_problem(task) or 'Halted.'}"
        confirmed = all(report.confirmed for report in reports if name or not report.untouched)
        return StopReport(confirmed=confirmed, recorded=recording.result(), devices=reports)

    async def reset(
        self,
        caller: Caller,
        name: str | None,
        named: Collection[str] | None = None,
        *,
        everything: bool = False,
        look_only: bool = False,
    ) -> ResetReport:
        """Lift the latches whose ids are `named`, or those that `to_lift` takes the caller to mean."""
        targets = list(self._devices) if name is None else [self._devices.find(caller.name, name)]
        standing = {device: found for device in targets if (found := _latches(device, caller))}
        latches = [each for found in standing.values() for each in found]
        ids = set() if look_only else to_lift(latches, named, everything=everything)
        lifted = {device: [each for each in found if each.id in ids] for device, found in standing.items()}
        lifted = {device: found for device, found in lifted.items() if found}
        if not look_only:
            await self._lift(caller, targets[0].name if name else None, lifted, ids)
            if tries := list(filter(None, map(deliver_pending_halt, standing))):
                await asyncio.wait(tries, timeout=_DELIVERY_WAIT_S)
        reports = [
            DeviceResetReport(
                device=device.name,
                state=device.state,
                lifted=lifted.get(device, []),
                standing=_latches(device, caller),
            )
            for device in standing or targets[:1]
        ]
        return ResetReport(devices=reports)

    async def _lift(
        self, caller: Caller, only: str | None, lifted: dict[Device, list[Latch]], ids: set[str]
    ) -> None:
        stops = {d: {key: each for key, each in d.stops.items() if each.id in ids} for d in lifted}
        alarms = {d: [each for each in d.faults if d.alarm_latch(each).id in ids] for d in lifted}
        halts = {device: device.pending_halt for device in lifted if _halt_ends(device, ids)}
        facts: Facts = {"stop": {}, "faults": {}, "halt": {}}
        for device in (device for device in lifted if not device.twin_of):
            facts["stop"] |= dict.fromkeys(stops[device])
            if alarms[device]:
                left = [each for each in device.faults if each not in alarms[device]]
                facts["faults"][device.name] = StoredFaults(alarms=left) if left else None
            if device in halts:
                facts["halt"][device.name.casefold()] = None
        each_once = list({each.id: each.to_json() for found in lifted.values() for each in found}.values())
        names = [device.name for device in lifted]
        event = self._journal.event(EventKind.RESET, only, caller.name, devices=names, lifted=each_once)
        await self._journal.commit(event, facts)
        await self._record()
        # A stop or an alarm that came while this was being written stands.
        for device in lifted:
            device.stops = {k: each for k, each in device.stops.items() if stops[device].get(k) is not each}
            device.alarms = {
                code: each
                for code, each in device.alarms.items()
                if each.fault and each not in alarms[device]
            }
            for interlock in [each for each in device.trips if device.trip_latch(each).id in ids]:
                del device.trips[interlock]
            if device in halts and device.pending_halt is halts[device]:
                device.pending_halt = None
            device.lost_in_use = False
            device.refresh()

    async def cancel(self, caller: Caller, action_id: str) -> ActionRecord:
        record = self._records.find(action_id)
        if record.agent != caller.name and not caller.is_at_least("operator"):
            raise Refused(
                "not_permitted",
                f"The action {action_id!r} is {record.agent}'s, not {caller.name}'s.",
                hint="Only its own agent or an operator cancels it. In an emergency, call stop.",
            )
        job = self._records.live.get(action_id)
        if job is None or job.ended.is_set():
            return record
        why = cut_short(f"{caller.name} cancelled it.")
        self._approvals.withdraw(lambda pending: pending.job is job, why)
        if record.device != LAB:
            device = self._devices.find(job.caller.name, record.device)
            interrupt(device, job, Outcome(ActionStatus.CANCELLED, why))
            if job.working and (obstacle := why_unstoppable(device, job)):
                return job.snapshot().model_copy(update={"result": {"not_cancelled": obstacle}})
        await until_set(job.ended, _CANCEL_WAIT_S)
        return job.snapshot()

    def _latch(self, devices: list[Device], by: str, reason: str | None, only: str | None) -> None:
        requested = StopRequested(devices=[device.name for device in devices], reason=reason)
        event = self._journal.event(EventKind.STOP, only, by, requested)
        stop = latch(LatchKind.STOP, by, reason, event.at)
        facts: Facts = {"stop": {}, "halt": {}}
        for device in devices:
            key, replaced = f"{device.name}/{stop.id}", _replaced_by(stop, device.stops)
            for each in replaced:
                del device.stops[each]
            device.stops[key] = stop
            device.pending_halt = PendingHalt(_stopped(by, device.name).message, event.at)
            if not device.twin_of:
                facts["stop"] |= dict.fromkeys(replaced) | {key: stop}
                facts["halt"] |= device.halt_facts()["halt"]
        self._journal.note(event, facts)
        for device in devices:
            device.refresh()
        # A request that is still being checked must not go out after a quick reset.
        stopped = {(device.name, device.twin_of) for device in devices}
        for job in self._records.live.values():
            name = job.record.device
            if not job.work and stopped & {(name, None), (name, job.caller.name)}:
                job.interruption = job.interruption or Outcome(ActionStatus.CANCELLED, _stopped(by, name))

    def _halt_robots(self, stopped: list[Device], by: str) -> dict[Device, HaltTask]:
        """Whoever stops a device expects nothing to go on moving inside it. The robots are not latched."""
        reports = {}
        for end in stopped:
            for job in filter(None, map(self._records.live.get, self._inventory.reaching_into(end))):
                robot = self._devices.find(job.caller.name, job.record.device)
                if robot not in stopped and robot not in reports:
                    why = _stopped(by, end.name)
                    robot.note(EventKind.HALT, action_id=job.action_id, message=why.message)
                    reports[robot] = halt(robot, Outcome(ActionStatus.CANCELLED, why))
        return reports

    def _make_safe(self, device: Device, by: str) -> HaltTask:
        why = _stopped(by, device.name)
        secured = make_safe(device, Outcome(ActionStatus.CANCELLED, why))
        self._approvals.withdraw(lambda pending: pending.device is device, why)
        return secured

    async def _record(self) -> bool:
        recorded = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DISK_WAIT_S):
                recorded = await self._journal.settled()
        with contextlib.suppress(OSError):
            self._unrecorded.unlink(missing_ok=True) if recorded else self._unrecorded.touch()
        return recorded


async def _await_halts(tasks: set[HaltTask]) -> None:
    """A device that brakes is waited for, unless another has failed and somebody must run to that one."""
    if not tasks:
        return
    done, waiting = await asyncio.wait(tasks, timeout=_ANSWER_S)
    while waiting and not any(map(_problem, done)):
        done, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)


def _problem(task: HaltTask) -> str | None:
    return task.result() if task.done() else "It has not confirmed yet. The daemon keeps trying."


def _stopped(by: str, name: str) -> Refused:
    return Refused("stopped", f"{by} stopped {name}.", hint="An operator must reset it.")


def _latches(device: Device, caller: Caller) -> list[Latch]:
    return [
        each.model_copy(update={"yours": each.kind is LatchKind.STOP and each.by == caller.name})
        for each in device.latches()
    ]


def _replaced_by(stop: Latch, stops: dict[str, Latch]) -> list[str]:
    """Only an author's own stops give way, so that pressing again and again piles nothing up."""
    own = [key for key, each in stops.items() if each.by == stop.by]
    return [key for key in own if stops[key].reason == stop.reason] or own[_STOPS_OF_AN_AUTHOR - 1 :]


def _halt_ends(device: Device, ids: set[str]) -> bool:
    """It is named, or there is nothing more to send and its last stop goes."""
    if device.halt_due:
        return device.undelivered is not None and device.undelivered.id in ids
    return all(each.id in ids for each in device.stops.values())
