"""The benches behind a gateway: listing them, inviting one, and removing one."""

from pydantic import Field

from hardware_mcp.api.arguments import Label, Seconds
from hardware_mcp.api.federation_port import BenchStatus, Invitation
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.lab import BenchName
from hardware_mcp.model.record import Result


class BenchListRequest(Request):
    """The benches behind this gateway, and why any of them cannot be used."""


class BenchList(Result):
    benches: list[BenchStatus]


class BenchInviteRequest(Request):
    """Make the code with which one bench joins under this name. It is shown this once."""

    name: BenchName
    ttl_s: Seconds = Field(default=900, gt=0, le=86_400)


class BenchRemoveRequest(Request):
    """Forget a bench that joined, with any stop that has yet to reach it."""

    name: Label


class BenchRemoved(Result):
    removed: str


@operation("viewer", needs_journal=False)
async def bench_list(service: Service, caller: Caller, request: BenchListRequest) -> BenchList:
    return BenchList(benches=service.benches())


@operation("operator")
async def bench_invite(service: Service, caller: Caller, request: BenchInviteRequest) -> Invitation:
    return await (await service.become_gateway()).registration.invite(caller, request.name, request.ttl_s)


@operation("operator")
async def bench_remove(service: Service, caller: Caller, request: BenchRemoveRequest) -> BenchRemoved:
    benches = {bench.name.casefold(): bench for bench in service.benches()}
    bench = benches.get(request.name.casefold())
    if bench is None or service.federation is None:
        hint = suggest(request.name, benches)
        raise Refused("not_found", f"No bench is named {quoted(request.name)}.", hint=hint)
    if not bench.joined:
        message = f"{bench.name} is listed in lab.yaml."
        raise invalid(message, "Take it out there, and run `hwmcp apply`.")
    await service.federation.registration.remove(caller, bench.name)
    return BenchRemoved(removed=bench.name)
