"""What runs across benches add to a daemon's operations, as a bench and as a gateway."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from hardware_mcp.api.auth import Tokens
from hardware_mcp.api.operation import Operation, Request
from hardware_mcp.api.operations.bench.runs import for_gateways
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.model.lab import HERE


def with_gateway_runs(
    others: Mapping[str, Operation],
    kernel: Kernel,
    tokens: Tokens,
    parts: Callable[[Caller, str], Awaitable[list[Json]]],
) -> dict[str, Operation]:
    """`parts` gives a device's part in the gateway's runs, by BENCH/NAME."""

    async def describe(caller: Caller, request: Request) -> Json:
        told = await others["describe"].run(caller, request)
        if "bench" not in told or "device" not in told:
            return told
        found = await parts(caller, f"{told['bench']}/{told['device'].removeprefix(told['bench'] + '/')}")
        found += filter(
            None, [told.get("run"), *told.get("other_runs", ())] if told["bench"] != HERE or not found else ()
        )
        return told | {"run": found[0] if found else None, "other_runs": found[1:6]}

    def may_approve(caller: Caller) -> bool:
        return caller.gateway is not None and tokens.named(caller.gateway).role == "operator"

    added = [*for_gateways(kernel, may_approve), replace(others["describe"], run=describe)]
    return {**others, **{each.name: each for each in added}}
