"""Actions: sending one to its bench, and finding it again by its id."""

import contextlib
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from hardware_mcp.api.arguments import Object
from hardware_mcp.federation.gateway import artifacts
from hardware_mcp.federation.gateway.bench import Site
from hardware_mcp.federation.gateway.directory import Place
from hardware_mcp.federation.gateway.link import LinkError, Lost
from hardware_mcp.federation.routes.queries import wait_for_events
from hardware_mcp.federation.routes.request import Asked, to_device
from hardware_mcp.kernel.job import Command, new_record
from hardware_mcp.model.errors import Json, LabError, OutcomeUnknown, Refused
from hardware_mcp.model.layout import LAB, TWIN_SUFFIX

_HOMES_KEPT = 1000
_ARGS: TypeAdapter[Json] = TypeAdapter(Object)


async def write(asked: Asked) -> Json:
    directory, device = asked.directory, asked.request.device
    try:
        site, name = Place(directory.here, LAB) if device.casefold() == LAB else directory.find(device)
        params = asked.params | {"device": name} | await _args_for(asked, site, name)
        rules = () if site is directory.here else asked.gateway.kernel.policy.settings.rules
        caller = replace(asked.caller, rules=(*asked.caller.rules, *rules))
        record = await asked.gateway.action_ids.send(caller, site, asked.operation, params)
    except Refused as refusal:
        if isinstance(refusal, Lost) and not asked.request.dry_run:
            return _record(asked) | _out_of_sight(refusal, asked.request.action_id)
        now = asked.gateway.kernel.clock.stamp()
        refusal.record = _record(asked) | {
            "status": "refused",
            "error": refusal.to_json(),
            "finished_at": now,
        }
        raise
    return directory.labelled(site, record)


async def wait(asked: Asked) -> Json:
    request = asked.request
    if request.run_id is not None:
        return await of_run(asked)
    if request.action_id is None:
        return await (wait_for_events(asked) if request.until is None else to_device(asked))
    site = await _site_of(asked)
    try:
        return await asked.at(site, device=None)
    except LinkError as error:
        if not await asked.gateway.action_ids.may_have_acted(request.action_id):
            raise
        return {"action_id": request.action_id, "bench": site.name} | _out_of_sight(error, request.action_id)


async def to_action(asked: Asked) -> Json:
    if asked.params.get("run_id") is not None:
        return await of_run(asked)
    site = await _site_of(asked)
    answer = await asked.at(site)
    await site.refresh()
    return answer


async def of_run(asked: Asked) -> Json:
    """The gateway's own run or, if it has none of that id, one that was started on a bench."""
    try:
        return await asked.here()
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        try:
            site, _ = await asked.instead("run_show", run_id=asked.params["run_id"]).first()
        except Refused:
            site = asked.directory.here
        if site is asked.directory.here:
            raise refusal from None
    return await asked.at(site)


async def of_artifact(asked: Asked) -> Json:
    """The gateway's own copy is the nearest."""
    try:
        return await asked.here()
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
    homes, artifact_id = asked.gateway.artifact_homes, asked.params["id"]
    site = asked.directory.site(homes.pop(artifact_id, ""))
    if not (site and site.online):
        site, _ = await asked.instead("artifact_read", id=artifact_id, length=0).first()
    answer = await asked.at(site)
    homes[artifact_id] = site.name
    if len(homes) > _HOMES_KEPT:
        del homes[next(iter(homes))]
    return answer


async def _site_of(asked: Asked) -> Site:
    action_id = asked.params["action_id"]
    if asked.params.get("device"):
        return asked.directory.find(asked.params["device"]).site
    with contextlib.suppress(Refused):
        if site := await asked.gateway.action_ids.site(action_id):
            return site
    return (await asked.instead("wait", action_id=action_id, wait_s=0).first())[0]


async def _args_for(asked: Asked, site: Site, device: str) -> Json:
    """With each slot as its bench calls it, and once each file is there."""
    try:
        given = _ARGS.validate_python(asked.params.get("args") or {}, strict=True)
    except ValidationError:
        return {}  # The bench refuses them, as a record.
    known, args = site.entry(device.casefold().removesuffix(TWIN_SUFFIX)), dict(given)
    files = known["files"].get(asked.params.get("action"), ()) if known else ()
    for name, value in ((name, value) for name, value in given.items() if isinstance(value, str)):
        place = asked.directory.prefixed(value.strip())
        if place and place.site is site and place.name.casefold() in site.slots:
            args[name] = place.name
        elif name in files and asked.caller.is_at_least("agent"):
            try:
                await artifacts.bring(asked.directory, asked.caller, value, site)
            except Refused:
                # For a repeat, "nothing was sent" would be taken to hold for the first request too.
                if not await asked.gateway.action_ids.may_have_acted_on(site, asked.request.action_id):
                    raise
    return {} if args == given else {"args": args}


def _record(asked: Asked) -> Json:
    request, is_set = asked.request, asked.operation == "set"
    args = {"value": request.value} if is_set else request.args if isinstance(request.args, dict) else {}
    name = request.name if is_set else request.action
    command = Command(request.device, name, args, request.action_id, is_set, request.reason)
    return new_record(command, asked.caller, asked.gateway.kernel.clock.stamp()).to_json()


def _out_of_sight(error: LabError, action_id: str) -> Json:
    hint = (
        f"Once it is back, wait for action_id {action_id!r} or repeat the call with that id; never a new one."
    )
    unknown = OutcomeUnknown(f"{error.message} The action may have been carried out.", hint=hint)
    return {"status": "unknown", "state": "OFFLINE", "error": unknown.to_json()}
