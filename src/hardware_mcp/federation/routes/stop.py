"""The stop across benches, and its reset."""

import asyncio
from collections.abc import Awaitable

from hardware_mcp.api.operations import stop as api
from hardware_mcp.federation.gateway.client import CALL_S, BenchClient, RemoteClient
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.link import LinkError
from hardware_mcp.federation.gateway.outbox import Delivery
from hardware_mcp.federation.routes.routed import BROADCAST_S, Routed, combines, gather
from hardware_mcp.kernel.devices.latches import to_lift
from hardware_mcp.kernel.results import DeviceStopReport, ResetReport, StopReport
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.secrets import sanitize

_QUICK_S = 0.5
_LATER = "It is stopped as soon as it is back. Until then, use the instruments' own stops."


def _targets(directory: Directory, device: str | None) -> dict[BenchClient, str | None]:
    return dict([directory.find(device)]) if device else dict.fromkeys(directory.benches)


@combines(api.stop)
async def stop(call: Routed[api.StopRequest, StopReport]) -> StopReport:
    gateway, directory, caller, device = call.gateway, call.directory, call.caller, call.request.device
    targets, reason = _targets(directory, device), sanitize(call.request.reason, width=100)
    calls: dict[BenchClient, Awaitable[StopReport]] = {}
    for bench, name in targets.items():
        if isinstance(bench, RemoteClient):
            # The benches' stops belong to the daemon from here on: a caller who leaves takes nothing back.
            delivery = gateway.outbox.enqueue(bench, call.changed(device=name, reason=reason))
            calls[bench] = _report(bench, caller, delivery)
        else:
            calls[bench] = call.send(bench, device=name)
    responses = await gather(calls)
    away, devices = responses.away, call.merge(responses, lambda report: report.devices)
    if responses.refusals and not (away or devices):
        raise responses.refusal()
    for bench, refusal in responses.refusals.items():
        devices += _unconfirmed(directory, bench, targets[bench], refusal)
    recorded = not away or await gateway.outbox.sync()
    if away:
        journal = gateway.kernel.journal
        journal.note(journal.event(EventKind.STOP_OWED, None, caller.name, benches=away, only=device))
    return StopReport(
        confirmed=not responses.refusals and all(report.confirmed for report in responses.values()),
        recorded=recorded and all(report.recorded for report in responses.values()),
        devices=devices,
        unreached=responses.unreached(lambda refusal: isinstance(refusal, LinkError)),
    )


def _unconfirmed(
    directory: Directory, bench: BenchClient, device: str | None, refusal: Refused
) -> list[DeviceStopReport]:
    message = f"{refusal.message} {_LATER}" if isinstance(refusal, LinkError) else refusal.message
    names = [device] if device else [entry.summary.name for entry in bench.entries()]
    return [
        DeviceStopReport(device=name, latched=False, confirmed=False, message=message, bench=bench.name)
        for name in [directory.public_name(bench, name) for name in names] or [f"{bench.name}/*"]
    ]


async def _report(bench: RemoteClient, caller: Caller, delivery: Delivery) -> StopReport:
    """Making devices safe may take a while, so a bench is waited for as long as it shows signs of life."""
    while not (await asyncio.wait([delivery], timeout=_QUICK_S))[0]:
        try:
            if bench.link:
                await bench.link.ping(caller, BROADCAST_S if bench.online else _QUICK_S)
        except Refused as refusal:
            if isinstance(refusal, LinkError) and not delivery.done():
                bench.overdue.add(delivery)
                delivery.add_done_callback(bench.overdue.discard)
                raise
    outcome = delivery.result()
    if not isinstance(outcome, StopReport):
        raise outcome or bench.unreached()
    await bench.refresh()
    return outcome


@combines(api.reset)
async def reset(call: Routed[api.ResetRequest, ResetReport]) -> ResetReport:
    """A bench that is away is not reset later: nobody would be watching."""
    request, targets = call.request, _targets(call.directory, call.request.device)
    # What a reset lifts depends on all that stands in the lab, which no one bench knows.
    look = call.changed(look_only=True)
    seen = await gather({bench: look.send(bench, BROADCAST_S, device=targets[bench]) for bench in targets})
    if request.look_only and seen:
        return ResetReport(devices=call.merge(seen, lambda each: each.devices), unreached=seen.unreached())
    standing = {bench: [latch for each in seen[bench].devices for latch in each.standing] for bench in seen}
    latches = [latch for found in standing.values() for latch in found]
    ids = to_lift(latches, request.latches, everything=request.all) if seen else set()

    async def lift(bench: BenchClient, device: str | None) -> ResetReport:
        if bench in seen.refusals:
            raise seen.refusals[bench]
        there = sorted(ids.intersection(latch.id for latch in standing[bench]))
        # One whose latches were not named has no part in it.
        idle = bool(request.latches) and not there
        return await call.edit(bench, CALL_S / 6, device=device, latches=there, look_only=idle)

    responses = await gather({bench: lift(bench, name) for bench, name in targets.items()})
    devices = call.merge(responses, lambda report: report.devices)
    if responses.refusals and not (devices or any(bench.entries() for bench in responses)):
        raise responses.refusal()
    return ResetReport(devices=devices, unreached=responses.unreached())
