"""Every operation's way across the gateway."""

from collections.abc import Mapping
from dataclasses import replace

from hardware_mcp.api.operation import Operation, Request
from hardware_mcp.api.operations.bench import labware
from hardware_mcp.federation.gateway import registration
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.routes import actions, console, inventory, leases, queries, stop
from hardware_mcp.federation.routes.request import Asked, Route, merged, own, to_device, to_lister
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json


async def _apply(asked: Asked) -> Json:
    answer = await asked.here()
    await asked.gateway.load(secrets_too=True)
    return answer


async def _revoke(asked: Asked) -> Json:
    answer = await asked.here()
    former = Caller(answer["revoked"], "agent", "sdk", token_id="")
    for bench in asked.directory.benches.values():
        asked.gateway.debts.owe(bench, former, "bench_forget", {})
    return answer


_decide = to_lister("approvals", "approvals", lambda each: each.get("action_id") or each.get("run_id"))
_OWN = (
    *("ping", "shutdown", "token_create", "token_grant", "token_list", "artifact_write", "draft_plan"),
    *("check_plan", "start_run", "run_list"),
    *("bench_list", "bench_invite", "bench_remove"),
    # What a gateway asks of its benches.
    *("bench_report", "bench_forget", "labware_pack", "labware_out", "labware_in"),
    *("run_survey", "run_news", "run_step", "run_read", "run_lease", "run_end"),
)
_OF_RUN = ("control_run", "run_resume", "run_show", "results", "results_export", "results_curves")

ROUTES: dict[str, Route] = {
    **dict.fromkeys(_OWN, own),
    **dict.fromkeys(_OF_RUN, actions.of_run),
    "apply": _apply,
    "token_revoke": _revoke,
    "discover": queries.discover,
    "describe": queries.describe,
    "history": queries.history,
    "search": queries.search,
    "analyze": queries.analyze,
    **dict.fromkeys(("get", "evidence", "propose_experience"), to_device),
    **dict.fromkeys(("set", "invoke"), actions.write),
    "wait": actions.wait,
    **dict.fromkeys(("cancel", "resolve"), actions.to_action),
    **dict.fromkeys(("view", "artifact_read", "chromatogram"), actions.of_artifact),
    "stop": stop.stop,
    "reset": stop.reset,
    "acquire": leases.acquire,
    "release": leases.release,
    "approvals": merged("approvals"),
    **dict.fromkeys(("approve", "deny"), _decide),
    "instructions": merged("instructions", order="asked_at"),
    **dict.fromkeys(
        ("instruction_confirm", "instruction_decline"), to_lister("instructions", "instructions")
    ),
    "experience_list": merged("proposals"),
    **dict.fromkeys(("experience_confirm", "experience_reject"), to_lister("experience_list", "proposals")),
    "experience_offers": merged("offers"),
    "experience_promote": to_lister("experience_offers", "offers"),
    "inventory": inventory.look,
    "inventory_add": inventory.add,
    "inventory_load": inventory.load,
    "inventory_move": inventory.move,
    **dict.fromkeys(("inventory_set", "inventory_remove"), inventory.to_labware),
    "inventory_stock": inventory.stock,
    "inventory_confirm": inventory.confirm,
    "overview": console.overview,
    "inbox": console.inbox,
    "audit": console.audit,
}


def with_benches(others: Mapping[str, Operation], gateway: Gateway) -> dict[str, Operation]:
    """The other operations, each behind its route, and those that gateways and benches need."""
    added = [
        *gateway.reporter.operations(),
        *registration.operations(gateway),
        *labware.operations(gateway.kernel),
    ]
    known = gateway.directory.here.operations = {**others, **{each.name: each for each in added}}
    return {name: _routed(each, ROUTES.get(name, own), gateway) for name, each in known.items()}


def _routed(operation: Operation, route: Route, gateway: Gateway) -> Operation:
    async def run(caller: Caller, request: Request) -> Json:
        # What has come through one gateway is never passed on, so no request can go round in a loop.
        if caller.gateway or not (gateway.directory.benches or route is _apply):
            return await operation.run(caller, request)
        params = request.model_dump(exclude_unset=True, warnings=False)
        return await route(Asked(gateway, caller, operation.name, request, params))

    return operation if route is own else replace(operation, run=run)
