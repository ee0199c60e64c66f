"""Everything in the kernel that waits for a person."""

from collections.abc import Iterator

from hardware_mcp.journal.database import unusable
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.alerts import Alert, AlertKind
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.layout import LAB


def alerts(kernel: Kernel) -> list[Alert]:
    of_devices = (alert for device in kernel.devices for alert in _of_device(kernel, device))
    return [*of_devices, *_of_lab(kernel), *kernel.supervisor.alerts()]


def _of_lab(kernel: Kernel) -> Iterator[Alert]:
    for action_id, pending in kernel.approvals.pending.items():
        shown = pending.shown
        message = (
            f"{shown.agent} asks for {shown.action} {quoted(shown.args, 300)} on {shown.device}. "
            f"{' '.join(shown.why)} Reason given: {shown.reason or 'none'}. "
            f"It {'can' if shown.reversible else 'cannot'} be undone. Approve or deny {action_id!r}."
        )
        key = f"approval/{shown.device}/{pending.job.number}"
        yield Alert(key, AlertKind.APPROVAL, shown.device, message, action_id=action_id)
    for instruction in kernel.instructions.waiting():
        name = instruction.device
        message = (
            f"Confirm or decline {instruction.id!r}, for {instruction.action} of {instruction.agent} on "
            f"{name}: {instruction.text}"
        )
        key = f"instruction/{name}/{instruction.id}"
        yield Alert(key, AlertKind.INSTRUCTION, name, message, instruction=instruction)
    if kernel.journal.damage:
        refusal = unusable(kernel.journal.damage)
        yield Alert(
            f"journal_damaged/{LAB}/", AlertKind.JOURNAL_DAMAGED, LAB, f"{refusal.message} {refusal.hint}"
        )


def _of_device(kernel: Kernel, device: Device) -> Iterator[Alert]:
    name = device.name
    unconfirmed = " NOT CONFIRMED." if device.pending_halt and device.pending_halt.problem else ""
    for stop in device.stops.values():
        message = f"{stop.by} stopped {name}: {stop.reason or 'no reason given'}.{unconfirmed}"
        yield Alert(f"stop/{name}/{stop.id}{unconfirmed}", AlertKind.STOP, name, message)
    if (halt := device.undelivered) and not device.stops:
        message = (
            f"{name} is NOT CONFIRMED safe, and may still be on. {halt.reason} {halt.problem} "
            "It is made safe as soon as it answers."
        )
        # Nothing reaches a device in maintenance, so a reminder of its halt would help nobody.
        repeats = device.policy.card.status != "maintenance"
        key = f"halt_pending/{name}/{halt.id}"
        yield Alert(key, AlertKind.HALT_PENDING, name, message, repeats=repeats, latch_id=halt.id)
    for action_id, job in device.unknown.items():
        message = f"Nobody knows whether {job.record.action} on {name} was done. Resolve {action_id!r}."
        key = f"unknown/{name}/{action_id}"
        yield Alert(key, AlertKind.UNKNOWN, name, message, action_id=action_id, record=job.snapshot())
    for alarm in device.faults:
        message, latch = f"{name} raised the alarm {alarm.code}: {alarm.message}", device.alarm_latch(alarm)
        yield Alert(f"alarm/{name}/{alarm.code}", AlertKind.ALARM, name, message, latch_id=latch.id)
    for interlock, message in device.trips.items():
        latch = device.trip_latch(interlock)
        yield Alert(f"interlock/{name}/{interlock}", AlertKind.INTERLOCK, name, message, latch_id=latch.id)
    if device.lost_in_use:
        message = f"{name} was lost while in use. {device.connection.problem}"
        yield Alert(f"device_lost/{name}/", AlertKind.DEVICE_LOST, name, message)
    yield from _long_leases(kernel, device)


def _long_leases(kernel: Kernel, device: Device) -> Iterator[Alert]:
    name, longest_s = device.name, kernel.policy.settings.notifications.long_lease_s
    if (driver := device.shared_driver) and (standing := driver.standing()).holder:
        held_s = kernel.clock.now().timestamp() - standing.changed_at
        if held_s >= longest_s:
            message = f"{standing.holder} has held {name} for {held_s / 3600:.1f} h."
            yield Alert(f"long_lease/{name}/{standing.holder}", AlertKind.LONG_LEASE, name, message)
    lease = kernel.leases.held.get(device)
    if lease and lease.run_id is None and kernel.clock.monotonic() - lease.since >= longest_s:
        message = f"{lease.agent} has held {name} since {lease.record.acquired_at}."
        yield Alert(f"long_lease/{name}/{lease.record.id}", AlertKind.LONG_LEASE, name, message)
