"""Stopping a gateway's benches where its daemon does not answer."""

import asyncio
import contextlib

from hardware_mcp.api.operations.stop import StopRequest, stop
from hardware_mcp.federation.gateway.link import Address, Call, Link
from hardware_mcp.federation.gateway.membership import JOINED, address_of
from hardware_mcp.federation.gateway.store import SqliteStore
from hardware_mcp.kernel.results import DeviceStopReport
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import LabPolicy


def bench_addresses(policy: LabPolicy) -> dict[str, Address | Refused]:
    """By name. `*` stands for the benches that cannot be listed."""
    found: dict[str, Address | Refused] = {}
    try:
        joined = asyncio.run(SqliteStore(policy.root).collection(JOINED).all())
        found = {each.name: address_of(each, policy.root) for each in joined.values()}
    except Refused as refusal:
        found["*"] = refusal
    if policy.settings.database:
        found["*"] = Refused("unavailable", "Only the daemon knows which benches have joined.", hint="")
    return found | {each.name: address_of(each, policy.root) for each in policy.settings.benches}


async def stop_bench(
    name: str, address: Address | Refused, caller: Caller, request: StopRequest, timeout_s: float
) -> list[DeviceStopReport]:
    try:
        if isinstance(address, Refused):
            raise address
        async with contextlib.aclosing(Link(name, address)) as link:
            reports = (await link.call(Call(stop, caller, request), timeout_s)).devices
    except Refused as why:
        failed = DeviceStopReport(
            device=request.device or "*", latched=False, confirmed=False, message=why.message
        )
        reports = [] if why.code == "not_found" else [failed]
    return [each.model_copy(update={"device": f"{name}/{each.device}", "bench": name}) for each in reports]
