"""The console's views of the whole lab."""

from collections import Counter

from hardware_mcp.api.operations import audit, inbox, overview
from hardware_mcp.api.operations.queries import words_of
from hardware_mcp.federation.gateway.client import BenchClient, RemoteClient
from hardware_mcp.federation.gateway.directory import state_of
from hardware_mcp.federation.routes.queries import newest_first, visible
from hardware_mcp.federation.routes.routed import Routed, combines, gather
from hardware_mcp.kernel.results import DeviceSummary
from hardware_mcp.model.devices import DeviceState
from hardware_mcp.model.record import Located

_GLANCE_S = 1.0
OverviewCall = Routed[overview.OverviewRequest, overview.Overview]


@combines(overview.overview)
async def lab_overview(call: OverviewCall) -> overview.Overview:
    """The directory gives the page. The benches that answer at once add readings and alarms to it."""
    directory, request, everything = call.directory, call.request, visible(call)
    found = visible(call, request.query) if request.query else everything
    if request.device:
        bench, there = directory.find(request.device)
        name = directory.full_name(request.device).removeprefix(f"{bench.name}/")
        found = [(at, device) for at, device in found if at is bench and device.name == name]
        call = call.changed(device=there)
    found = [(bench, device) for bench, device in found if request.state in (None, state_of(bench, device))]
    start, end = (request.page - 1) * request.limit, request.page * request.limit
    earlier, shown = (Counter(bench for bench, _ in part) for part in (found[:start], found[start:end]))
    responses = await gather({at: _glance(call, at, earlier[at], shown[at]) for at in directory.benches})
    if directory.local not in responses:
        raise responses.refusal()
    cards = {directory.public_name(at, card.name): card for at in responses for card in responses[at].devices}

    def card(bench: BenchClient, device: DeviceSummary) -> overview.DeviceCard:
        if device.name in cards:
            return cards[device.name].model_copy(update={"name": device.name, "bench": bench.name})
        problem = bench.problem if isinstance(bench, RemoteClient) and not bench.online else None
        summary = device.model_dump(exclude={"problem", "alarms", "readings", "doing"})
        return overview.DeviceCard(**summary, problem=problem)

    stopped = {at for at, device in everything if at in responses and device.state == DeviceState.STOPPED}
    result = responses[directory.local]
    # All stops are one item of the inbox.
    result.waiting = sum(page.waiting for page in responses.values()) - max(0, len(stopped) - 1)
    result.states = Counter(state_of(bench, device) for bench, device in everything)
    result.simulated = sum(device.simulated for _, device in everything)
    result.devices = [card(bench, directory.summary(bench, device)) for bench, device in found[start:end]]
    result.next_page = request.page + 1 if 0 < end < len(found) else None
    result.bench, result.total = None, len(found)
    return result


async def _glance(call: OverviewCall, bench: BenchClient, skip: int, count: int) -> overview.Overview:
    """A bench's overview, with at least `count` of its cards after the first `skip`."""
    if not count:
        return await call.instead(call.operation, overview.OverviewRequest(limit=0)).send(bench, _GLANCE_S)
    # A bench does not know its name here.
    prefix = f"{bench.name.casefold()}/"
    query = " ".join(word.removeprefix(prefix) for word in words_of(call.request.query) if word not in prefix)
    numbers = {index // call.request.limit + 1 for index in (skip, skip + count - 1)}
    pages = [await call.send(bench, _GLANCE_S, query=query, page=number) for number in numbers]
    pages[0].devices = [card for page in pages for card in page.devices]
    return pages[0]


@combines(inbox.inbox)
async def lab_inbox(call: Routed[inbox.InboxRequest, inbox.InboxPage]) -> inbox.InboxPage:
    label, responses, items = call.directory.label, await call.broadcast(), dict[str, inbox.InboxItem]()
    for bench, page in responses.items():
        for item in page.items:
            details = {name: label(bench, value) for name, value in item if isinstance(value, Located)}
            labelled = label(bench, item.model_copy(update=details))
            if item.devices is not None:  # All stops are one item.
                earlier = items[item.id].devices if item.id in items else None
                stopped = [*(earlier or ()), *(label(bench, device) for device in item.devices)]
                items.setdefault(item.id, labelled).devices = stopped
            else:
                labelled.id = f"{bench.name}-{item.id}" if item.id in items else item.id
                items[labelled.id] = labelled
    total = len(items) + sum(page.total - len(page.items) for page in responses.values())
    shown = sorted(items.values(), key=inbox.urgency)[: inbox.MAX_ITEMS]
    return inbox.InboxPage(items=shown, total=total, unreached=responses.unreached())


@combines(audit.audit)
async def lab_audit(call: Routed[audit.AuditRequest, audit.AuditResult]) -> audit.AuditResult:
    request, as_json = call.request, call.changed(format="json").expecting(audit.AuditPage)
    if request.device:
        page = await as_json.to_device(request.device, "events")
    else:
        page = await newest_first(as_json, "events", "at")
    if request.format == "json":
        return page
    text = audit.as_csv(page.events, header=request.before is None)
    return audit.AuditCsv(**page.model_dump(exclude={"events"}), text=text)
