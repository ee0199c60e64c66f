"""Sending an action to its bench, and finding an action, a run or an artifact again by its id."""

import contextlib
from dataclasses import replace
from typing import Any

from hardware_mcp.api.operations import actions as api
from hardware_mcp.api.operations.artifacts import ArtifactReadRequest, artifact_read
from hardware_mcp.api.operations.runs import ShowRunRequest, run_show
from hardware_mcp.federation.gateway import artifacts
from hardware_mcp.federation.gateway.client import BenchClient
from hardware_mcp.federation.gateway.directory import Location
from hardware_mcp.federation.gateway.link import LinkError, Lost
from hardware_mcp.federation.routes.queries import wait_for_events
from hardware_mcp.federation.routes.routed import R, Routed, combines
from hardware_mcp.kernel.job import new_record
from hardware_mcp.model.actions import ActionRecord, ActionStatus, ErrorInfo, UnreachedAction
from hardware_mcp.model.devices import DeviceState
from hardware_mcp.model.errors import OutcomeUnknown, Refused
from hardware_mcp.model.layout import LAB

_ARTIFACTS_KEPT = 1000
WriteCall = Routed[api.SetRequest | api.InvokeRequest, ActionRecord]


async def write(call: WriteCall) -> ActionRecord:
    directory, request, kernel = call.directory, call.request, call.gateway.kernel
    try:
        is_lab = request.device.casefold() == LAB
        bench, name = location = Location(directory.local, LAB) if is_lab else directory.find(request.device)
        sent = (await _prepared(call, location)).changed(device=name)
        rules = () if bench is directory.local else kernel.policy.settings.rules
        sent = replace(sent, caller=replace(call.caller, rules=(*call.caller.rules, *rules)))
        return directory.label(bench, await call.gateway.action_ids.send(bench, sent))
    except Refused as refusal:
        record = new_record(request.command(), call.caller, kernel.clock.stamp())
        if isinstance(refusal, Lost) and not request.dry_run:
            record.advance(ActionStatus.UNKNOWN)
            record.state, record.error = DeviceState.OFFLINE, _unknown(refusal, request.action_id)
            return record
        record.advance(ActionStatus.REFUSED)
        record.error, record.finished_at = ErrorInfo.of(refusal), record.requested_at
        refusal.record = record.to_json()
        raise


@combines(api.wait)
async def wait(call: Routed[api.WaitRequest, api.WaitResult]) -> api.WaitResult:
    request = call.request
    if request.run_id is not None:
        return await to_run(call)
    if request.device and request.until is not None:
        return await call.to_device(request.device)
    if request.action_id is None:
        return await wait_for_events(call)
    bench = await _bench_of_action(call)
    try:
        return await call.send(bench, device=None)
    except LinkError as error:
        if not await call.gateway.action_ids.may_have_acted(request.action_id):
            raise
        unknown = _unknown(error, request.action_id)
        return UnreachedAction(action_id=request.action_id, bench=bench.name, error=unknown)


async def to_action(call: Routed[Any, R]) -> R:
    if getattr(call.request, "run_id", None) is not None:
        return await to_run(call)
    return await call.edit(await _bench_of_action(call))


async def to_run(call: Routed[Any, R]) -> R:
    """The gateway's own run or, if it has none of that id, one that was started on a bench."""
    try:
        return await call.local()
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        bench: BenchClient = call.directory.local
        with contextlib.suppress(Refused):
            bench = await call.instead(run_show, ShowRunRequest(run_id=call.request.run_id)).first_to_answer()
        if bench is call.directory.local:
            raise
    return await call.send(bench)


async def to_artifact(call: Routed[Any, R]) -> R:
    """The gateway's own copy is the nearest."""
    try:
        return await call.local()
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
    known, artifact_id = call.gateway.artifact_benches, call.request.id
    bench = call.directory.bench(known.pop(artifact_id, ""))
    if not (bench and bench.online):
        lookup = call.instead(artifact_read, ArtifactReadRequest(id=artifact_id, length=0))
        bench = await lookup.first_to_answer()
    result = await call.send(bench)
    known[artifact_id] = bench.name
    if len(known) > _ARTIFACTS_KEPT:
        del known[next(iter(known))]
    return result


async def _bench_of_action(call: Routed[Any, R]) -> BenchClient:
    if device := getattr(call.request, "device", None):
        return call.directory.find(device).bench
    with contextlib.suppress(Refused):
        if bench := await call.gateway.action_ids.bench_of(call.request.action_id):
            return bench
    lookup = call.instead(api.wait, api.WaitRequest(action_id=call.request.action_id, wait_s=0))
    return await lookup.first_to_answer()


async def _prepared(call: WriteCall, device: Location) -> WriteCall:
    """With each slot as its bench calls it, and once each file is there."""
    command, bench = call.request.command(), device.bench
    if command.is_set or command.unreadable:  # The bench refuses unreadable arguments, as a record.
        return call
    args, files = dict(command.args), device.entry.files.get(command.name, ()) if device.entry else ()
    for name, value in ((name, value) for name, value in command.args.items() if isinstance(value, str)):
        slot = call.directory.prefixed(value.strip())
        if slot and slot.bench is bench and slot.name.casefold() in bench.slots:
            args[name] = slot.name
        elif name in files and call.caller.is_at_least("agent"):
            try:
                await artifacts.copy_to(bench, call.directory, call.caller, value)
            except Refused:
                # For a repeat, "nothing was sent" would be taken to hold for the first request too.
                if not await call.gateway.action_ids.may_have_acted_on(bench, call.request.action_id):
                    raise
    return call if args == command.args else call.changed(args=args)


def _unknown(error: Refused, action_id: str) -> ErrorInfo:
    again = f"wait for action_id {action_id!r} or repeat the call with that id"
    hint = f"Once it is back, {again}; never a new one."
    return ErrorInfo.of(OutcomeUnknown(f"{error.message} The action may have been carried out.", hint=hint))
