"""A lab's files after loading and cross-checking: everything that the pipeline enforces."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hardware_mcp.model.capabilities import ActionSpec, Parameter, Property, ValueSpec
from hardware_mcp.model.cards import InstanceCard, TypeCard
from hardware_mcp.model.classes import ClassFile
from hardware_mcp.model.conditions import Condition, compile_condition
from hardware_mcp.model.handling import HandlingStep
from hardware_mcp.model.lab import LabFile
from hardware_mcp.model.labware import Kind, Slot
from hardware_mcp.model.pipettes import Pipette
from hardware_mcp.model.protocol import Connection, DriverInfo, TypeFiles
from hardware_mcp.model.relations import RelationsFile
from hardware_mcp.model.rules import Rule, scope
from hardware_mcp.model.safety import InterlockSpec, Limit
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.shipped_labware import with_shipped_kinds
from hardware_mcp.model.thermostat import HEATING_SWITCHES, Thermostat, thermostat_of

Arguments = Mapping[str, Scalar]
"""An action's arguments once they have been converted to their declared types and units."""
Readings = Mapping[str, Scalar | None]
"""One device's values, by property. None is no reading."""


@dataclass(frozen=True)
class Check:
    """A compiled precondition."""

    require: Condition
    hint: str


@dataclass(frozen=True)
class Action:
    """An action, or the setting of a property, whose one parameter is `value`."""

    name: str
    spec: ActionSpec | Property
    preconditions: tuple[Check, ...] = ()
    proof: Condition | None = None
    conditions: dict[str, Condition] = field(default_factory=dict, compare=False, repr=False)
    """Those that its driver has waited for, compiled."""

    @cached_property
    def is_set(self) -> bool:
        return isinstance(self.spec, Property)

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        if isinstance(self.spec, ActionSpec):
            return self.spec.parameters
        shared = Parameter.model_fields.keys() & Property.model_fields.keys()
        return {"value": Parameter(**{key: getattr(self.spec, key) for key in shared})}

    @cached_property
    def timeout_s(self) -> float:
        return (self.spec.timeout_ms or max(10_000, 3 * (self.spec.duration_ms or 0))) / 1000

    @cached_property
    def pipetting(self) -> list[HandlingStep]:
        """Its steps that stand for a whole transfer between wells."""
        return [step for step in self.handling if step.do == "pipette"]

    @property
    def reversible(self) -> bool:
        return self.is_set if self.spec.reversible is None else self.spec.reversible

    @cached_property
    def concurrent(self) -> bool:
        return isinstance(self.spec, ActionSpec) and self.spec.concurrent

    @property
    def interruptible(self) -> bool:
        return not isinstance(self.spec, ActionSpec) or self.spec.interruptible

    @cached_property
    def handling(self) -> list[HandlingStep]:
        return self.spec.inventory if isinstance(self.spec, ActionSpec) else []

    def limit_key(self, parameter: str) -> str:
        """How safety.yaml names one of its parameters."""
        spec = self.parameters.get(parameter)
        return self.name if self.is_set else (spec and spec.limited_as) or f"{self.name}.{parameter}"


@dataclass(frozen=True)
class Interlock:
    spec: InterlockSpec
    require: Condition
    hazard: Condition | None = None
    """The compiled `while` of a standing interlock."""

    @cached_property
    def names(self) -> frozenset[str]:
        return self.require.names | (self.hazard.names if self.hazard else frozenset())

    @cached_property
    def other_devices(self) -> frozenset[str]:
        return frozenset(name.rpartition(".")[0] for name in self.names) - {"", "args"}


@dataclass(frozen=True)
class HardwareType:
    name: str
    card: TypeCard
    files: TypeFiles
    """When applied, `files.folder` is the applied copy, and that is where the type's code is loaded from."""
    driver: DriverInfo
    actions: Mapping[str, Action]
    """The actions and the settable properties."""
    interlocks: tuple[Interlock, ...]
    source: Path
    """The folder that people edit (or the shipped one), where know-how and references are read."""
    shipped: bool = False

    @property
    def properties(self) -> Mapping[str, Property]:
        return self.files.capabilities.properties

    @cached_property
    def thermostat(self) -> Thermostat | None:
        return thermostat_of(self.files.capabilities)

    @cached_property
    def off_state(self) -> Mapping[str, Scalar]:
        """Its safe state, and the switches whose meaning the classes fix, should the type leave those out."""
        declared = self.files.safety.e_stop.safe_state
        known = [name for name in self.switches if name in (*HEATING_SWITCHES, "mixing_on")]
        return declared | {name: False for name in known if name not in declared}

    @cached_property
    def declares_safe_state(self) -> bool:
        return self.files.safety.e_stop.declares_safe_state

    @cached_property
    def switches(self) -> list[str]:
        return [
            name for name, each in self.properties.items() if each.type == "boolean" and name in self.actions
        ]

    @cached_property
    def started(self) -> set[str]:
        """The states that one action switches on and another off, as `start` and `finish` do a motor."""
        effects = [each for spec in self.files.capabilities.actions.values() for each in spec.effects.items()]
        return {name for name, on in effects if on is True} & {name for name, on in effects if on is False}

    @cached_property
    def fault_inputs(self) -> Collection[str]:
        return self.driver.fault_inputs(self.files)

    @cached_property
    def remote_stop(self) -> bool:
        return self.files.safety.e_stop.remote and self.driver.can_halt(self.files)

    @cached_property
    def link_timeout_s(self) -> float:
        return self.driver.timeout_s(self.files)


