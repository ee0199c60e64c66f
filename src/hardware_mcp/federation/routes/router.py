"""Takes a request where its operation's `route` says."""

from operator import attrgetter
from typing import Any

from hardware_mcp.api.operation import AnyOperation, declared_operations
from hardware_mcp.api.routing import ListedItem, MergedList, Route
from hardware_mcp.federation.gateway.directory import Location, sole_location
from hardware_mcp.federation.routes import actions, console, inventory, leases, queries, stop
from hardware_mcp.federation.routes.routed import COMBINERS, R, Routed, Router
from hardware_mcp.model.record import Result

__all__ = ["console", "leases", "queries", "router_for", "stop"]  # Importing them registers their combiners.
_GRACE_S = 0.3


def router_for(operation: AnyOperation) -> Router[Any, Any]:
    match operation.route:
        case MergedList() as merged:
            return lambda call: _merged(call, merged)
        case ListedItem(listing):
            return lambda call: _to_listing_bench(call, declared_operations()[listing])
        case Route.COMBINED:
            return COMBINERS[operation]
        case route:
            return _ROUTERS[route]


async def _to_device(call: Routed[Any, R]) -> R:
    device = call.request.device
    return await (call.local() if device is None else call.to_device(device))


async def _merged(call: Routed[Any, R], route: MergedList) -> R:
    if device := getattr(call.request, "device", None):
        return (await call.to_device(device, route.key)).model_copy(update={"bench": None})
    responses = await call.broadcast()
    items = call.merge(responses, attrgetter(route.key))
    if route.sort_by:
        items.sort(key=attrgetter(route.sort_by))
    return call.operation.result.model_validate({route.key: items, "unreached": responses.unreached()})


async def _to_listing_bench(call: Routed[Any, R], listing: AnyOperation) -> R:
    """To the bench whose list has this id, or to BENCH/ID. A decision is sent there and nowhere else."""
    assert isinstance(listing.route, MergedList)
    directory, key, id_ = call.directory, listing.route.key, call.request.id

    def has_it(result: Result) -> bool:
        return any(_id_of(item) == id_ for item in getattr(result, key))

    responses = await call.instead(listing, listing.request()).broadcast(is_enough=has_it, grace_s=_GRACE_S)
    if owners := [bench for bench, result in responses.items() if has_it(result)]:
        location = sole_location(id_, owners)
    else:
        location = directory.prefixed(id_) or Location(directory.local, id_)
    return await call.send(location.bench, id=location.name)


def _id_of(item: object) -> object:
    """An approval goes by the id of its action or its run."""
    return next(filter(None, (getattr(item, name, None) for name in ("id", "action_id", "run_id"))), None)


_ROUTERS: dict[Route, Router[Any, Any]] = {
    Route.LOCAL: Routed.local,
    Route.DEVICE: _to_device,
    Route.WRITE: actions.write,
    Route.ACTION: actions.to_action,
    Route.RUN: actions.to_run,
    Route.ARTIFACT: actions.to_artifact,
    Route.LABWARE: inventory.to_labware,
}
