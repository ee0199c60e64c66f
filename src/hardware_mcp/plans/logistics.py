"""Chooses devices, and adds what an action needs first: moves, peels, homing and open doors."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from pydantic import BaseModel

from hardware_mcp.model.errors import Refused, invalid, suggest
from hardware_mcp.model.labware import Slot
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans.compiled import CompiledStep, KeyParameter, Place
from hardware_mcp.plans.emitter import StepEmitter
from hardware_mcp.plans.forecast import Verdict
from hardware_mcp.plans.language import OperationKeys
from hardware_mcp.safety.inventory_transaction import unmet

Fits = Callable[[DevicePolicy], bool]
Route = tuple[Slot, DevicePolicy]
"""A slot, and an arm that can bring the labware there."""
_FIXTURES = ("tip_rack", "waste")
"""Never moved away to make room."""
_WET = ("aspirate", "dispense", "mix", "pipette", "transfer", "add")


class Logistics:
    """The half of `PlanBuilder` that deals with devices and labware."""

    def __init__(self, emitter: StepEmitter) -> None:
        self.emitter = emitter
        """It is no part of the interface for plugins."""
        self.lab = emitter.lab
        """The lab as it will be after the steps so far."""
        self._origins: dict[str, str] = {}
        """Where labware was before the plan moved it."""

    def choose_device(self, labware: Collection[str] = (), fits: Fits | None = None) -> DevicePolicy:
        """The one that the operation names, or else the best of its classes for that labware."""
        step = self.emitter.keys
        assert isinstance(step, OperationKeys), "only an Operation has device classes"
        if step.device is None:
            return self._best(step.classes, labware, fits)
        device = self.lab.device(step.device)
        if device.type.card.class_ not in step.classes:
            hint = suggest("", (each.name for each in self.lab.of_class(*step.classes)))
            raise invalid(f"{device.name} is no {step.classes[0]}.", hint)
        return device

    def invoke(
        self,
        device: DevicePolicy,
        action: str,
        args: Mapping[str, Scalar],
        *,
        main: bool = True,
        tolerance: float | None = None,
        key: KeyParameter | None = None,
        portion: Place | None = None,
        data: BaseModel | None = None,
    ) -> CompiledStep:
        """`main` is what the plan step is for: it gets the step's own `args`, and later steps can name it.

        `tolerance` is on the argument whose actual value the device reports, and `key` names another.
        """
        step = self.emitter.keys
        if main and isinstance(step, OperationKeys):
            for name in step.args.keys() & args.keys():
                raise invalid(f"args cannot hold {name}.", "The operation fills it in.")
            args = {**args, **step.args}
        stored = data and data.model_dump(mode="json")
        verdict = self.enable(device, action, args)
        return self.emitter.act(
            verdict, main=main, tolerance=tolerance, key=key, portion=portion, data=stored
        )

    def enable(self, device: DevicePolicy, action: str, args: Mapping[str, Scalar]) -> Verdict:
        """Adds what must come before the action, such as homing, and judges it after that."""
        verdict = self.lab.judge(device, action, args, is_set=False)
        while remedy := self.lab.remedy(verdict):
            self.emitter.act(remedy, main=False)
            verdict = self.lab.judge(device, action, args, is_set=False)
        return verdict

    def load(self, device: DevicePolicy, labware: Sequence[str], action: str | None = None) -> None:
        """Brings the labware within the device's reach. It is peeled first if the action needs it open."""
        lab, known = self.lab, device.type.actions.get(action or "")
        if known and any(each.open or each.do in _WET for each in known.handling):
            for barcode in labware:
                if lab.labware(barcode).seal:
                    self.peel(self._best(("plate_peeler",), [barcode]), barcode, main=False)
        for barcode in labware:
            if not lab.reaches(device, lab.labware(barcode).slot):
                self.move(barcode, lab.places(device), device.name, labware if action else ())

    def peel(self, peeler: DevicePolicy, barcode: str, *, main: bool = True) -> None:
        self.load(peeler, [barcode])
        seal, takes = self.lab.labware(barcode).seal, peeler.type.actions["peel"].parameters
        self.invoke(peeler, "peel", {"seal_type": seal} if seal and "seal_type" in takes else {}, main=main)

    def move(
        self,
        barcode: str,
        slots: Sequence[Slot],
        goal: str,
        keep: Collection[str] = (),
        *,
        arms: Sequence[DevicePolicy] = (),
        main: bool = False,
    ) -> None:
        """Into the first of `slots` that will do. If all are taken, one is cleared, but not of `keep`."""
        lab, start = self.lab, self.lab.labware(barcode).slot
        form = lab.kind(barcode).form
        if not any(_takes(each, form) for each in slots):
            raise unmet(f"{goal} has no slot that takes a {form}, such as {barcode}.", "Use other labware.")
        free = next(self._routes(barcode, filter(lab.is_free, slots), arms), None)
        routes = [free] if free else list(self._routes(barcode, slots, arms))
        if not routes:
            hint = "A person puts it there and books that, or an operator teaches an arm both slots."
            raise unmet(f"No arm reaches both {barcode}, in {start or 'no slot'}, and {goal}.", hint)
        slot, arm = free or self._clear(routes, keep, goal)
        self._origins.setdefault(barcode, start or "")
        self.invoke(arm, "transfer", {"source": barcode, "destination": slot.name}, main=main)

    def _best(
        self, classes: Sequence[str], labware: Collection[str], fits: Fits | None = None
    ) -> DevicePolicy:
        """Of those that can do it, the one that needs the fewest moves, and then suits the labware best."""
        lab = self.lab

        def misfit(device: DevicePolicy, barcode: str) -> float:
            form = lab.kind(barcode).form
            lists = (each.accepts or (form,) for each in lab.places(device) if self._arm(barcode, each))
            return min((each.index(form) for each in lists if form in each), default=math.inf)

        def rank(device: DevicePolicy) -> tuple[bool, bool, bool, int, float]:
            away = [
                misfit(device, each) for each in labware if not lab.reaches(device, lab.labware(each).slot)
            ]
            unfit = fits is not None and not fits(device)
            return math.inf in away, not lab.usable(device), unfit, len(away), sum(away)

        devices = lab.of_class(*classes)
        if not devices:
            message = f"The lab has no device of the class {' or '.join(classes)}."
            raise Refused("not_found", message, hint="`describe` with no device lists what the lab can do.")
        return min(devices, key=rank) if len(devices) > 1 else devices[0]

    def _routes(
        self, barcode: str, slots: Iterable[Slot], arms: Sequence[DevicePolicy] = ()
    ) -> Iterator[Route]:
        form = self.lab.kind(barcode).form
        return (
            (each, arm) for each in slots if _takes(each, form) and (arm := self._arm(barcode, each, arms))
        )

    def _clear(self, routes: list[Route], keep: Collection[str], goal: str) -> Route:
        lab = self.lab
        taken = [(each.barcode, route) for route in routes if (each := lab.occupant(route[0]))]
        for barcode, route in sorted(taken, key=lambda each: each[0] not in self._origins):
            origin = lab.policy.slots.get(self._origins.get(barcode, "").casefold())
            slots = chain([origin] if origin else [], lab.policy.slots.values())
            storage = (each for each in slots if each.device is None and lab.is_free(each))
            away = next(self._routes(barcode, storage), None)
            if away and barcode not in keep and lab.kind(barcode).form not in _FIXTURES:
                self.move(barcode, [away[0]], "storage")
                return route
        held = ", ".join(barcode for barcode, _ in taken)
        hint = "Free a slot there, or in storage."
        raise unmet(f"{goal} is occupied by {held}, which cannot be put away.", hint)

    def _arm(self, barcode: str, to: Slot, arms: Sequence[DevicePolicy] = ()) -> DevicePolicy | None:
        lab, start = self.lab, self.lab.labware(barcode).slot
        able = [
            a for a in arms or lab.of_class("robot_arm") if lab.reaches(a, start) and lab.reaches(a, to.name)
        ]
        return min(able, key=lambda each: not lab.usable(each), default=None)


def within_limit(device: DevicePolicy, limit_key: str, value: float) -> bool:
    limit = device.hard_limits.get(limit_key)
    return limit is None or limit.admits(value)


def _takes(slot: Slot, form: str) -> bool:
    return not slot.accepts or form in slot.accepts
