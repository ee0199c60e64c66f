"""The labware as one request would leave it, and what that request brings together."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from hardware_mcp.model.inventory import InventoryState, Key, Labware, Tip, Well, Writes, key, well_key
from hardware_mcp.model.labware import USUAL_TIME_CONSTANT_S, Kind
from hardware_mcp.model.policy import Action, Arguments, DevicePolicy, LabPolicy, Readings
from hardware_mcp.model.thermostat import hottest_c
from hardware_mcp.safety.chemistry import ROOM_C
from hardware_mcp.safety.inventory_transaction import Change, Transaction
from hardware_mcp.safety.preconditions import Values, effects, makes_safe

MIXING = ("speed_rpm", "mixing_on")
ROTOR, HOPPER = "max_imbalance_g", "stock_mg"
"""A device that has the first property spins its slots, and one that has the second doses from a stock."""
_SPEEDS = ("rpm", "RPM", "rcf", "xg", "×g")
_SLOWER_IN_AIR = 3
"""A kind's time constant is that on a block. How much slower it follows the room is an estimate."""


class Finding(NamedTuple):
    code: str
    message: str
    hint: str
    refuses: bool = True
    """Otherwise it is a warning."""


class Vessel(NamedTuple):
    barcode: str
    well: str | None = None
    """None stands for all of its wells."""


class Exposure(NamedTuple):
    """Labware meets a device that heats or shakes, whichever of the two came last."""

    device: DevicePolicy
    vessels: list[Vessel]
    arrives: bool
    """The labware or the liquid is what came last."""


