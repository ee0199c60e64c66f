"""Judges a request, or a plan's wait, by the lab's own `rules`."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product

from hardware_mcp.model.conditions import Condition
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.inventory import Well
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.rules import STEP_NUMBERS, Rule
from hardware_mcp.safety.chemistry import plain_name
from hardware_mcp.safety.preconditions import Values
from hardware_mcp.safety.scene import MIXING, ROTOR, Exposure, Finding, Scene, Vessel
from hardware_mcp.safety.wells import rounds

_OPERATIONS = {
    **dict.fromkeys(MIXING, "shake"),
    **{name: name for name in ("transfer", "sample", "inject", "peel")},
    **dict.fromkeys(("aspirate", "dispense", "remove"), "transfer"),
    **dict.fromkeys(("read_absorbance", "read_fluorescence"), "read_plate"),
    "dose": "add_compound",
    "spin": "centrifuge",
    "acquire_image": "image",
}
"""By action, the plan step that does the same."""
_SUBSTANCES = ("sample.solvent", "sample.compound")
_Values = tuple[object, ...]
_Scope = dict[str, object]
"""What the names in a rule stand for, such as `step.device` and `sample.solvent`."""


@dataclass
class LabRules:
    rules: Sequence[tuple[Rule, Condition]]
    binds: Callable[[Rule, DevicePolicy | None], bool] = lambda rule, device: True
    names: Callable[[str, str], str | None] | None = lambda barcode, well: None
    """What a plan calls the sample in a well. With None, no sample's name is judged."""
    _seen: dict[str, dict[object, dict[_Values, None]]] = field(default_factory=dict)
    """By labware, since its wells last changed: many steps act on a whole plate and change none."""

    def judge(self, scene: Scene, values: Values, operation: str | None, more: _Scope) -> Iterator[Finding]:
        """`more` has the `step.` values that only a plan knows. With no `operation`, none is judged."""
        for section, name in scene.change.writes if self._seen else ():
            if section == "well":
                self._seen.pop(name.partition(":")[0], None)
        if not self.rules or scene.makes_safe:
            return
        if scene.action or operation:
            own, vessels = _of_request(scene) | more, worked_on(scene)
            operations = dict.fromkeys([operation, _does_the_same(scene, operation)])
            for each, pair in product(operations, self._pairs(scene)):
                yield from self._judge(scene, scene.device, own | pair | {"step.operation": each}, vessels)
        for exposure in scene.exposures:
            for number, setting in _settings(scene, exposure, values).items():
                met = scene.heated(exposure) if number == "step.temperature_c" else exposure.vessels
                yield from self._judge(scene, exposure.device, setting, met, about=number)

    def _pairs(self, scene: Scene) -> list[_Scope]:
        """A rule about a well's name judges each of the wells that a transfer lists."""
        steps = scene.action.pipetting if scene.action else []
        names = [name for step in steps for name in (step.well, step.to_well) if name]
        if all(condition.names.isdisjoint(names) for _, condition in self.rules):
            return [{}]
        return [dict(each) for each in rounds(names, {f"args.{name}": v for name, v in scene.args.items()})]

    def _judge(
        self, scene: Scene, device: DevicePolicy | None, own: _Scope, vessels: list[Vessel], about: str = ""
    ) -> Iterator[Finding]:
        for rule, condition in self.rules:
            names = sorted(condition.names)
            of_sample = tuple(name for name in names if name.startswith("sample."))
            given = {name: own.get(name) for name in names if name not in of_sample}
            if (about and about not in names) or None in given.values() or not self.binds(rule, device):
                continue
            for sample in self._distinct(scene, vessels, of_sample) if of_sample else [()]:
                seen = given | dict(zip(of_sample, sample, strict=True))
                spelt = _spellings(rule.require)
                seen |= {name: spelt.get(seen[name], seen[name]) for name in _SUBSTANCES if name in seen}
                if None not in sample and not condition.holds(seen):
                    found = ", ".join(f"{name} = {quoted(seen[name])}" for name in names)
                    message = f"The lab's rule {rule.name} requires `{rule.require}`, but {found}."
                    hint = rule.hint or "Do it in another way, or ask an operator."
                    yield Finding("lab_rule", message, hint, refuses=rule.severity == "error")

    def _distinct(self, scene: Scene, vessels: list[Vessel], names: tuple[str, ...]) -> list[_Values]:
        """The different values that the samples have for these names."""
        found: dict[_Values, None] = {}
        for vessel in dict.fromkeys(vessels):
            known = self._seen.setdefault(vessel.barcode.casefold(), {})
            entry = (vessel.well, scene.labware(vessel.barcode).seal, names)
            if entry not in known:
                samples = self._samples(scene, vessel)
                known[entry] = dict.fromkeys(tuple(each[name] for name in names) for each in samples)
            found |= known[entry]
        return list(found)

    def _samples(self, scene: Scene, vessel: Vessel) -> Iterator[_Scope]:
        kind, labware = scene.kind(vessel.barcode), scene.labware(vessel.barcode)
        own = {"sample.vessel": labware.kind, "sample.sealed": bool(kind.max_pressure_bar or labware.seal)}
        for position, well in scene.wells(vessel):
            mixtures = list(_contents(well, own))
            planned = self.names and self.names(labware.barcode, position)
            for name in [planned] if planned or self.names is None else well.samples or [""]:
                yield from (each | {"sample.name": name} for each in mixtures)


