"""The function that takes an operation across the gateway, by the `route` that it declares."""

from hardware_mcp.api.operation import AnyOperation, declared_operations
from hardware_mcp.api.routing import ListedItem, MergedList, Route
from hardware_mcp.federation.routes import actions, console, inventory, leases, queries, stop
from hardware_mcp.federation.routes.request import Asked, merged, own, to_device, to_lister
from hardware_mcp.federation.routes.request import Route as Router
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json


async def _revoke(asked: Asked) -> Json:
    answer = await asked.here()
    former = Caller(answer["revoked"], "agent", "sdk", token_id="")
    for bench in asked.directory.benches.values():
        asked.gateway.debts.owe(bench, former, "bench_forget", {})
    return answer


_GENERAL: dict[Route, Router] = {
    Route.LOCAL: own,
    Route.DEVICE: to_device,
    Route.WRITE: actions.write,
    Route.ACTION: actions.to_action,
    Route.RUN: actions.of_run,
    Route.ARTIFACT: actions.of_artifact,
    Route.LABWARE: inventory.to_labware,
}
_COMBINED: dict[str, Router] = {
    "token_revoke": _revoke,
    "discover": queries.discover,
    "describe": queries.describe,
    "history": queries.history,
    "search": queries.search,
    "analyze": queries.analyze,
    "wait": actions.wait,
    "stop": stop.stop,
    "reset": stop.reset,
    "acquire": leases.acquire,
    "release": leases.release,
    "inventory": inventory.look,
    "inventory_add": inventory.add,
    "inventory_load": inventory.load,
    "inventory_move": inventory.move,
    "inventory_stock": inventory.stock,
    "inventory_confirm": inventory.confirm,
    "overview": console.overview,
    "inbox": console.inbox,
    "audit": console.audit,
}


def router_for(operation: AnyOperation) -> Router:
    match operation.route:
        case MergedList(key, sort_by):
            return merged(key, sort_by)
        case ListedItem(listing):
            key = declared_operations()[listing].route.key
            return to_lister(
                listing, key, lambda item: item.get("id") or item.get("action_id") or item.get("run_id")
            )
        case Route.COMBINED:
            return _COMBINED[operation.name]
        case route:
            return _GENERAL[route]