@dataclass
class Scene:
    """`inventory` is as it is before the request. A person's booking has no `device` and no `action`."""

    lab: LabPolicy
    inventory: InventoryState
    change: Change
    device: DevicePolicy | None = None
    action: Action | None = None
    args: Arguments = field(default_factory=dict)
    relies_on: set[Key] = field(default_factory=set)
    """The slots and labware that it has looked at beyond those of `change`."""
    now_s: float = 0
    """Unix time."""

    def get(self, name: Key) -> Any:
        return self.change.writes[name] if name in self.change.writes else self.inventory.get(name)

    def labware(self, barcode: str) -> Labware:
        found: Labware = self.get(key("labware", barcode))
        return found

    def kind(self, barcode: str) -> Kind:
        return Transaction(self.inventory, self.lab, {}).kind(self.labware(barcode))

    def wells(self, vessel: Vessel) -> Iterator[tuple[str, Well]]:
        for name in [vessel.well] if vessel.well else self.kind(vessel.barcode).wells():
            if well := self._at_worst(well_key(vessel.barcode, name)):
                yield name, well

    def occupants(self, slot: str) -> list[Labware]:
        """After a move that may not have happened, that is also what may have got there."""
        name = key("slot", slot)
        possible = [self.get(name), self.inventory.intended(name)]
        barcodes = dict.fromkeys(each.barcode for each in possible if each)
        self.relies_on |= {name, *(key("labware", each) for each in barcodes)}
        return list(filter(None, map(self.labware, barcodes)))

    def held_by(self, device: DevicePolicy) -> list[Vessel]:
        return [Vessel(each.barcode) for slot in device.places for each in self.occupants(slot)]

    def heated(self, exposure: Exposure) -> list[Vessel]:
        cool = set(exposure.device.places).difference(exposure.device.heated_places)
        return [each for each in exposure.vessels if self.labware(each.barcode).slot not in cool]

    def still_warm_c(self, barcode: str) -> float | None:
        """How hot it may be from the last heater that it has left. None once it has cooled."""
        left_c, left_s, lag_s = self.labware(barcode).cooling or (ROOM_C, 0, 1)
        above_k = (left_c - ROOM_C) * math.exp(-max(0, self.now_s - left_s) / lag_s)
        return ROOM_C + above_k if above_k > 1 else None

    def cooling(self, values: Values, speed: Callable[[str], float] = lambda device: 1) -> Writes:
        """What to write for labware that it takes off a heater. `speed` is that of a device's clock."""
        writes, hottest = {}, dict[str, float]()
        for barcode, heater in self._departures:
            probes = heater.type.thermostat.probes if heater.type.thermostat else {}
            known = [hottest_c(probes, self.readings(heater, values)), self.target_c(heater, values)]
            left_c = max(filter(None, (ROOM_C, self.still_warm_c(barcode), *known)))
            lag_s = _SLOWER_IN_AIR * (self.kind(barcode).time_constant_s or USUAL_TIME_CONSTANT_S)
            cooling = left_c, self.now_s, lag_s / speed(heater.name)
            if left_c > hottest.get(barcode, ROOM_C):
                hottest[barcode] = left_c
                writes[key("labware", barcode)] = replace(self.labware(barcode), cooling=cooling)
        return writes

    def readings(self, device: DevicePolicy, values: Values) -> Readings:
        """As they are once the request has been carried out."""
        own = effects(self.action, self.args) if self.action and device is self.device else {}
        return {**values.get(device.name, {}), **own}

    def target_c(self, device: DevicePolicy, values: Values) -> float | None:
        thermostat = device.type.thermostat
        asked_c = self.asked_c if self.action and not self.action.is_set and device is self.device else None
        held_c = thermostat.target_c(self.readings(device, values)) if thermostat else None
        return max((each for each in (asked_c, held_c) if each is not None), default=None)

    @cached_property
    def asked_c(self) -> float | None:
        """The temperature that the request itself names."""
        thermostat = self.device.type.thermostat if self.device else None
        if not (self.action and thermostat) or (
            self.action.is_set and self.action.name not in thermostat.targets
        ):
            return None
        return hottest_c(self.action.parameters, self.args)

    @cached_property
    def makes_safe(self) -> bool:
        return bool(self.device and self.action and makes_safe(self.device, self.action, self.args))

    @cached_property
    def spins(self) -> bool:
        if not (self.device and self.action and ROTOR in self.device.type.properties):
            return False
        speeds = (self.args.get(n) for n, each in self.action.parameters.items() if each.unit in _SPEEDS)
        started = {name for name, value in effects(self.action, self.args).items() if value is True}
        return any(speeds) or self.action.name in ("spin", "start") or bool(started & {"spinning", "running"})

    @cached_property
    def doses_mg(self) -> float:
        if not (self.device and HOPPER in self.device.type.properties):
            return 0
        return float(sum(step.mass_mg or 0 for step in self.change.steps if step.do == "add"))

    @cached_property
    def additions(self) -> dict[Key, set[str | None]]:
        """By well or tip, the substances of which it gets more."""
        found = {}
        for name, record in self.change.writes.items():
            if isinstance(record, Well | Tip):
                before, after = _amounts(self.inventory.get(name)), _amounts(record)
                if added := {each for each, amount in after.items() if amount > before[each] * (1 + 1e-9)}:
                    found[name] = added
        return found

    def mixture(self, name: Key) -> set[str | None]:
        return set(_amounts(self._at_worst(name) if name[0] == "well" else self.get(name)))

    @cached_property
    def exposures(self) -> list[Exposure]:
        arrivals: dict[str, Exposure] = {}
        for vessel in self._arrivals():
            for device in self.lab.conditioners.get(self.labware(vessel.barcode).slot or "", ()):
                arrivals.setdefault(device.name, Exposure(device, [], True)).vessels.append(vessel)
        if self.device and self._drives:
            return [Exposure(self.device, self.held_by(self.device), False), *arrivals.values()]
        return list(arrivals.values())

    @cached_property
    def poured_while_warm(self) -> dict[str, set[str | None]]:
        """By barcode, the liquids that go into labware which has not cooled yet."""
        found = defaultdict[str, set[str | None]](set)
        for name, added in self.additions.items():
            if name[0] == "well" and self.still_warm_c(barcode := name[1].partition(":")[0]):
                liquids = {each.substance for each in self.get(name).contents if each.volume_ul}
                found[self.labware(barcode).barcode] |= added & liquids
        return found

    def inputs(self) -> dict[str, set[str]]:
        """By device, the readings by which it is judged."""
        inputs = {
            each.device.name: inputs_of(each.device)
            for each in self.exposures
            if each.vessels or self.lab.settings.rules
        }
        inputs |= {heater.name: inputs_of(heater) for _, heater in self._departures}
        if self.device and (self.spins or self.doses_mg):
            inputs[self.device.name] = inputs_of(self.device)
        return inputs

    @property
    def needs_chemistry(self) -> bool:
        heated = any(map(self.heated, self.exposures)) or bool(self.poured_while_warm)
        return heated or any(len(self.mixture(name) - {None}) > 1 for name in self.additions)

    @property
    def _drives(self) -> bool:
        """Whether it may start its device heating or shaking, or change how much."""
        if not (self.device and self.action) or self.makes_safe:
            return False
        name, thermostat = self.action.name, self.device.type.thermostat
        if name in MIXING or (thermostat and (name in thermostat.targets or name == thermostat.switch)):
            return self.args.get("value") is not False
        if thermostat is None:
            return False
        # An action may do anything, and where the switch is not known any switch may be the one.
        return not self.action.is_set or (
            thermostat.switch is None and not self.action.parameters["value"].numeric
        )

    @cached_property
    def _departures(self) -> list[tuple[str, DevicePolicy]]:
        """Labware by its barcode, and a heater that it leaves."""
        return [
            (after.barcode, device)
            for name, after in self.change.writes.items()
            if isinstance(after, Labware)
            and (before := self.inventory.get(name))
            and before.slot != after.slot
            for device in self.lab.conditioners.get(before.slot or "", ())
            if before.slot in device.heated_places
        ]

    def _arrivals(self) -> Iterator[Vessel]:
        whole = set()
        for name, record in self.change.writes.items():
            if isinstance(record, Labware):
                before = self.inventory.get(name)
                if before is None or (before.slot, before.seal) != (record.slot, record.seal):
                    whole.add(name[1])
                    yield Vessel(record.barcode)
        for section, text in self.additions:
            barcode, _, well = text.partition(":")
            if section == "well" and barcode not in whole:
                yield Vessel(self.labware(barcode).barcode, well)

    def _at_worst(self, name: Key) -> Well | None:
        """An uncertain well may also hold what was being put into it."""
        well: Well | None = self.get(name)
        intended = None if name in self.change.settled else self.inventory.intended(name)
        if well is None or intended is None:
            return well or intended
        known = {each.substance for each in well.contents}
        more = tuple(each for each in intended.contents if each.substance not in known)
        return replace(well, contents=well.contents + more)


def inputs_of(device: DevicePolicy) -> set[str]:
    """All of its properties that hazards and rules may ask for."""
    thermostat = device.type.thermostat
    names = {*MIXING, ROTOR, HOPPER, *(thermostat.inputs if thermostat else ())}
    return names & device.type.properties.keys()


def _amounts(record: Well | Tip | None) -> Mapping[str | None, float]:
    well = record.load if isinstance(record, Tip) else record
    amounts = defaultdict[str | None, float](float)
    for each in well.contents if well else ():
        amounts[each.substance] += each.volume_ul + each.mass_mg + each.amount
    return amounts
