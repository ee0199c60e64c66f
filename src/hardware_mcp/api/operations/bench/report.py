"""`bench_report`: what a bench tells its gateway. One call is heartbeat, directory and event stream."""

import asyncio
import contextlib
import itertools
import time
from functools import cache
from importlib.metadata import version
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from hardware_mcp.api.arguments import Count
from hardware_mcp.api.events import may_see
from hardware_mcp.api.messages import encode
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.service import Service
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel import description
from hardware_mcp.kernel.action_files import file_parameters
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.results import DeviceSummary
from hardware_mcp.kernel.tasks import until_set
from hardware_mcp.model.access import Caller, Role
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import JournalEvent
from hardware_mcp.model.record import Record, Result

PROTOCOL = 2
"""Raised when a gateway and a bench would misunderstand each other, as by a new key in a request or a new
state or status. Keys that are added to an answer do not raise it.
"""
HEARTBEAT_S = 2.0
MAX_DEVICES, MAX_EVENTS = 10_000, 200
_MAX_EVENT_BYTES, _MAX_PAGE_BYTES = 256 * 1024, 1024 * 1024
_LONGEST_TEXT = 256
_Text = Annotated[str, Field(min_length=1, max_length=_LONGEST_TEXT, pattern=r"^\PC+$")]
_stamps, _version = itertools.count(1), cache(version)


class BenchReportRequest(Request):
    """For a gateway: this lab's devices, and its events after a cursor."""

    model_config = ConfigDict(extra="ignore")

    cursor: Count | None = None
    edition: str | None = None
    """Of the listing that the gateway has. While it holds, only the devices that changed are given."""
    wait_s: float = Field(default=0, ge=0, le=HEARTBEAT_S)
    attached: list[str] = []
    """The agents whose `hwmcp mcp` is connected to the gateway."""


class BenchForgetRequest(Request):
    """For a gateway that has revoked the caller's token: end its leases and its waiting requests."""


def _named_plainly(device: DeviceSummary) -> DeviceSummary:
    if not (0 < len(device.name) <= _LONGEST_TEXT and device.name.isprintable()):
        raise ValueError("its name is not a short text")
    return device


_Summary = Annotated[DeviceSummary, AfterValidator(_named_plainly)]


class DeviceEntry(Record):
    summary: _Summary
    bindings: list[str]
    words: str
    """What a query of `discover` is looked up in."""
    files: dict[str, list[str]] = {}
    """Each action's `file` parameters."""


class Listing(Record):
    devices: list[DeviceEntry] = Field(max_length=MAX_DEVICES)
    slots: list[str]
    barcodes: list[str]


class ReportedEvent(JournalEvent):
    at: _Text
    kind: _Text


class BenchReport(Result):
    protocol: int
    release: _Text
    instance: _Text
    is_gateway: bool
    role: Role
    stamp: int
    """Of two reports of one instance, the later has the greater."""
    edition: _Text
    listing: Listing | None
    changed: list[_Summary] = Field(max_length=MAX_EVENTS)
    events: list[ReportedEvent] = Field(max_length=MAX_EVENTS)
    cursor: int = Field(ge=0, lt=2**63)
    head: int = Field(ge=0, lt=2**63)


class CallerForgotten(Result):
    """It is empty."""


def device_entry(kernel: Kernel, device: Device) -> DeviceEntry:
    kind = device.policy.type
    return DeviceEntry(
        summary=description.summary(kernel, device),
        bindings=list(kind.files.protocol.bindings),
        words=device.policy.searchable,
        files={name: files for name, action in kind.actions.items() if (files := file_parameters(action))},
    )


@operation("viewer", needs_journal=False, gateways_only=True)
async def bench_report(service: Service, caller: Caller, request: BenchReportRequest) -> BenchReport:
    kernel, journal = service.kernel, service.kernel.journal
    if request.attached:
        names = {*request.attached, *(f"{caller.gateway}#{name}" for name in request.attached)}
        kernel.tasks.start(_keep_attached(kernel, names, request.wait_s + HEARTBEAT_S))
    await _await_events(journal, request)
    head = journal.read.last_seq()
    after = head if request.cursor is None else min(request.cursor, head)
    events, cursor = await _page(journal, caller, after, head)
    barcodes = [name for name, _ in kernel.inventory.state.all("labware")]
    edition = str(hash((service.instance, kernel.policy.digest, *kernel.policy.devices, "", *barcodes)))
    listing, touched = None, filter(None, map(kernel.devices.get, {event.device or "" for event in events}))
    if edition != request.edition or cursor < head:
        devices = [device_entry(kernel, device) for device in kernel.devices]
        # A lab that has too many is refused by its gateway, which says why.
        listing = Listing.model_construct(devices=devices, slots=list(kernel.policy.slots), barcodes=barcodes)
    return BenchReport(
        protocol=PROTOCOL,
        release=_version("hardware-mcp"),
        instance=service.instance,
        is_gateway=bool(service.benches()),
        role=caller.role,
        stamp=next(_stamps),
        edition=edition,
        listing=listing,
        changed=[] if listing else [description.summary(kernel, device) for device in touched],
        events=events,
        cursor=cursor,
        head=head,
    )


async def _await_events(journal: Journal, request: BenchReportRequest) -> None:
    news = asyncio.Event()
    unsubscribe = journal.subscribe(lambda _: news.set())
    try:
        began = time.monotonic()
        with contextlib.suppress(TimeoutError):
            # A slow disk must not make the bench look dead.
            async with asyncio.timeout(HEARTBEAT_S / 4):
                await journal.settled()
        if request.cursor is not None and not list(journal.read.events(after=request.cursor, limit=1)):
            await until_set(news, request.wait_s - (time.monotonic() - began))
    finally:
        unsubscribe()


async def _page(journal: Journal, caller: Caller, cursor: int, head: int) -> tuple[list[ReportedEvent], int]:
    """The events, and the cursor after them. The bench's tokens are its own affair."""
    page = await journal.events_after(cursor, limit=MAX_EVENTS)
    events, room = [], _MAX_PAGE_BYTES
    for event in page:
        if event.kind.startswith(("token_", "bench_")) or not may_see(caller, event.kind):
            continue
        reported = ReportedEvent.model_validate(event, from_attributes=True)
        size = len(encode(reported))
        if size > _MAX_EVENT_BYTES:
            brief = {key: value for key, value in event.data.items() if len(encode(value)) < 1024}
            reported.data, size = brief | {"shortened": True}, 0
        events.append(reported)
        if (room := room - size) < 0:
            return events, event.seq
    return events, max(page[-1].seq if page else 0, head if len(page) < MAX_EVENTS else 0)


async def _keep_attached(kernel: Kernel, agents: set[str], seconds: float) -> None:
    """Their leases last for as long as the gateway goes on naming them."""
    with contextlib.ExitStack() as stack:
        for agent in agents:
            stack.enter_context(kernel.leases.attached(agent))
        await asyncio.sleep(seconds)


@operation("agent", needs_journal=False, gateways_only=True)
async def bench_forget(service: Service, caller: Caller, request: BenchForgetRequest) -> CallerForgotten:
    kernel = service.kernel
    why = Refused("not_permitted", "Its token was revoked.", hint="Ask an operator.")

    def its(name: str, gateway: str | None) -> bool:
        return gateway is not None and f"{name}#".startswith(f"{caller.name}#")

    kernel.approvals.withdraw(lambda each: its(each.job.caller.name, each.job.caller.gateway), why)
    held = [each for each in kernel.leases.held.values() if its(each.agent, each.record.gateway)]
    kernel.leases.end(held, "its token was revoked")
    return CallerForgotten()
