"""A bench's policy on its way to a gateway: all that a plan is judged by, and no code, address or secret."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn, TypeVar

from pydantic import BaseModel

from hardware_mcp.catalog.vocabulary import arguments
from hardware_mcp.model.capabilities import CapabilitiesFile, ValueSpec
from hardware_mcp.model.cards import InstanceCard, TypeCard
from hardware_mcp.model.conditions import compile_condition
from hardware_mcp.model.errors import Json
from hardware_mcp.model.lab import LabFile
from hardware_mcp.model.policy import Action, Check, DevicePolicy, HardwareType, Interlock, LabPolicy
from hardware_mcp.model.protocol import Connection, DriverInfo, ProtocolFile, TypeFiles
from hardware_mcp.model.relations import RelationsFile
from hardware_mcp.model.safety import InterlockSpec, Limit, SafetyFile
from hardware_mcp.model.schema import Section

M = TypeVar("M", bound=BaseModel)
_NOWHERE = Path()


def _never(_: object) -> NoReturn:
    raise RuntimeError("only its bench drives this device")


_NO_DRIVER = DriverInfo(Section, Connection, _never, _never)


def packed(policy: LabPolicy) -> Json:
    # A driver may tailor a type to one device, so two of one name need not be the same.
    types = {id(each.type): each.type for each in policy.devices.values()}
    places = {key: place for place, key in enumerate(types)}
    return {
        "digest": policy.digest,
        "settings": dump(policy.settings, "storage", "labware", "rules"),
        "types": [
            {
                "name": each.name,
                "card": dump(each.card),
                "protocol": dump(each.files.protocol, "driver", "bindings"),
                "capabilities": dump(each.files.capabilities),
                "safety": dump(each.files.safety),
            }
            for each in types.values()
        ],
        "devices": {name: _pack(each, places[id(each.type)]) for name, each in policy.devices.items()},
    }


def _pack(device: DevicePolicy, type_: int) -> Json:
    return {
        "type": type_,
        "card": dump(device.card),
        "connection": dump(device.connection, "simulated"),
        "hard_limits": {key: dump(limit) for key, limit in device.hard_limits.items()},
        "soft_limits": {key: dump(limit) for key, limit in device.soft_limits.items()},
        "interlocks": [
            {"spec": dump(each.spec), "reads": sorted(each.other_devices)} for each in device.interlocks
        ],
        "relations": dump(device.relations),
        "digest": device.digest,
        "shared": device.shared,
    }


def unpacked(data: Json) -> LabPolicy:
    """It raises ValueError or LookupError if this release cannot read it."""
    types = list(map(_unpack_type, data["types"]))
    type_of = {name: types[each["type"]] for name, each in data["devices"].items()}
    devices = {
        name: DevicePolicy(
            name,
            type_of[name],
            load(InstanceCard, each["card"]),
            load(Connection, each["connection"]),
            {key: load(Limit, limit) for key, limit in each["hard_limits"].items()},
            {key: load(Limit, limit) for key, limit in each["soft_limits"].items()},
            tuple(_interlock(one, type_of[name], type_of) for one in each["interlocks"]),
            each["digest"],
            _NOWHERE,
            load(RelationsFile, each["relations"]),
            each["shared"],
        )
        for name, each in data["devices"].items()
    }
    return LabPolicy(_NOWHERE, load(LabFile, data["settings"]), devices, data["digest"])


def _unpack_type(data: Json) -> HardwareType:
    declared = load(CapabilitiesFile, data["capabilities"])
    settable = {name: each for name, each in declared.properties.items() if each.access == "get_set"}
    actions = {}
    for name, spec in (settable | declared.actions).items():
        scope = {**declared.properties, **arguments([Action(name, spec)])}
        checks = (Check(compile_condition(each.require, scope), each.hint) for each in spec.preconditions)
        actions[name] = Action(name, spec, tuple(checks))
    protocol, safety = load(ProtocolFile, data["protocol"]), load(SafetyFile, data["safety"])
    files = TypeFiles(_NOWHERE, protocol, None, declared, safety)
    return HardwareType(data["name"], load(TypeCard, data["card"]), files, _NO_DRIVER, actions, (), _NOWHERE)


def _interlock(data: Json, own: HardwareType, type_of: Mapping[str, HardwareType]) -> Interlock:
    spec = load(InterlockSpec, data["spec"])
    scope: dict[str, ValueSpec] = {
        f"{device}.{name}": each
        for device in data["reads"]
        for name, each in type_of[device].properties.items()
    }
    scope |= {**own.properties, **arguments(own.actions[name] for name in spec.guards if name in own.actions)}
    hazard = None if spec.while_ is None else compile_condition(spec.while_, scope)
    return Interlock(spec, compile_condition(spec.require, scope), hazard)


def dump(model: BaseModel, *only: str) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True, include=set(only) or None)


def load(model: type[M], data: object) -> M:
    return model.model_validate_json(json.dumps(data))
