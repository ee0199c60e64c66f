"""What an agent is told about a device."""

import contextlib

from hardware_mcp.catalog.yaml_reader import markdown_body
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.interlocks import stale_after_s
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.results import (
    ActionDescription,
    DeviceDescription,
    DeviceSummary,
    InterlockDescription,
    LimitDescription,
    PropertyDescription,
    StopDescription,
    SwitchedOn,
    ValueDescription,
)
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.devices import values_of
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import Action, DevicePolicy, Interlock, LabPolicy
from hardware_mcp.safety.permission import require_action
from hardware_mcp.safety.preconditions import Checks, checks_for

MAX_PROSE = 12_000
_WRITE_FIELDS = {
    "description",
    "preconditions",
    "side_effects",
    "duration_ms",
    "require_operator",
    "category",
}


def summary(kernel: Kernel, device: Device) -> DeviceSummary:
    policy, lease, driver = device.policy, kernel.leases.held.get(device), device.shared_driver
    return DeviceSummary(
        name=device.name,
        type=policy.type.name,
        class_=policy.type.card.class_,
        state=device.state,
        simulated=device.simulated,
        location=policy.card.location,
        tags=policy.card.tags,
        holder=lease.agent if lease else device.external_holder,
        **(driver.standing().about.to_json() if driver else {}),
    )


def listed(kernel: Kernel, device: Device) -> DeviceSummary:
    item = summary(kernel, device)
    item.problem = None if device.connection.driver else device.connection.problem
    return item


async def describe(kernel: Kernel, caller: Caller, device: Device) -> DeviceDescription:
    policy, kind = device.policy, device.policy.type
    available = await _available(kernel, caller, device)
    owner, obstacle = kernel.owners.of(device), _obstacle(kernel, caller, device)
    granted = {name: _granted(kernel, caller, policy, action) for name, action in kind.actions.items()}
    return DeviceDescription(
        **dict(summary(kernel, device)),
        device=device.name,
        vendor=kind.card.vendor,
        serial=policy.card.serial,
        verified=kind.card.verified,
        know_how=_prose(markdown_body(kind.source / "type.md")),
        notes=_prose(markdown_body(policy.source / "instance.md")),
        properties={name: _property(policy, name, granted.get(name)) for name in kind.properties},
        actions={name: _action(policy, name, granted[name]) for name in kind.files.capabilities.actions},
        interlocks=[_interlock(kernel.policy, policy, interlock) for interlock in policy.interlocks],
        stop=_stop(policy),
        keep_running=policy.keep_running or None,
        on=SwitchedOn(values=owner.on, owner=owner.agent, left=owner.left) if owner and owner.on else None,
        caveat=kind.driver.caveat or None,
        lease=policy.card.lease,
        pipettes=policy.card.pipettes or None,
        slots=[f"{policy.name}/{name}" for name in kind.files.capabilities.slots],
        relations=policy.relations.plain(),
        alarms=list(device.alarms.values()),
        obstacle=ErrorInfo.of(obstacle) if obstacle else None,
        available_actions=available,
        derived_twin=device.connection.source.derived or None,
    )


def _value(policy: DevicePolicy, key: str, spec: ValueSpec) -> ValueDescription:
    hard, soft = policy.hard_limits.get(key), policy.soft_limits.get(key)
    return ValueDescription(
        **spec.model_dump(include=set(ValueDescription.model_fields), exclude_defaults=True),
        limits=LimitDescription(**dict(hard)) if hard else None,
        soft_limits=LimitDescription(**dict(soft)) if soft else None,
    )


def _property(policy: DevicePolicy, name: str, granted: bool | None) -> PropertyDescription:
    spec = policy.type.properties[name]
    fields = dict(_value(policy, name, spec))
    if write := policy.type.actions.get(name):
        fields |= spec.model_dump(include=_WRITE_FIELDS)
        fields.update(preconditions=spec.preconditions or None, reversible=write.reversible, granted=granted)
    return PropertyDescription(
        **fields, access=spec.access, poll_ms=spec.poll_ms, remembered=spec.remembered or None
    )


def _action(policy: DevicePolicy, name: str, granted: bool) -> ActionDescription:
    action = policy.type.actions[name]
    return ActionDescription(
        **action.spec.model_dump(include=_WRITE_FIELDS),
        **action.spec.model_dump(include={"effects", "inventory", "concurrent"}, exclude_defaults=True),
        reversible=action.reversible,
        granted=granted,
        parameters={
            key: _value(policy, action.limit_key(key), spec) for key, spec in action.parameters.items()
        },
        timeout_ms=round(action.timeout_s * 1000),
        can_be_halted=action.interruptible and policy.type.remote_stop,
    )


def _interlock(lab: LabPolicy, policy: DevicePolicy, interlock: Interlock) -> InterlockDescription:
    reaction_ms = round(1000 * stale_after_s(lab, policy, interlock))
    return InterlockDescription(**dict(interlock.spec), worst_case_reaction_ms=reaction_ms)


def _stop(policy: DevicePolicy) -> StopDescription:
    e_stop, remote = policy.type.files.safety.e_stop, policy.type.remote_stop
    none = "" if remote else "This instrument has no remote stop: an action that has started runs to its end."
    return StopDescription(
        remote_stop=remote, safe_state=dict(policy.type.off_state), note=f"{none} {e_stop.note}".strip()
    )


def _prose(text: str) -> str:
    return text if len(text) <= MAX_PROSE else text[:MAX_PROSE] + "\n[Cut here. `search` finds the rest.]"


def _granted(kernel: Kernel, caller: Caller, policy: DevicePolicy, action: Action) -> bool:
    try:
        require_action(caller, policy, action, kernel.clock.now())
    except Refused:
        return False
    return True


def _obstacle(kernel: Kernel, caller: Caller, device: Device, *, concurrent: bool = False) -> Refused | None:
    """What keeps the caller from every action, whatever the readings."""
    try:
        device.require_usable()
        kernel.leases.require_access(caller, device)
    except Refused as refusal:
        return refusal
    offline = None if device.connection.driver else device.connection.offline()
    return device.busy(concurrent=concurrent) or offline


async def _available(kernel: Kernel, caller: Caller, device: Device) -> list[str]:
    """The actions that would be let through now, as far as that can be told without their arguments."""
    policy, standing = device.policy, kernel.devices.standing_on(device)
    with contextlib.suppress(Refused):
        await device.connection.ready()
    candidates: list[Checks] = [
        checks_for(policy, action, {}, standing).without_args()
        for action in policy.type.actions.values()
        if not action.is_set
        and _granted(kernel, caller, policy, action)
        and not _obstacle(kernel, caller, device, concurrent=action.concurrent)
    ]
    inputs: dict[str, set[str]] = {}
    for name, properties in (item for checks in candidates for item in checks.inputs().items()):
        inputs.setdefault(name, set()).update(properties)
    own = sorted(inputs.pop(policy.name, ()))
    values = dict(await kernel.devices.read(device, inputs))
    with contextlib.suppress(Refused):
        values[policy.name] = values_of(await kernel.reads.read(caller, device, own))
    available = []
    for checks in candidates:
        with contextlib.suppress(Refused):
            kernel.pipeline.require_free(device, checks)
            checks.require_open(values)
            available.append(checks.action.name)
    return available