@lru_cache(maxsize=256)
def _spellings(condition: str) -> dict[object, str]:
    """By plain name, what a rule calls a substance: one about "DMSO" must not pass over every sample."""
    texts = [each[2] for each in re.finditer(r"([\"'])(.*?)\1", condition)]
    return {plain_name(text): text for text in texts if plain_name(text) not in texts}


def worked_on(scene: Scene) -> list[Vessel]:
    handled = [Vessel(step.labware, step.well) for step in scene.change.steps if step.labware]
    device, action = scene.device, scene.action
    if handled or device is None:
        return handled
    whole = action is None or action.is_set or scene.spins or scene.asked_c is not None
    return scene.held_by(device) if whole else []


def _does_the_same(scene: Scene, operation: str | None) -> str | None:
    """A rule about a kind of step also holds for the single call that does the same."""
    if operation == "serial_dilution":
        return "transfer"
    if operation not in ("set", "invoke") or not (scene.device and scene.action):
        return operation
    name, thermostat = scene.action.name, scene.device.type.thermostat
    if scene.asked_c is not None or (thermostat and name == thermostat.switch):
        return "heat_equilibrate"
    if any(step.do == "move" for step in scene.change.steps):
        return "move_plate"
    return "centrifuge" if scene.spins else _OPERATIONS.get(name, operation)


def _of_request(scene: Scene) -> _Scope:
    action, args = scene.action, scene.args
    numbers = {action.name: args["value"]} if action and action.is_set else dict(args)
    if scene.asked_c is not None:
        numbers["temperature_c"] = scene.asked_c
    return {
        "step.device": scene.device.name if scene.device else "",
        "step.action": action and action.name,
        **{f"step.{name}": numbers.get(name) for name in STEP_NUMBERS},
        **{f"args.{name}": value for name, value in args.items()},
    }


def _settings(scene: Scene, exposure: Exposure, values: Values) -> dict[str, _Scope]:
    """The temperature and the speed that the labware meets, each as the step that would set it now."""
    device, readings = exposure.device, scene.readings(exposure.device, values)
    mixes = readings.get("mixing_on") is not False and ROTOR not in device.type.properties
    steps = [
        ("step.temperature_c", scene.target_c(device, values), "heat_equilibrate", "setpoint_c"),
        ("step.speed_rpm", readings.get("speed_rpm") if mixes else None, "shake", "speed_rpm"),
    ]
    return {
        number: {
            number: value,
            "step.device": device.name,
            "step.operation": operation,
            "step.action": action,
        }
        for number, value, operation, action in steps
        if value is not None
    }


def _contents(well: Well, values: _Scope) -> Iterator[_Scope]:
    """Each of its liquids is judged with each of its solids and solutes. What is not there is ""."""
    liquids = dict.fromkeys(plain_name(c.substance or "") for c in well.contents if c.volume_ul)
    solids = dict.fromkeys(plain_name(c.substance or "") for c in well.contents if c.mass_mg or c.amount)
    values = values | {"sample.volume_ul": float(well.volume_ul)}
    for solvent in liquids or [""]:
        for compound in solids or [""]:
            yield values | {"sample.solvent": solvent, "sample.compound": compound}
