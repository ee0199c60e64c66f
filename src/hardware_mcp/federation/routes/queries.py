"""Finding out what the whole lab has, and what has happened in it."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import chain, zip_longest
from operator import attrgetter
from typing import Any, TypeVar

from hardware_mcp.api.arguments import page_of, wait_limit
from hardware_mcp.api.events import EventPage, events_after, may_see
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.operations import experience, history
from hardware_mcp.api.operations import queries as api
from hardware_mcp.api.operations.actions import WaitRequest
from hardware_mcp.api.operations.audit import AuditPage
from hardware_mcp.api.operations.labware import LabwareKindsRequest, in_brief, labware_kinds
from hardware_mcp.api.routing import Cluster
from hardware_mcp.api.service import Service
from hardware_mcp.experience.results import LogAnalysis, SearchHit, SearchResults
from hardware_mcp.experience.service import MAX_FINDINGS
from hardware_mcp.federation.gateway.client import BenchClient, RemoteClient
from hardware_mcp.federation.routes.routed import Routed, combines
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.results import DeviceSummary
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.errors import invalid
from hardware_mcp.model.layout import LAB, TWIN_SUFFIX
from hardware_mcp.model.record import Located, Result
from hardware_mcp.plans import schema
from hardware_mcp.runs.summaries import DeviceInRun

_THOROUGH_S = 20.0
_LONGEST_PAGE = 1000
"""That a bench gives."""
_EPOCH, _MS = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
PageT = TypeVar("PageT", history.ActionHistory, AuditPage)
DescribeCall = Routed[api.DescribeRequest, api.Description]


class DeviceRunsRequest(Request):
    device: str
    """As BENCH/NAME."""


class DeviceRuns(Result):
    runs: list[DeviceInRun]


@operation("viewer", cluster=Cluster.READS_RUNS)
async def device_runs(service: Service, caller: Caller, request: DeviceRunsRequest) -> DeviceRuns:
    """What the gateway asks of its own runs. It is offered to no caller."""
    return DeviceRuns(runs=service.runs.using(caller, request.device))


def visible(call: Routed[Any, Any], query: str | None = None) -> list[tuple[BenchClient, DeviceSummary]]:
    """The devices under their benches' own names. The query may also name their bench."""
    entries = [(bench, each) for bench, each in call.directory.entries() if call.caller.via in each.bindings]
    found = api.mentioning(query, entries, lambda each: f"{each[0].name.casefold()}/{each[1].words}")
    return [(bench, entry.summary) for bench, entry in found]


@combines(api.discover)
async def discover(call: Routed[api.DiscoverRequest, api.DeviceList]) -> api.DeviceList:
    found = visible(call, call.request.query)
    page, next_page = page_of(found, call.request.page, api.DEVICES_PAGE)
    return api.DeviceList(
        devices=[call.directory.summary(bench, device) for bench, device in page],
        total=len(found),
        next_page=next_page,
        cursor=call.gateway.kernel.journal.read.last_seq(),
    )


@combines(api.describe)
async def describe(call: DescribeCall) -> api.Description:
    directory, device = call.directory, call.request.device or LAB
    if device.casefold() == LAB:
        return await _describe_lab(call)
    bench, name = location = directory.find(device)
    entry = location.entry
    result: api.DeviceDetails | api.OfflineDevice
    if isinstance(bench, RemoteClient) and not bench.online and entry and call.caller.via in entry.bindings:
        summary, obstacle = directory.summary(bench, entry.summary), ErrorInfo.of(bench.unreached())
        result = api.OfflineDevice(**summary.model_dump(), device=summary.name, obstacle=obstacle)
    else:
        result = await call.expecting(api.DeviceDetails).send(bench, device=name)
        result.name = result.device
        result.slots = [directory.public_slot(bench, slot) for slot in result.slots]
    full_name = f"{bench.name}/{result.device.removeprefix(f'{bench.name}/')}"
    runs = (await call.instead(device_runs, DeviceRunsRequest(device=full_name)).local()).runs
    if bench is not directory.local or not runs:
        runs += filter(None, [result.run, *result.other_runs])
    result.run, result.other_runs = runs[0] if runs else None, runs[1:6]
    return result


async def _describe_lab(call: DescribeCall) -> api.LabDescription:
    lab = await call.expecting(api.LabDescription).local()
    devices = [device for _, device in visible(call)]
    lab.device_count, lab.classes = len(devices), sorted({device.class_ for device in devices})
    lab.operations = schema.operations(set(lab.classes))
    benches = call.directory.remote.values()
    lab.benches = [api.BenchPresence(name=bench.name, online=bench.online) for bench in benches]
    for each in (await call.instead(labware_kinds, LabwareKindsRequest()).broadcast()).values():
        lab.labware_kinds |= in_brief(kind for kind in each.kinds if kind.source == "lab")
    return lab


