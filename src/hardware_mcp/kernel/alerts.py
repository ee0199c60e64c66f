"""Everything that waits for a person."""

from collections.abc import Iterator
from typing import NamedTuple

from hardware_mcp.journal.database import unusable
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import HOLDER_MARK
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.layout import LAB


class Unattended(NamedTuple):
    key: str
    """The same for as long as it is the same matter."""
    kind: str
    device: str
    message: str
    repeats: bool = True
    """False if people are told once, and not again every `repeat_s`."""


def unattended(kernel: Kernel) -> list[Unattended]:
    matters = [(device.name, matter) for device in kernel.devices for matter in _of_device(kernel, device)]
    for action_id, pending in kernel.approvals.pending.items():
        shown = pending.shown
        message = (
            f"{shown['agent']} asks for {shown['action']} {quoted(shown['args'], 300)} on {shown['device']}. "
            f"{' '.join(shown['why'])} Reason given: {shown['reason'] or 'none'}. "
            f"It {'can' if shown['reversible'] else 'cannot'} be undone. Approve or deny {action_id!r}."
        )
        matters.append((shown["device"], ("approval", str(pending.job.number), message)))
    for shown in kernel.pipeline.instructions.shown():
        message = (
            f"Confirm or decline {shown['id']!r}, for {shown['action']} of {shown['agent']} on "
            f"{shown['device']}: {shown['text']}"
        )
        matters.append((shown["device"], ("instruction", shown["id"], message)))
    if kernel.journal.damage:
        refusal = unusable(kernel.journal.damage)
        matters.append((LAB, ("journal_damaged", "", f"{refusal.message} {refusal.hint}")))
    # Nothing reaches a device in maintenance, so a reminder of its halt would help nobody.
    once = {
        ("halt_pending", each.name) for each in kernel.devices if each.policy.card.status == "maintenance"
    }
    return [
        Unattended(f"{kind}/{name}/{key}", kind, name, message, repeats=(kind, name) not in once)
        for name, (kind, key, message) in matters
    ] + [
        Unattended(
            f"{each.kind}/{each.device}/{each.key}", each.kind, each.device, each.message, each.repeats
        )
        for each in kernel.supervision.notices()
    ]


def _of_device(kernel: Kernel, device: Device) -> Iterator[tuple[str, str, str]]:
    name = device.name
    doubt = " NOT CONFIRMED." if device.pending_halt and device.pending_halt.problem else ""
    for stop in device.stops.values():
        yield (
            "stop",
            stop["id"] + doubt,
            f"{stop['by']} stopped {name}: {stop['reason'] or 'no reason given'}.{doubt}",
        )
    if (halt := device.undelivered) and not device.stops:
        yield (
            "halt_pending",
            halt["id"],
            f"{name} is NOT CONFIRMED safe, and may still be on. {halt['reason']} {halt['problem']} "
            "It is made safe as soon as it answers.",
        )
    for action_id, job in device.unknown.items():
        yield (
            "unknown",
            action_id,
            f"Nobody knows whether {job.record['action']} on {name} was done. Resolve {action_id!r}.",
        )
    for alarm in device.faults:
        yield "alarm", alarm["code"], f"{name} raised the alarm {alarm['code']}: {alarm['message']}"
    for interlock, message in device.trips.items():
        yield "interlock", interlock, message
    if device.lost_in_use:
        yield "device_lost", "", f"{name} was lost while in use. {device.connection.problem}"
    if (driver := device.shared_driver) and (standing := driver.standing()).holder:
        held_s = kernel.clock.now().timestamp() - standing.changed_at
        if held_s >= kernel.policy.settings.notifications.long_lease_s:
            yield (
                "long_lease",
                standing.holder,
                f"{standing.holder} has held {name} for {held_s / 3600:.1f} h.",
            )
    lease = kernel.leases.held.get(device)
    if (
        lease
        and HOLDER_MARK not in lease.agent
        and kernel.clock.monotonic() - lease.since >= kernel.policy.settings.notifications.long_lease_s
    ):
        yield (
            "long_lease",
            lease.shown["id"],
            f"{lease.agent} has held {name} since {lease.shown['acquired_at']}.",
        )
