"""Finding out what there is and what has happened: discover, describe, get and history."""

import asyncio
from collections.abc import Callable
from typing import Literal, Self, TypeVar

from pydantic import Field, model_validator

from hardware_mcp.api.arguments import Count, Label, Labels, Moment, Reason, Seconds
from hardware_mcp.api.operation import Operation, Request, Tool
from hardware_mcp.experience import Experience
from hardware_mcp.kernel import description
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.plans import schema

T = TypeVar("T")
DEVICES_PAGE = 100
Status = Literal[
    "succeeded", "accepted", "failed", "cancelled", "unknown", "refused", "running", "awaiting_approval"
]


class Discover(Request):
    """List the lab's devices. Start here."""

    query: Reason | None = None
    """Words to find in a name, type, class, vendor, location, tag or action."""
    page: Count = Field(default=1, ge=1)


class Describe(Request):
    """A device's know-how, properties, actions, limits, state, and the lessons of earlier users.
    Read it before you operate. NAME@sim is your private simulated twin. With no device: the lab."""

    device: Label | None = None
    query: Reason | None = None
    """What you mean to do; lessons about it come first."""


class Get(Request):
    """Read properties from the instrument: all, unless names are given."""

    device: Label
    names: Labels | None = None
    max_age_ms: Seconds = 0
    """Accept a cached reading this old."""


class History(Request):
    """Past actions, newest first; or, with device and property, that property's sampled series."""

    device: Label | None = None
    action: Label | None = None
    agent: Label | None = None
    status: Status | None = None
    run_id: Label | None = None
    property: Label | None = None
    since: Moment | None = None
    """ISO 8601, like until."""
    until: Moment | None = None
    limit: Count = Field(default=20, ge=1, le=1000)
    before: Count | None = None
    """next_before of the previous page."""

    @model_validator(mode="after")
    def _series_or_actions(self) -> Self:
        if self.property and (self.device is None or self.action or self.agent or self.status or self.run_id):
            raise ValueError("property needs device, and goes with no action, agent, status or run_id")
        return self


def words_of(query: str | None) -> list[str]:
    return list(dict.fromkeys((query or "").casefold().split()))


def mentioning(query: str | None, devices: list[T], text_of: Callable[[T], str]) -> list[T]:
    """Those whose case-folded text has every word of the query."""
    for word in words_of(query):
        devices = [each for each in devices if word in text_of(each)]
    return devices


def operations(kernel: Kernel, lessons: Experience) -> list[Operation]:
    async def discover(caller: Caller, request: Discover) -> Json:
        found = mentioning(request.query, kernel.visible_policies(caller), lambda each: each.searchable)
        end = request.page * DEVICES_PAGE
        return {
            "devices": [
                description.listed(kernel, kernel.devices.real(each.name))
                for each in found[end - DEVICES_PAGE : end]
            ],
            "total": len(found),
            "next_page": request.page + 1 if end < len(found) else None,
            "cursor": kernel.journal.read.last_seq(),
        }

    async def describe(caller: Caller, request: Describe) -> Json:
        if request.device is None or request.device.casefold() == "lab":
            plan_schema = await asyncio.to_thread(schema.plan_schema)  # The first takes 60 ms.
            policies = kernel.visible_policies(caller)
            return {
                "lab": kernel.policy.name,
                "agent": caller.name,
                "role": caller.role,
                "device_count": len(policies),
                "classes": sorted({each.type.card.class_ for each in policies}),
                "policy_hash": kernel.policy.digest,
                "operations": schema.operations({each.type.card.class_ for each in policies}),
                "plan_rules": [rule.model_dump() for rule in kernel.policy.settings.rules],
                "plan_schema": plan_schema,
            }
        device = kernel.device(caller, request.device)
        advice = await lessons.describe(device.policy, request.query)
        return await description.describe(kernel, caller, device) | advice

    async def get(caller: Caller, request: Get) -> Json:
        device = kernel.device(caller, request.device)
        return await kernel.reading.get(caller, device, request.names, request.max_age_ms / 1000)

    async def history(caller: Caller, request: History) -> Json:
        return await (_series if request.property else _actions)(kernel, caller, request)

    looks = Tool(read_only=True)
    return [
        Operation("discover", Discover, discover, "viewer", looks),
        Operation("describe", Describe, describe, "viewer", looks),
        Operation("get", Get, get, "viewer", looks),
        Operation("history", History, history, "viewer", looks),
    ]


async def _actions(kernel: Kernel, caller: Caller, request: History) -> Json:
    filters = request.model_dump(include={"action", "agent", "status", "run_id", "since", "until", "before"})
    if request.device is not None:
        filters["device"] = kernel.visible(caller, request.device).name
        if request.device.casefold().endswith(TWIN_SUFFIX):
            filters |= {"device": filters["device"] + TWIN_SUFFIX, "agent": caller.name, "twins": True}
    rows = await kernel.journal.query(lambda reader: list(reader.actions(limit=request.limit + 1, **filters)))
    return _page("actions", rows, request.limit)


async def _series(kernel: Kernel, caller: Caller, request: History) -> Json:
    device, name = kernel.device(caller, request.device or ""), request.property or ""
    sampled = {name: spec for name, spec in device.policy.type.properties.items() if spec.poll_ms}
    if name not in sampled:
        message = f"{device.name} keeps no series of {quoted(name)}; only a property with poll_ms has one."
        raise Refused("not_found", message, hint=suggest(name, sampled))
    filters = request.model_dump(include={"since", "until", "before"})
    filters["limit"] = request.limit + 1
    rows = await kernel.journal.query(lambda reader: list(reader.series(device.name, name, **filters)))
    return {
        "device": device.name,
        "property": name,
        "unit": sampled[name].unit,
        **_page("series", rows, request.limit),
    }


def _page(key: str, rows: list[tuple[int, Json]], limit: int) -> Json:
    return {
        key: [item for _, item in rows[:limit]],
        "next_before": rows[limit - 1][0] if len(rows) > limit else None,
    }
