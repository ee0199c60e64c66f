"""Leases across benches: all or none, and nothing is held while the rest is waited for."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from hardware_mcp.api.arguments import wait_limit
from hardware_mcp.api.operations import leases as api
from hardware_mcp.api.operations import tokens
from hardware_mcp.api.operations.bench.report import BenchForgetRequest, bench_forget
from hardware_mcp.federation.gateway.client import BenchClient, RemoteClient
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.link import Call, LinkError, Lost
from hardware_mcp.federation.routes.queries import visible
from hardware_mcp.federation.routes.routed import Responses, Routed, combines, gather
from hardware_mcp.kernel.results import DeviceSummary, LeasesAcquired, LeasesReleased
from hardware_mcp.model.access import Caller
from hardware_mcp.model.devices import DeviceState
from hardware_mcp.model.errors import Refused, quoted

_RETRY_S = 0.25
AcquireCall = Routed[api.AcquireRequest, LeasesAcquired]
DevicesByBench = dict[BenchClient, list[str]]


@combines(api.acquire)
async def acquire(call: AcquireCall) -> LeasesAcquired:
    deadline = time.monotonic() + wait_limit(call.caller, call.request.wait_s)
    if call.request.match:
        return await _acquire_any(call, deadline)
    wanted = _by_bench(call.directory, call.request.devices or [])
    while True:
        try:
            return await _acquire_all(call, wanted, max(0.0, deadline - time.monotonic()))
        except Refused as refusal:
            if refusal.code != "leased" or time.monotonic() >= deadline:
                raise
        await asyncio.sleep(_RETRY_S)


async def _acquire_all(call: AcquireCall, wanted: DevicesByBench, wait_s: float) -> LeasesAcquired:
    """It queues only on its first bench, which is one that has a device in other hands."""
    await asyncio.gather(*(bench.refresh() for bench in wanted))
    for bench in wanted:
        if isinstance(bench, RemoteClient) and not bench.online:
            raise bench.unreached()
    # The devices that the caller does not hold yet, each with its holder.
    missing = {bench: _not_held(call.caller, bench, names) for bench, names in wanted.items()}
    order = sorted(wanted, key=lambda bench: not any(missing[bench].values()))
    if call.request.take_over and len(wanted) > 1:
        _require_operator_on_all(order)
    leases: dict[BenchClient, LeasesAcquired] = {}
    for bench in order:
        try:
            leases[bench] = await call.send(bench, devices=wanted[bench], wait_s=0 if leases else wait_s)
        except BaseException as error:
            is_refusal = isinstance(error, Refused) and not isinstance(error, Lost)
            taken = {each: list(missing[each]) for each in (leases if is_refusal else [*leases, bench])}
            await asyncio.shield(call.gateway.tasks.start(_release(call, taken)))
            raise
    return await _combined(call, {bench: leases[bench] for bench in wanted})


def _not_held(caller: Caller, bench: BenchClient, names: list[str]) -> dict[str, str | None]:
    entries = {name: bench.entry(name.casefold()) for name in names}
    holders = {name: entry.summary.holder if entry else None for name, entry in entries.items()}
    # A bench puts the gateway's name before one that a token of its own has.
    own = {each for each in holders.values() if each and caller.name in (each, each.partition("#")[2])}
    return {name: holder for name, holder in holders.items() if holder not in own}


def _require_operator_on_all(benches: list[BenchClient]) -> None:
    """Taking over halts the holder's work, which giving the devices back would not undo."""
    for bench in benches:
        if isinstance(bench, RemoteClient) and bench.role != "operator":
            message = f"The bench {bench.name} has not given this gateway an operator's token."
            raise Refused("not_permitted", message, hint="Take its devices over on that bench.")


async def _acquire_any(call: AcquireCall, deadline: float) -> LeasesAcquired:
    def rank(found: tuple[BenchClient, DeviceSummary]) -> tuple[bool, ...]:
        bench, device = found
        is_held, is_own = device.holder is not None, device.holder == call.caller.name
        return not bench.online, not is_own, is_held, device.state != DeviceState.READY

    while True:
        match, devices = call.request.match or {}, visible(call)
        fitting = [(at, each) for at, each in devices if api.fits(match, each.class_, each.type, each.tags)]
        benches = list(dict.fromkeys(bench for bench, _ in sorted(fitting, key=rank)))
        if not benches:
            message = f"No device that {call.caller.name} may operate matches {quoted(match)}."
            raise Refused("not_found", message, hint="`discover` shows each device's class, type and tags.")
        responses, left_s = Responses[LeasesAcquired](), max(0.0, deadline - time.monotonic())
        for bench in benches:
            try:
                lease = await call.send(bench, wait_s=left_s if len(benches) == 1 else 0)
                return await _combined(call, {bench: lease})
            except Lost:
                raise  # It may hold one there, and must not get a second.
            except Refused as refusal:
                responses.refusals[bench] = refusal
        if time.monotonic() >= deadline or all(why.code != "leased" for why in responses.refusals.values()):
            raise responses.refusal()
        await asyncio.sleep(_RETRY_S)


async def _combined(call: AcquireCall, leases: Mapping[BenchClient, LeasesAcquired]) -> LeasesAcquired:
    await asyncio.gather(*(bench.refresh() for bench in leases))
    return LeasesAcquired(
        agent=call.caller.name,
        devices=_public_names(call.directory, {bench: lease.devices for bench, lease in leases.items()}),
        ttl_s=call.request.ttl_s,
        expires_at=min(lease.expires_at for lease in leases.values()),
    )


@combines(api.release)
async def release(call: Routed[api.ReleaseRequest, LeasesReleased]) -> LeasesReleased:
    responses = await _release(call, _by_bench(call.directory, call.request.devices))
    for refusal in responses.refusals.values():
        if not isinstance(refusal, LinkError):
            raise refusal
    released = _public_names(call.directory, {bench: result.released for bench, result in responses.items()})
    return LeasesReleased(released=released, unreached=responses.unreached())


async def _release(call: Routed[Any, Any], devices: DevicesByBench) -> Responses[LeasesReleased]:
    async def on(bench: BenchClient, names: list[str]) -> LeasesReleased:
        release = call.instead(api.release, api.ReleaseRequest(devices=names))
        try:
            return await release.edit(bench)
        except LinkError:
            assert isinstance(bench, RemoteClient)
            call.gateway.outbox.enqueue(bench, release)
            raise

    return await gather({bench: on(bench, names) for bench, names in devices.items() if names})


@combines(tokens.token_revoke)
async def token_revoke(call: Routed[tokens.TokenRevokeRequest, tokens.TokenRevoked]) -> tokens.TokenRevoked:
    """Its leases and its waiting requests end on the benches too."""
    result = await call.local()
    former = Caller(result.revoked, "agent", "sdk", token_id="")
    for bench in call.directory.remote.values():
        call.gateway.outbox.enqueue(bench, Call(bench_forget, former, BenchForgetRequest()))
    return result


def _public_names(directory: Directory, devices: DevicesByBench) -> list[str]:
    return [directory.public_name(bench, name) for bench, names in devices.items() for name in names]


def _by_bench(directory: Directory, names: list[str]) -> DevicesByBench:
    locations = [directory.find(name) for name in names]
    groups = {bench: [name for at, name in locations if at is bench] for bench in directory.benches}
    return {bench: names for bench, names in groups.items() if names}
