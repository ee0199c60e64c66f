"""Holding devices: acquire and release, and the evidence of a lease."""

import contextlib
from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from hardware_mcp.api.arguments import Flag, Label, Labels, Object, Reason, Seconds, wait_limit
from hardware_mcp.api.operation import ACTS, Request, Tool, operation
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.journal.evidence import LeaseEvidence, of_lease
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.leases.table import LeaseRequest
from hardware_mcp.kernel.results import LeasesAcquired, LeasesReleased
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.secrets import scrub
from hardware_mcp.safety.permission import require_group, require_permission


class AcquireRequest(Request):
    """Lease devices so that nobody else operates them: all or none. Acquire again to renew."""

    devices: Labels | None = None
    match: Object | None = None
    """Any one device with this class, type and tags, such as {"class": "plate_peeler"}."""
    ttl_s: Seconds = Field(default=600, gt=0, le=86_400)
    reason: Reason | None = None
    wait_s: Seconds = 0
    """How long to queue."""
    take_over: Flag = False
    """Operators only."""

    @model_validator(mode="after")
    def _by_name_or_match(self) -> Self:
        if bool(self.devices) == bool(self.match) or (self.take_over and self.match):
            raise ValueError("give either devices or match, and devices to take over")
        return self


class ReleaseRequest(Request):
    """End your lease on devices. Releasing NAME@sim discards that twin."""

    devices: Labels = Field(min_length=1)


class EvidenceRequest(Request):
    """What happened during one lease of a device: by default the latest."""

    device: Label
    lease: Label | None = None
    holder: Label | None = None


@operation("viewer", Route.DEVICE)
async def evidence(service: Service, caller: Caller, request: EvidenceRequest) -> LeaseEvidence:
    kernel = service.kernel
    device = kernel.visible(caller, request.device).name
    return await kernel.journal.query(lambda reader: of_lease(reader, device, request.lease, request.holder))


@operation("agent", Route.COMBINED, tool=Tool())
async def acquire(service: Service, caller: Caller, request: AcquireRequest) -> LeasesAcquired:
    kernel = service.kernel
    require_group(caller, "acquire", "acquire", "reservation")
    devices = _matching(kernel, caller, request.match) if request.match else _named(kernel, caller, request)
    if request.take_over and not caller.is_at_least("operator"):
        raise Refused("not_permitted", "Only an operator takes a device over.", hint="Queue with wait_s.")
    wanted = LeaseRequest(caller, devices, bool(request.match), request.ttl_s, scrub(request.reason))
    leases = await kernel.shared_devices.acquire(
        wanted, wait_limit(caller, request.wait_s), take_over=request.take_over
    )
    try:
        kernel.pipeline.revalidate(caller)
    except Refused:
        # Its token was revoked while it queued.
        held = [lease for lease in leases if kernel.leases.held.get(lease.device) is lease]
        kernel.leases.end(held, "its token was revoked")
        raise
    names = [lease.device.name for lease in leases]
    return LeasesAcquired(
        agent=caller.name,
        devices=names,
        ttl_s=request.ttl_s,
        expires_at=leases[0].record.expires_at,
    )


@operation("agent", Route.COMBINED, tool=ACTS)
async def release(service: Service, caller: Caller, request: ReleaseRequest) -> LeasesReleased:
    kernel = service.kernel
    devices = [kernel.device(caller, name) for name in request.devices]
    twins = list(dict.fromkeys(device for device in devices if device.twin_of))
    for twin in twins:
        if busy := twin.busy():
            raise busy
    released = await kernel.leases.release(caller, devices)
    for twin in twins:
        await kernel.devices.remove(twin)
    return LeasesReleased(released=released + [twin.name for twin in twins])


def _named(kernel: Kernel, caller: Caller, request: AcquireRequest) -> list[Device]:
    names = request.devices or []
    devices = list(dict.fromkeys(map(kernel.devices.real, names)))
    if any(name.casefold().endswith(TWIN_SUFFIX) for name in names):
        raise Refused("invalid_argument", "A twin is yours alone already.", hint="Use it without a lease.")
    for device in devices:
        require_permission(caller, device.policy, None, kernel.clock.now())
    return devices


def fits(match: Mapping[str, object], class_: str, type_: str, tags: dict[str, str]) -> bool:
    """A match gives tags under `tags`, or beside `class` and `type`."""
    if isinstance(wanted := match.get("tags"), dict):
        match = {key: value for key, value in match.items() if key != "tags"} | wanted
    has = {**tags, "class": class_, "type": type_}
    return all(key in has and has[key].casefold() == str(value).casefold() for key, value in match.items())


def _matching(kernel: Kernel, caller: Caller, match: Mapping[str, object]) -> list[Device]:
    devices = []
    for policy in kernel.visible_policies(caller):
        with contextlib.suppress(Refused):
            require_permission(caller, policy, None, kernel.clock.now())
            card, kind = policy.card, policy.type
            if card.status == "in_service" and fits(match, kind.card.class_, kind.name, card.tags):
                devices.append(kernel.devices.real(policy.name))
    if not devices:
        message = f"No device that {caller.name} may operate matches {quoted(match)}."
        raise Refused("not_found", message, hint="`discover` shows each device's class, type and tags.")
    return devices
