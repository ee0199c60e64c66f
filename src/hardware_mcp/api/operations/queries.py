"""Finding out what the lab has: discover, describe and get."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label, Labels, Reason, Seconds, page_of
from hardware_mcp.api.operation import READS, Request, operation
from hardware_mcp.api.operations.actions import lab_actions
from hardware_mcp.api.routing import Cluster, Route
from hardware_mcp.api.service import Service
from hardware_mcp.kernel import description
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.model.layout import LAB
from hardware_mcp.plans import schema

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


def words_of(query: str | None) -> list[str]:
    return list(dict.fromkeys((query or "").casefold().split()))


def mentioning(query: str | None, devices: list[T], text_of: Callable[[T], str]) -> list[T]:
    """Those whose case-folded text has every word of the query."""
    for word in words_of(query):
        devices = [each for each in devices if word in text_of(each)]
    return devices


@operation("viewer", Route.COMBINED, tool=READS, needs_journal=False)
async def discover(service: Service, caller: Caller, request: DiscoverRequest) -> Json:
    kernel = service.kernel
    found = mentioning(request.query, kernel.visible_policies(caller), lambda policy: policy.searchable)
    page, next_page = page_of(found, request.page, DEVICES_PAGE)
    return {
        "devices": [description.listed(kernel, kernel.devices.real(policy.name)) for policy in page],
        "total": len(found),
        "next_page": next_page,
        "cursor": kernel.journal.read.last_seq(),
    }


@operation("viewer", Route.COMBINED, tool=READS, cluster=Cluster.READS_RUNS, needs_journal=False)
async def describe(service: Service, caller: Caller, request: DescribeRequest) -> Json:
    if request.device is None or request.device.casefold() == LAB:
        return await _describe_lab(service, caller)
    device = service.kernel.device(caller, request.device)
    advice = await service.experience.describe(device.policy, request.query)
    told = await description.describe(service.kernel, caller, device) | advice
    parts = service.runs.using(caller, device.name)
    return told | {"run": parts[0] if parts else None, "other_runs": parts[1:6]}


@operation("viewer", Route.DEVICE, tool=READS, needs_journal=False)
async def get(service: Service, caller: Caller, request: GetRequest) -> Json:
    device = service.kernel.device(caller, request.device)
    return await service.kernel.reading.get(caller, device, request.names, request.max_age_ms / 1000)


async def _describe_lab(service: Service, caller: Caller) -> Json:
    plan_schema = await asyncio.to_thread(schema.plan_schema)  # The first takes 60 ms.
    lab, policies = service.policy, service.kernel.visible_policies(caller)
    classes = {policy.type.card.class_ for policy in policies}
    return {
        "lab": lab.name,
        "agent": caller.name,
        "role": caller.role,
        "device_count": len(policies),
        "classes": sorted(classes),
        "policy_hash": lab.digest,
        "operations": schema.operations(classes),
        "plan_rules": [rule.model_dump() for rule in lab.settings.rules],
        "plan_schema": plan_schema,
        "actions": service.state(lab_actions).describe(),
        "procedures": await asyncio.to_thread(service.procedures.listed),
        "runs": service.runs.listed(caller)[:10],
    }