async def wait_for_events(call: Routed[WaitRequest, Any]) -> EventPage:
    directory, caller = call.directory, call.caller
    device, cursor = call.request.device, call.request.cursor or 0
    if device is not None:
        bench, name = directory.find(device)
        if bench is directory.local:
            return await call.expecting(EventPage).send(bench, device=name)
        device = directory.full_name(device) + TWIN_SUFFIX * name.casefold().endswith(TWIN_SUFFIX)
    clock = asyncio.get_running_loop().time
    deadline = clock() + wait_limit(caller, call.request.wait_s)
    while True:
        page = await events_after(call.gateway.kernel, caller, cursor, device, max(0, deadline - clock()))
        unwrapped = (directory.unwrap(Event(**event.model_dump())) for event in page.events)
        shown = [event.shown() for event in unwrapped if may_see(caller, event.kind)]
        if shown or not page.events:
            return EventPage(events=shown, cursor=page.cursor)
        cursor = page.cursor


@combines(history.history)
async def past_actions(call: Routed[history.HistoryRequest, history.History]) -> history.History:
    device, actions = call.request.device, call.expecting(history.ActionHistory)
    if device is None:
        return await newest_first(actions, "actions", "requested_at")
    return await (call.to_device(device) if call.request.property else actions.to_device(device, "actions"))


async def newest_first(call: Routed[Any, PageT], key: str, stamp: str) -> PageT:
    """The benches' rows under `key` as one page, by their field `stamp`.

    Benches number their rows apart, so `before` is a millisecond and how many of its rows were given.
    """
    request, until, skip = call.request, call.request.until, 0
    if request.before is not None:
        ms, skip = divmod(request.before, _LONGEST_PAGE)
        try:
            after = (_EPOCH + (ms + 1) * _MS).isoformat(timespec="milliseconds")
        except OverflowError:
            raise invalid("before is too large.", "Give a next_before.") from None
        until = min(until or after, after)
    end = min(request.limit + skip, _LONGEST_PAGE)
    responses = await call.changed(until=until, before=None, limit=end).broadcast()
    merged: list[Located] = call.merge(responses, attrgetter(key))
    rows = [(ms, row) for row in merged if (ms := _ms(getattr(row, stamp))) is not None]
    rows.sort(key=lambda row: -row[0])
    shown, before = rows[:end], None
    if shown and (rows[end:] or any(page.next_before for page in responses.values())):
        last = shown[-1][0]
        given = sum(ms == last for ms, _ in shown)
        before = last * _LONGEST_PAGE + given if given < _LONGEST_PAGE else (last - 1) * _LONGEST_PAGE
    page = {key: [row for _, row in shown[skip:]], "next_before": before, "unreached": responses.unreached()}
    return call.operation.result.model_validate(page)


def _ms(stamp: str) -> int | None:
    try:
        return (datetime.fromisoformat(stamp) - _EPOCH) // _MS
    except (ValueError, TypeError):
        return None


@combines(experience.search)
async def search(call: Routed[experience.SearchRequest, SearchResults]) -> SearchResults:
    """Benches' scores cannot be compared, so each one's best passage comes before any second best."""
    if call.request.device:
        return await call.to_device(call.request.device, "results")
    responses, limit = await call.broadcast(_THOROUGH_S), call.request.limit
    rankings = (call.merge({bench: found}, lambda each: each.results) for bench, found in responses.items())
    hits: dict[str, SearchHit] = {}
    for hit in filter(None, chain(*zip_longest(*rankings))):
        # Benches that have the same type find the same page of its manual.
        hits.setdefault(repr(hit.model_dump(exclude={"bench"})), hit)
    return SearchResults(
        results=list(hits.values())[:limit],
        more=len(hits) > limit or any(found.more for found in responses.values()),
        skipped=call.merge(responses, lambda found: found.skipped or ())[:20] or None,
        unreached=responses.unreached(),
    )


@combines(experience.analyze)
async def analyze(call: Routed[experience.AnalyzeRequest, LogAnalysis]) -> LogAnalysis:
    if call.request.device:
        result = await call.to_device(call.request.device, "findings")
    else:
        responses = await call.broadcast(_THOROUGH_S)
        findings = sorted(call.merge(responses, lambda each: each.findings), key=lambda each: each.known)
        result = LogAnalysis(
            findings=findings[:MAX_FINDINGS],
            total=sum(analysis.total for analysis in responses.values()),
            actions=sum(analysis.actions for analysis in responses.values()),
            unreached=responses.unreached(),
        )
    for finding in result.findings:
        finding.proposal.device = finding.device
    return result
