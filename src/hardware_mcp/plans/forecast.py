"""The lab as it will be after the steps so far, judged by the pipeline's own rules."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from hardware_mcp.model.access import Caller
from hardware_mcp.model.capabilities import ActionSpec
from hardware_mcp.model.errors import Json, Refused, invalid, quoted, suggest
from hardware_mcp.model.inventory import InventoryState, Labware, Well, key, tip_key, well_key
from hardware_mcp.model.labware import Kind, Slot
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.policy import Action, DevicePolicy, Interlock, LabPolicy
from hardware_mcp.model.rules import Rule
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans.compiled import CompiledSample
from hardware_mcp.safety import poses, preconditions, request
from hardware_mcp.safety.chemistry import ROOM_C
from hardware_mcp.safety.inventory import evaluate
from hardware_mcp.safety.inventory_transaction import Change, Transaction, doors, require_door, unmet
from hardware_mcp.safety.permission import require_action, require_binding, require_permission
from hardware_mcp.safety.scene import HOPPER, Scene


@dataclass
class Verdict:
    device: DevicePolicy
    action: Action
    args: dict[str, Scalar]
    refusals: list[Refused] = field(default_factory=list)
    change: Change = field(default_factory=Change)
    reads: Collection[str] = ()
    """The devices whose readings were judged."""


@dataclass
class Forecast:
    policy: LabPolicy
    caller: Caller
    now: datetime
    inventory: InventoryState
    values: dict[str, Json]
    """By device, for those that could be read."""
    blockers: Mapping[str, Refused]
    """Why a device would refuse whatever it is asked."""
    standing: Mapping[str, list[tuple[str, Interlock]]]
    find_artifact: Callable[[str], object]
    """Refuses an id that is not in the store."""
    read_worklist: Callable[[str], bytes]
    """The content of the artifact with that id."""
    samples: dict[tuple[str, str], CompiledSample] = field(default_factory=dict)
    """The plan's, by barcode and well."""
    temperatures: dict[str, set[float]] = field(default_factory=dict)
    """By barcode, between which temperatures it lies. What is absent is at the room's."""

    def __post_init__(self) -> None:
        self._named = {name.casefold(): each for name, each in self.policy.devices.items()}
        self._classes: dict[str, list[DevicePolicy]] = {}
        for each in self.policy.devices.values():
            self._classes.setdefault(each.type.card.class_, []).append(each)

    def device(self, name: str) -> DevicePolicy:
        if device := self._named.get(name.casefold().removesuffix(TWIN_SUFFIX)):
            return device
        hint = suggest(name, self.policy.devices)
        raise Refused("not_found", f"The lab has no device {quoted(name)}.", hint=hint)

    def of_class(self, *classes: str) -> list[DevicePolicy]:
        return [device for each in classes for device in self._classes.get(each, ())]

    def is_under(self, rule: Rule, device: DevicePolicy | None) -> bool:
        return True

    def usable(self, device: DevicePolicy) -> bool:
        permitted = not _refusal(lambda: require_permission(self.caller, device, "operate", self.now))
        return permitted and device.name not in self.blockers

    def judge(
        self, device: DevicePolicy, name: str, raw_args: Mapping[str, object], *, is_set: bool
    ) -> Verdict:
        """Every reason to refuse, in the pipeline's order. Raises Refused if the request has no meaning."""
        action = request.find_action(device, name, is_set=is_set)
        args = request.convert_args(device, action, dict(raw_args))
        verdict = Verdict(device, action, args)
        require_binding(self.caller, device)
        if poses.follows_tool(device, action, args):
            message = f"The frame {args['frame']} moves with the tool, so no check can tell where this ends."
            raise invalid(message, "In a plan, give the pose in the frame base.")
        for parameter, value in args.items():
            # Never a path: that file could change after the plan is approved.
            if action.parameters[parameter].type == "file":
                self.find_artifact(str(value))
        stock_refusal = None
        try:
            verdict.change = evaluate(self.inventory, self.policy, device, action, args)
        except Refused as refusal:
            if refusal.code != "precondition_failed":
                raise
            stock_refusal = refusal
        needed = preconditions.checks_for(device, action, args, self.standing.get(device.name, ()))
        verdict.reads = needed.inputs()
        ends = (self.blockers.get(end) for end in sorted(verdict.change.devices))
        found = [
            _refusal(lambda: require_action(self.caller, device, action, self.now)),
            _refusal(lambda: request.require_hard_limits(device, action, args)),
            self.blockers.get(device.name),
            *(each for each in ends if each and each.code != "device_offline"),
            stock_refusal,
            _refusal(lambda: needed.require_open(self.values)) if device.name in self.values else None,
            *(
                _refusal(partial(require_door, slot, door, self.values[end].get(door)))
                for end in sorted(verdict.change.devices & self.values.keys())
                for slot, door in doors(verdict.change, self.device(end)).items()
            ),
        ]
        verdict.refusals = [each for each in found if each]
        return verdict

    def remedy(self, verdict: Verdict) -> Verdict | None:
        """An action such as `home` or `open_tray` whose declared effects take away one of the refusals."""
        if not any(each.code == "precondition_failed" for each in verdict.refusals):
            return None
        for device in map(self.device, (verdict.device.name, *sorted(verdict.change.devices))):
            before = self.values.get(device.name)
            for action in filter(_prepares, device.type.actions.values()) if before is not None else ():
                remedy = self.judge(device, action.name, {}, is_set=False)
                self.values[device.name] = {
                    **self.readings(device),
                    **preconditions.effects(action, remedy.args),
                }
                again = self.judge(
                    verdict.device, verdict.action.name, verdict.args, is_set=verdict.action.is_set
                )
                self.values[device.name] = before or {}
                if not remedy.refusals and len(again.refusals) < len(verdict.refusals):
                    return remedy
        return None

    def apply(self, verdict: Verdict) -> None:
        """Also after a refusal, so that one mistake is not blamed on every later step."""
        self.inventory.apply(verdict.change.writes)
        readings = self.readings(verdict.device)
        readings.update(preconditions.effects(verdict.action, verdict.args))
        if readings.get(HOPPER) is not None:
            readings[HOPPER] = max(0, readings[HOPPER] - self.scene(verdict).doses_mg)

    def follow_temperatures(self, scene: Scene) -> None:
        """So that a hold knows how long its sample needs."""
        for step in scene.change.steps:
            if step.do in ("move", "dispense", "transfer", "add"):
                self.temperatures.setdefault(step.labware or "", set()).add(ROOM_C)
        heated = [(each.device, each.vessels) for each in scene.exposures]
        if scene.device and scene.makes_safe:
            heated.append((scene.device, scene.held_by(scene.device)))
        for device, vessels in (each for each in heated if each[0].type.thermostat):
            target_c = scene.target_c(device, self.values)
            for barcode, _ in vessels:
                known = {ROOM_C if target_c is None else target_c, *self.temperatures.get(barcode, {ROOM_C})}
                self.temperatures[barcode] = {min(known), max(known)}

    def scene(self, verdict: Verdict) -> Scene:
        """Before the verdict is applied."""
        return Scene(
            self.policy, self.inventory, verdict.change, verdict.device, verdict.action, verdict.args
        )

    def sample_name(self, barcode: str, well: str) -> str | None:
        sample = self.samples.get((barcode, well))
        return sample.name if sample else None

    def readings(self, device: DevicePolicy) -> Json:
        return self.values.get(device.name, {})

    def labware(self, barcode: str) -> Labware:
        return self._transaction().labware(barcode)

    def barcode(self, name: str) -> str:
        """Of the labware that a plan names by its barcode, or by the slot that it is in by then."""
        if (slot := self.policy.slots.get(name.casefold())) is None:
            return self.labware(name).barcode
        if (labware := self.occupant(slot)) is None:
            raise unmet(f"{slot.name} is empty by then.", "Name the labware by its barcode.")
        return labware.barcode

    def kind(self, barcode: str) -> Kind:
        return self._transaction().kind(self.labware(barcode))

    def slot(self, name: str) -> Slot:
        return self._transaction().slot(name)

    def own_slots(self, device: DevicePolicy) -> list[Slot]:
        return [self.slot(f"{device.name}/{name}") for name in device.type.files.capabilities.slots]

    def places(self, device: DevicePolicy) -> list[Slot]:
        """Where it can work on labware."""
        return list(map(self.slot, device.places))

    def occupant(self, slot: Slot) -> Labware | None:
        return self._transaction().occupant(slot)

    def is_free(self, slot: Slot) -> bool:
        return self.inventory.get(key("slot", slot.name)) is None

    def held_by(self, device: DevicePolicy) -> list[str]:
        occupants = (self.inventory.get(key("slot", each.name)) for each in self.places(device))
        return [each.barcode for each in occupants if each]

    def reaches(self, device: DevicePolicy, slot: str | None) -> bool:
        known = self.policy.slots.get((slot or "").casefold())
        return known is not None and (known.device == device.name or known.name in device.relations.reaches)

    def well(self, barcode: str, well: str) -> Well | None:
        found: Well | None = self.inventory.get(well_key(barcode, well))
        return found

    def filled(self, barcode: str) -> Iterator[tuple[str, Well]]:
        return ((name, well) for name in self.kind(barcode).wells() if (well := self.well(barcode, name)))

    def carries_tips(self, device: DevicePolicy) -> bool:
        return any(self.inventory.get(tip_key(device.name, each)) for each in range(len(device.channels)))

    def certain(self, barcode: str, well: str) -> bool:
        return self.inventory.uncertain.keys().isdisjoint((well_key(barcode, well), key("labware", barcode)))

    def _transaction(self) -> Transaction:
        return Transaction(self.inventory, self.policy, {})


def _prepares(action: Action) -> bool:
    spec = action.spec
    harmless = isinstance(spec, ActionSpec) and bool(spec.effects) and not (spec.parameters or spec.inventory)
    return harmless and (action.reversible or action.name in ("home", "initialise", "initialize"))


def _refusal(rule: Callable[[], None]) -> Refused | None:
    try:
        rule()
    except Refused as refusal:
        return refusal
    return None
