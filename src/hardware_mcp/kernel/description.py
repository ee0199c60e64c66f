"""What an agent is told about a device."""

import contextlib

from hardware_mcp.catalog.notes import body
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.interlocks import stale_after_s
from hardware_mcp.kernel.devices.registry import values_of
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.capabilities import ActionSpec, ValueSpec
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.policy import Action, DevicePolicy, Interlock, LabPolicy
from hardware_mcp.safety.gates import Gates, gates_for
from hardware_mcp.safety.permission import require_action

MAX_PROSE = 12_000


def summary(kernel: Kernel, device: Device) -> Json:
    policy, lease = device.policy, kernel.leases.held.get(device)
    about = driver.standing().about if (driver := device.shared_driver) else {}
    return {
        "name": device.name,
        "type": policy.type.name,
        "class": policy.type.card.class_,
        "state": device.state,
        "simulated": device.simulated,
        "location": policy.card.location,
        "tags": policy.card.tags,
        "holder": lease.agent if lease else device.outsider,
        **about,
    }


def listed(kernel: Kernel, device: Device) -> Json:
    """With why it is offline, which may only be that nobody has needed it yet."""
    return summary(kernel, device) | (
        {} if device.connection.driver else {"problem": device.connection.problem}
    )


async def describe(kernel: Kernel, caller: Caller, device: Device) -> Json:
    policy, kind = device.policy, device.policy.type
    available = await _available(kernel, caller, device)
    owner = kernel.owners.of(device)
    actions = {name: _write(kernel, caller, policy, action) for name, action in kind.actions.items()}
    return {
        "device": device.name,
        **summary(kernel, device),
        "vendor": kind.card.vendor,
        "serial": policy.card.serial,
        "verified": kind.card.verified,
        "know_how": _prose(body(kind.source / "type.md")),
        "notes": _prose(body(policy.source / "instance.md")),
        "properties": {
            name: {"access": spec.access, **_value(policy, name, spec), **actions.get(name, {})}
            | spec.model_dump(include={"poll_ms", "remembered"}, exclude_defaults=True)
            for name, spec in kind.properties.items()
        },
        "actions": {name: actions[name] for name in kind.files.capabilities.actions},
        "interlocks": [_interlock(kernel.policy, policy, each) for each in policy.interlocks],
        "stop": _stop(policy),
        **({"keep_running": True} if policy.keep_running else {}),
        **(
            {"on": {"values": owner.on, "owner": owner.agent, "left": owner.left}}
            if owner and owner.on
            else {}
        ),
        **({"caveat": kind.driver.caveat} if kind.driver.caveat else {}),
        "lease": policy.card.lease,
        "slots": [f"{policy.name}/{name}" for name in kind.files.capabilities.slots],
        "relations": policy.relations.plain(),
        "alarms": list(device.alarms.values()),
        "obstacle": (obstacle := _obstacle(kernel, caller, device)) and obstacle.to_json(),
        "available_actions": available,
    } | ({"derived_twin": True} if device.connection.source.derived else {})


def _value(policy: DevicePolicy, key: str, spec: ValueSpec) -> Json:
    limits = {"limits": policy.hard_limits.get(key), "soft_limits": policy.soft_limits.get(key)}
    fields = {"type", "unit", "resolution", "enum", "description", "default", "optional", "measured_by"}
    given = spec.model_dump(include=fields, exclude_defaults=True)
    return given | {name: limit.model_dump(exclude_none=True) for name, limit in limits.items() if limit}


def _write(kernel: Kernel, caller: Caller, policy: DevicePolicy, action: Action) -> Json:
    spec = action.spec
    told: Json = {
        "description": spec.description,
        "preconditions": [each.model_dump() for each in spec.preconditions],
        "side_effects": spec.side_effects,
        "duration_ms": spec.duration_ms,
        "reversible": action.reversible,
        "require_operator": spec.require_operator,
        "category": spec.category,
        "granted": _granted(kernel, caller, policy, action),
    }
    if not isinstance(spec, ActionSpec):
        return {key: value for key, value in told.items() if value not in (None, [])}
    return told | {
        "parameters": {
            name: _value(policy, action.limit_key(name), each) for name, each in spec.parameters.items()
        },
        "timeout_ms": round(action.timeout_s * 1000),
        "can_be_halted": action.interruptible and policy.type.remote_stop,
        **spec.model_dump(include={"effects", "inventory", "concurrent"}, exclude_defaults=True),
    }


def _interlock(lab: LabPolicy, policy: DevicePolicy, interlock: Interlock) -> Json:
    reaction_ms = round(1000 * stale_after_s(lab, policy, interlock))
    return interlock.spec.model_dump(by_alias=True, exclude_none=True) | {
        "worst_case_reaction_ms": reaction_ms
    }


def _stop(policy: DevicePolicy) -> Json:
    e_stop, remote = policy.type.files.safety.e_stop, policy.type.remote_stop
    none = "" if remote else "This instrument has no remote stop: an action that has started runs to its end."
    return {
        "remote_stop": remote,
        "safe_state": dict(policy.type.off_state),
        "note": f"{none} {e_stop.note}".strip(),
    }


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
    candidates: list[Gates] = [
        gates_for(policy, action, {}, standing).without_args()
        for action in policy.type.actions.values()
        if not action.is_set
        and _granted(kernel, caller, policy, action)
        and not _obstacle(kernel, caller, device, concurrent=action.concurrent)
    ]
    inputs: dict[str, set[str]] = {}
    for name, properties in (item for gates in candidates for item in gates.inputs().items()):
        inputs.setdefault(name, set()).update(properties)
    own = sorted(inputs.pop(policy.name, ()))
    values = dict(await kernel.devices.read(device, inputs))
    with contextlib.suppress(Refused):
        values[policy.name] = values_of(await kernel.reading.read(caller, device, own))
    available = []
    for gates in candidates:
        with contextlib.suppress(Refused):
            kernel.pipeline.require_free(device, gates)
            gates.require_open(values)
            available.append(gates.action.name)
    return available