@dataclass(frozen=True)
class DevicePolicy:
    name: str
    type: HardwareType
    card: InstanceCard
    connection: Connection
    hard_limits: Mapping[str, Limit]
    """The type's, tightened by the instance's. So are the soft limits."""
    soft_limits: Mapping[str, Limit]
    interlocks: tuple[Interlock, ...]
    """The type's, then the instance's."""
    digest: str
    """The hash of everything that judges or drives this device, and of nothing else."""
    source: Path
    """The instance folder that people edit, where notes and experience are read and logs are written."""
    relations: RelationsFile = field(default_factory=RelationsFile)
    shared: bool = False
    """It belongs to another system, and is ours to touch only under a lease. Its driver is `Shared`."""
    template: "DevicePolicy | None" = None
    """What the devices that its driver `Supplies` are made from."""
    supplier: str | None = None
    """The device whose driver supplied it. It has no folder."""

    @property
    def simulated(self) -> bool:
        return bool(self.connection.simulated)

    @property
    def keep_running(self) -> bool:
        own = self.card.keep_running
        return self.type.files.safety.keep_running if own is None else own

    @cached_property
    def pipettes(self) -> list[Pipette]:
        return self.card.pipettes or [Pipette(channels=1, min_ul=0, max_ul=1e12)]

    @cached_property
    def channels(self) -> list[tuple[int, int]]:
        """Each is a pipette's number and that of its channel, both from 1."""
        numbered = enumerate(self.pipettes, 1)
        return [(number, channel + 1) for number, each in numbered for channel in range(each.channels)]

    @cached_property
    def places(self) -> list[str]:
        """The slots in which it can work on labware."""
        own = (f"{self.name}/{name}" for name in self.type.files.capabilities.slots)
        return [*own, *self.relations.reaches]

    @cached_property
    def heated_places(self) -> list[str]:
        slots = self.type.files.capabilities.slots
        cool = {f"{self.name}/{name}" for name, each in slots.items() if not each.heated}
        return [slot for slot in self.places if slot not in cool] if self.type.thermostat else []

    @cached_property
    def searchable(self) -> str:
        """The text in which `discover` looks for a query's words."""
        kind, card = self.type, self.card
        tags = (f"{key}={value}" for key, value in card.tags.items())
        parts = (self.name, kind.name, kind.card.name, kind.card.class_, kind.card.vendor, card.location)
        return " ".join((*parts, card.serial or "", *tags, *kind.actions, *kind.properties)).casefold()


@dataclass(frozen=True)
class LabPolicy:
    root: Path
    settings: LabFile
    devices: Mapping[str, DevicePolicy]
    """By name, as the folder spells it."""
    digest: str
    classes: Mapping[str, ClassFile] = field(default_factory=dict)
    """The lab's own class contracts."""

    @property
    def name(self) -> str:
        return self.settings.name or self.root.name

    def standing_interlocks(self) -> dict[str, list[tuple[str, Interlock]]]:
        """By device, those that belong to it or name it, each with its owner."""
        standing: dict[str, list[tuple[str, Interlock]]] = {}
        for owner in self.devices.values():
            for interlock in (each for each in owner.interlocks if each.hazard):
                for name in interlock.other_devices | {owner.name}:
                    standing.setdefault(name, []).append((owner.name, interlock))
        return standing

    @cached_property
    def rule_scope(self) -> Mapping[str, ValueSpec]:
        types = {device.type.name: device.type for device in self.devices.values()}
        return scope(action.parameters for each in types.values() for action in each.actions.values())

    @cached_property
    def rules(self) -> list[tuple[Rule, Condition]]:
        return [(each, compile_condition(each.require, self.rule_scope)) for each in self.settings.rules]

    @cached_property
    def conditioners(self) -> Mapping[str, list[DevicePolicy]]:
        """By slot, the devices that can heat what stands in it or, where a rule may ask, shake it."""
        found: dict[str, list[DevicePolicy]] = {}
        for device in self.devices.values():
            shakes = self.settings.rules and "speed_rpm" in device.type.actions
            for slot in device.places if shakes else device.heated_places:
                found.setdefault(slot, []).append(device)
        return found

    @cached_property
    def kinds(self) -> Mapping[str, Kind]:
        return with_shipped_kinds(self.settings.labware)

    @cached_property
    def slots(self) -> Mapping[str, Slot]:
        """By casefolded name."""
        slots = [
            Slot(f"{device.name}/{name}", device.name, tuple(spec.accepts))
            for device in self.devices.values()
            for name, spec in device.type.files.capabilities.slots.items()
        ]
        for owner, storage in self.settings.storage.items():
            names = range(1, storage.slots + 1) if isinstance(storage.slots, int) else storage.slots
            slots += (Slot(f"{owner}/{name}", None, tuple(storage.accepts)) for name in names)
        return {slot.name.casefold(): slot for slot in slots}
