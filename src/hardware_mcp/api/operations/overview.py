"""The lab at a glance, cheap enough to be asked every second by every open console."""

import contextlib
import time
from collections import Counter
from typing import Literal
from weakref import WeakKeyDictionary

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label, Reason, page_of
from hardware_mcp.api.events import last_news
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.operations.inbox import InboxCounter
from hardware_mcp.api.operations.queries import mentioning
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.kernel import description
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.results import DeviceSummary
from hardware_mcp.model.access import Caller, Role
from hardware_mcp.model.devices import Alarm, DeviceState, Latch, Reading
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.record import Record, Result

KEY_READINGS = 3
REFRESH_S = 2.0
_SHARE_OF_LINK = 0.05
State = Literal["OFFLINE", "READY", "EXECUTING", "PAUSED", "FAILED", "STOPPED"]


class OverviewRequest(Request):
    """How many devices are in each state, and a page of them with their last readings and alarms.

    It never waits for an instrument. `cursor` differs once anything has happened."""

    query: Reason | None = None
    """Words to find, as `discover` finds them."""
    state: State | None = None
    device: Label | None = None
    """Only this one, with all its readings."""
    page: Count = Field(default=1, ge=1)
    limit: Count = Field(default=48, le=100)


class RunningAction(Record):
    action: str
    action_id: str | None
    agent: str


class DeviceCard(DeviceSummary):
    """A gateway gives no more than this of a device whose bench has not answered."""

    problem: str | None = None
    alarms: list[Alarm] = []
    readings: dict[str, Reading] = {}
    doing: list[RunningAction] = []


class LiveCard(DeviceCard):
    latches: list[Latch]
    halting: bool
    not_confirmed: str | None
    """What went wrong in the last attempt to halt it."""


class Overview(Result):
    lab: str
    agent: str
    role: Role
    now: str
    cursor: int
    waiting: int
    """How many items the inbox has."""
    states: dict[DeviceState, int]
    simulated: int
    total: int
    devices: list[LiveCard | DeviceCard]
    next_page: int | None


class _Refresher:
    """However many are watching, a device is read at most once in `REFRESH_S`, and a slow one more seldom."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._due: WeakKeyDictionary[Device, float] = WeakKeyDictionary()

    def want(self, device: Device, names: list[str]) -> None:
        # Watching opens no port, and keeps off the link of an action and off what is shared with others.
        idle = device.connection.driver and not (
            device.jobs or device.internal_operations or device.policy.shared
        )
        # To read a screen may be to pay a model.
        free = device.policy.type.files.protocol.driver != "screen"
        if idle and free and self._due.get(device, 0) <= time.monotonic():
            self._due[device] = float("inf")
            self._kernel.tasks.start(self._read(device, names))

    async def _read(self, device: Device, names: list[str]) -> None:
        began = time.monotonic()
        try:
            for name in names:
                with contextlib.suppress(Refused):
                    if device.connection.driver and not device.jobs:
                        await device.connection.read([name], REFRESH_S)
        finally:
            now = time.monotonic()
            self._due[device] = now + max(REFRESH_S, (now - began) / _SHARE_OF_LINK)


def _refreshers(service: Service) -> dict[bool, _Refresher]:
    """One for the key readings, and one for a device that is shown whole."""
    return {whole: _Refresher(service.kernel) for whole in (False, True)}


@operation("viewer", Route.COMBINED, needs_journal=False)
async def overview(service: Service, caller: Caller, request: OverviewRequest) -> Overview:
    kernel, count = service.kernel, service.state(InboxCounter).count(caller)
    visible = [each for each in kernel.devices if caller.via in each.policy.type.files.protocol.bindings]
    found = [kernel.device(caller, request.device)] if request.device else visible
    if request.state:
        found = [each for each in found if each.state == request.state]
    found = mentioning(request.query, found, lambda each: each.policy.searchable)
    page, next_page = page_of(found, request.page, request.limit)
    return Overview(
        lab=kernel.policy.name,
        agent=caller.name,
        role=caller.role,
        now=kernel.clock.stamp(),
        cursor=last_news(kernel),
        waiting=count,
        states=Counter(each.state for each in visible),
        simulated=sum(each.simulated for each in visible),
        total=len(found),
        devices=[_card(service, each, whole=bool(request.device)) for each in page],
        next_page=next_page,
    )


def _card(service: Service, device: Device, *, whole: bool) -> LiveCard:
    names = list(device.policy.type.properties) if whole else _key_properties(device)
    service.state(_refreshers)[whole].want(device, names)
    return LiveCard(
        **dict(description.listed(service.kernel, device)),
        alarms=list(device.alarms.values()),
        latches=device.latches(),
        halting=device.pending_halt is not None,
        not_confirmed=device.pending_halt.problem if device.pending_halt else None,
        readings=device.connection.last_known(names),
        doing=[RunningAction.model_validate(job.record, from_attributes=True) for job in device.jobs],
    )


def _key_properties(device: Device) -> list[str]:
    """What is sampled comes first, then quantities, and otherwise the order of capabilities.yaml."""
    specs = device.policy.type.properties
    return sorted(specs, key=lambda name: (not specs[name].poll_ms, not specs[name].unit))[:KEY_READINGS]
