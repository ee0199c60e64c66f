"""The emergency stop, its reset, and cancelling one's own work."""

import asyncio
import contextlib

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.approvals import Approvals
from hardware_mcp.kernel.device import Device
from hardware_mcp.kernel.devices import Devices
from hardware_mcp.kernel.execution import interrupt
from hardware_mcp.kernel.halting import Report, halt, make_safe, why_unstoppable
from hardware_mcp.kernel.inventory import Inventory
from hardware_mcp.kernel.job import Outcome
from hardware_mcp.kernel.records import Records, until_set
from hardware_mcp.kernel.tasks import Tasks, ahead
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.layout import LAB, state_dir
from hardware_mcp.model.secrets import scrub
from hardware_mcp.safety.permission import may_stop

_DISK_WAIT_S = 2.0
_CANCEL_WAIT_S = 20.0


class Stopping:
    def __init__(
        self,
        devices: Devices,
        approvals: Approvals,
        records: Records,
        inventory: Inventory,
        journal: Journal,
        tasks: Tasks,
    ) -> None:
        self._devices, self._approvals, self._records = devices, approvals, records
        self._inventory, self._journal, self._tasks = inventory, journal, tasks
        # An empty file needs no room on the disk. It stands for a stop that the journal does not have yet.
        self._unrecorded = state_dir(journal.lab) / "unrecorded-stop"

    async def restore(self, devices: list[Device]) -> None:
        latches = {name.casefold(): latch for name, latch in self._journal.read.facts("stop").items()}
        for device in devices:
            device.latch = latches.get(device.name.casefold())
        if self._unrecorded.exists():
            reason = "A stop could not be written to the journal before the daemon ended."
            self._latch(devices, "hwmcp", reason, None)
            await self._record()

    async def stop(self, caller: Caller, name: str | None, reason: str | None) -> Json:
        asked = list(self._devices) if name is None else [self._devices.find(caller.name, name)]
        allowed = [device for device in asked if may_stop(caller, device.policy)]
        if asked and not allowed:
            raise Refused(
                "not_permitted",
                f"{caller.name} may not operate {name or 'any device'}, and so may not stop it.",
                hint="Tell an operator at once.",
            )
        untouched = {device: holder for device in allowed if (holder := device.outsider)}
        allowed = [device for device in allowed if device not in untouched]
        self._latch(allowed, caller.name, scrub(reason), asked[0].name if name else None)
        with ahead():
            reports = [self._secure(device) for device in allowed]
            robots = self._halt_robots(allowed, caller.name)
        recording = self._tasks.start(self._record())
        # The stop belongs to the daemon: a caller who leaves now takes nothing back.
        await asyncio.wait([*reports, *robots.values(), recording])
        problems = {device: report.result() for device, report in zip(allowed, reports, strict=True)}
        lines = [
            _line(device, f"{untouched[device]} holds it, so it was left untouched.") | {"untouched": True}
            if device in untouched
            else _line(
                device, problems.get(device, f"{caller.name} may not operate it, so it was left alone.")
            )
            for device in asked
            if device not in robots
        ]
        lines += [
            _line(robot, report.result())
            | {"message": f"It was reaching into a stopped device. {report.result() or 'Halted.'}"}
            for robot, report in robots.items()
        ]
        return {
            "confirmed": all(line["confirmed"] for line in lines if name or "untouched" not in line),
            "recorded": recording.result(),
            "devices": lines,
        }

    def complete(self, device: Device) -> None:
        """Try again to make a stopped device safe, now that it is back or its work has ended."""
        if (
            device.latch
            and not device.latch["confirmed"]
            and (device.securing is None or device.securing.done())
        ):
            self._secure(device)

    async def reset(self, caller: Caller, name: str | None) -> Json:
        asked = list(self._devices) if name is None else [self._devices.find(caller.name, name)]
        latches = {device: device.latch for device in asked if device.latch or device.faults or device.trips}
        names = [device.name for device in latches]
        seen = {device: dict(device.alarms) for device in latches}
        facts: Facts = {kind: dict.fromkeys(names) for kind in ("stop", "faults")}
        event = self._journal.event("reset", asked[0].name if name else None, caller.name, devices=names)
        await self._journal.commit(event, facts)
        await self._record()
        # A stop or an alarm that came while this was being written stands.
        for device in (device for device, latch in latches.items() if device.latch is latch):
            device.latch, device.lost_in_use = None, False
            device.alarms = {
                code: each for code, each in device.alarms.items() if seen[device].get(code) != each
            }
            device.trips.clear()
            device.refresh()
        return {
            "devices": [{"device": device.name, "state": device.state} for device in latches or asked[:1]]
        }

    async def cancel(self, caller: Caller, action_id: str) -> Json:
        record = self._records.find(action_id)
        if record["agent"] != caller.name and not caller.is_at_least("operator"):
            raise Refused(
                "not_permitted",
                f"The action {action_id!r} is {record['agent']}'s, not {caller.name}'s.",
                hint="Only its own agent or an operator cancels it. In an emergency, call stop.",
            )
        job = self._records.live.get(action_id)
        if job is None or job.ended.is_set():
            return record
        why = Refused(
            "stopped", f"{caller.name} cancelled it.", hint="Read the device's state before you go on."
        )
        self._approvals.withdraw(lambda pending: pending.job is job, why)
        if record["device"] != LAB:
            device = self._devices.find(job.caller.name, record["device"])
            interrupt(device, job, Outcome("cancelled", why))
            if job.work and not job.woken.is_set() and (obstacle := why_unstoppable(device, job)):
                return job.snapshot() | {"result": {"not_cancelled": obstacle}}
        await until_set(job.ended, _CANCEL_WAIT_S)
        return job.snapshot()

    def _latch(self, devices: list[Device], by: str, reason: str | None, only: str | None) -> None:
        event = self._journal.event(
            "stop", only, by, devices=[device.name for device in devices], reason=reason
        )
        for device in devices:
            device.latch = {"by": by, "reason": reason, "at": event.at, "confirmed": False}
        self._journal.note(event, {"stop": {each.name: each.latch for each in devices if not each.twin_of}})
        for device in devices:
            device.refresh()
        # A request that is still being judged must not go out after a quick reset.
        stopped = {(device.name, device.twin_of) for device in devices}
        for job in self._records.live.values():
            name = job.record["device"]
            if not job.work and stopped & {(name, None), (name, job.caller.name)}:
                job.interruption = job.interruption or Outcome("cancelled", _stopped(by, name))

    def _halt_robots(self, stopped: list[Device], by: str) -> dict[Device, Report]:
        """Whoever stops a device expects nothing to go on moving inside it. The robots are not latched."""
        reports = {}
        for end in stopped:
            for job in filter(None, map(self._records.live.get, self._inventory.reaching_into(end))):
                robot = self._devices.find(job.caller.name, job.record["device"])
                if robot not in stopped and robot not in reports:
                    why = _stopped(by, end.name)
                    robot.note("halt", action_id=job.action_id, message=why.message)
                    reports[robot] = halt(robot, Outcome("cancelled", why))
        return reports

    def _secure(self, device: Device) -> Report:
        latch = device.latch or {}
        why = _stopped(latch["by"], device.name)
        secured = make_safe(device, Outcome("cancelled", why))
        self._approvals.withdraw(lambda pending: pending.device is device, why)

        def report(_: Report) -> None:
            problem = "It was given up." if secured.cancelled() else secured.result()
            facts = (
                device.facts("stop", latch | {"confirmed": not problem}) if device.latch is latch else None
            )
            latch["confirmed"] = not problem
            safe_state = device.policy.type.files.safety.e_stop.safe_state
            device.note("stop_report", facts, safe_state=safe_state, **_line(device, problem))

        secured.add_done_callback(report)
        return secured

    async def _record(self) -> bool:
        recorded = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DISK_WAIT_S):
                recorded = await self._journal.settled()
        with contextlib.suppress(OSError):
            self._unrecorded.unlink(missing_ok=True) if recorded else self._unrecorded.touch()
        return recorded


def _stopped(by: str, name: str) -> Refused:
    return Refused("stopped", f"{by} stopped {name}.", hint="An operator must reset it.")


def _line(device: Device, problem: str | None) -> Json:
    done = [
        "Halted."
        if device.policy.type.remote_stop
        else "It has no remote stop, and nothing of ours is running."
    ]
    done += ["Its safe state is confirmed."] if device.policy.type.files.safety.e_stop.safe_state else []
    if device.policy.shared and not device.in_hand:
        done = ["Nobody here holds it, so it was only latched."]
    message = problem or " ".join(done)
    return {
        "device": device.name,
        "latched": bool(device.latch),
        "confirmed": problem is None,
        "message": message,
    }
