"""Finding out what the lab has: discover, describe and get."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label, Labels, Reason, Seconds, page_of
from hardware_mcp.api.operation import READS, Request, operation
from hardware_mcp.api.operations.actions import lab_actions
from hardware_mcp.api.operations.labware import in_brief
from hardware_mcp.api.routing import Cluster, Route
from hardware_mcp.api.service import Service
from hardware_mcp.experience.results import DeviceExperience
from hardware_mcp.kernel import description
from hardware_mcp.kernel.lab_actions import LabActionDescription
from hardware_mcp.kernel.results import DeviceDescription, DeviceReadings, DeviceSummary
from hardware_mcp.model.access import Caller, Role
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.devices import Alarm
from hardware_mcp.model.errors import Json
from hardware_mcp.model.layout import LAB
from hardware_mcp.model.record import Omitted, Record, Result
from hardware_mcp.model.rules import Rule
from hardware_mcp.model.shipped_labware import summaries
from hardware_mcp.plans import schema
from hardware_mcp.runs.procedures import ProcedureSummary
from hardware_mcp.runs.records import RunBrief
from hardware_mcp.runs.summaries import DeviceInRun

T = TypeVar("T")
DEVICES_PAGE = 100


class DiscoverRequest(Request):
    """List the lab's devices. Start here."""

    query: Reason | None = None
    """Words to find in a name, type, class, vendor, location, tag or action."""
    page: Count = Field(default=1, ge=1)


class DescribeRequest(Request):
    """A device's know-how, properties, actions, limits, state, and the lessons of earlier users.
    Read it before you operate. NAME@sim is your private simulated twin. With no device: the lab."""

    device: Label | None = None
    query: Reason | None = None
    """What you mean to do; lessons about it come first."""


class GetRequest(Request):
    """Read properties from the instrument: all, unless names are given."""

    device: Label
    names: Labels | None = None
    max_age_ms: Seconds = 0
    """Accept a cached reading this old."""


class DeviceList(Result):
    devices: list[DeviceSummary]
    total: int
    next_page: int | None
    cursor: int
    """For `wait`, which gives the events after it."""


class DeviceUse(Record):
    run: DeviceInRun | None = None
    other_runs: list[DeviceInRun] = []


class DeviceDetails(DeviceUse, DeviceExperience, DeviceDescription):
    """All that there is to know before a device is operated."""


class OfflineDevice(DeviceUse, DeviceSummary, Result):
    """What a gateway remembers of a device whose bench it cannot reach."""

    device: str
    alarms: list[Alarm] = []
    available_actions: list[str] = []
    obstacle: ErrorInfo


class BenchPresence(Record):
    name: str
    online: bool


class LabDescription(Result):
    lab: str
    agent: str
    role: Role
    device_count: int
    classes: list[str]
    policy_hash: str
    operations: list[schema.OperationSummary]
    """The steps that a plan can have in this lab."""
    plan_rules: list[Rule]
    plan_schema: Json
    actions: dict[str, LabActionDescription]
    procedures: list[ProcedureSummary]
    runs: list[RunBrief]
    labware_kinds: dict[str, str]
    benches: Omitted[list[BenchPresence]] = None


Description = DeviceDetails | OfflineDevice | LabDescription


def words_of(query: str | None) -> list[str]:
    return list(dict.fromkeys((query or "").casefold().split()))


def mentioning(query: str | None, devices: list[T], text_of: Callable[[T], str]) -> list[T]:
    """Those whose case-folded text has every word of the query."""
    for word in words_of(query):
        devices = [each for each in devices if word in text_of(each)]
    return devices


@operation("viewer", Route.COMBINED, tool=READS, needs_journal=False)
async def discover(service: Service, caller: Caller, request: DiscoverRequest) -> DeviceList:
    kernel = service.kernel
    found = mentioning(request.query, kernel.visible_policies(caller), lambda policy: policy.searchable)
    page, next_page = page_of(found, request.page, DEVICES_PAGE)
    return DeviceList(
        devices=[description.listed(kernel, kernel.devices.real(policy.name)) for policy in page],
        total=len(found),
        next_page=next_page,
        cursor=kernel.journal.read.last_seq(),
    )


@operation("viewer", Route.COMBINED, tool=READS, cluster=Cluster.READS_RUNS, needs_journal=False)
async def describe(service: Service, caller: Caller, request: DescribeRequest) -> Description:
    if request.device is None or request.device.casefold() == LAB:
        return await _describe_lab(service, caller)
    device = service.kernel.device(caller, request.device)
    advice = await service.experience.describe(device.policy, request.query)
    facts = await description.describe(service.kernel, caller, device)
    runs = service.runs.using(caller, device.name)
    return DeviceDetails(**dict(facts), **dict(advice), run=runs[0] if runs else None, other_runs=runs[1:6])


@operation("viewer", Route.DEVICE, tool=READS, needs_journal=False)
async def get(service: Service, caller: Caller, request: GetRequest) -> DeviceReadings:
    device = service.kernel.device(caller, request.device)
    return await service.kernel.reads.get(caller, device, request.names, request.max_age_ms / 1000)


async def _describe_lab(service: Service, caller: Caller) -> LabDescription:
    plan_schema = await asyncio.to_thread(schema.plan_schema)  # The first takes 60 ms.
    lab, policies = service.policy, service.kernel.visible_policies(caller)
    classes = {policy.type.card.class_ for policy in policies}
    return LabDescription(
        lab=lab.name,
        agent=caller.name,
        role=caller.role,
        device_count=len(policies),
        classes=sorted(classes),
        policy_hash=lab.digest,
        operations=schema.operations(classes),
        plan_rules=lab.settings.rules,
        plan_schema=plan_schema,
        actions=service.state(lab_actions).describe(),
        procedures=await asyncio.to_thread(service.procedures.listed),
        runs=service.runs.listed(caller)[:10],
        labware_kinds=in_brief(summaries(lab.settings.labware)),
    )
