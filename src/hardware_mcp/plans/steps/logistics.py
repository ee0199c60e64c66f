"""Chooses devices, and adds what an operation needs first: moves, peels, homing and open doors."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from hardware_mcp.model.errors import Json, Refused, suggest
from hardware_mcp.model.labware import Slot
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.plans.builder import Builder
from hardware_mcp.plans.compiled import Step
from hardware_mcp.plans.forecast import Verdict
from hardware_mcp.plans.language import Operation
from hardware_mcp.safety.inventory_draft import unmet

_FIXTURES = ("tip_rack", "waste")
"""Never moved away to make room."""


def choose(
    plan: Builder,
    step: Operation,
    labware: Collection[str],
    fits: Callable[[DevicePolicy], bool] | None = None,
) -> DevicePolicy:
    if step.device is None:
        return best(plan, step.classes, labware, fits)
    device = plan.lab.device(step.device)
    if device.type.card.class_ not in step.classes:
        hint = suggest("", (each.name for each in plan.lab.of_class(*step.classes)))
        raise Refused("invalid_argument", f"{device.name} is no {step.classes[0]}.", hint=hint)
    return device


def best(
    plan: Builder,
    classes: Sequence[str],
    labware: Collection[str],
    fits: Callable[[DevicePolicy], bool] | None = None,
) -> DevicePolicy:
    """Of those that can do it, the one that needs the fewest moves, and then that suits the labware best."""
    lab = plan.lab

    def misfit(device: DevicePolicy, barcode: str) -> float:
        form = lab.kind(barcode).form
        lists = (each.accepts or (form,) for each in lab.places(device) if _arm(plan, barcode, each))
        return min((each.index(form) for each in lists if form in each), default=math.inf)

    def rank(device: DevicePolicy) -> tuple[bool, bool, bool, int, float]:
        away = [misfit(device, each) for each in labware if not lab.reaches(device, lab.labware(each).slot)]
        unfit = fits is not None and not fits(device)
        return math.inf in away, not lab.usable(device), unfit, len(away), sum(away)

    if not (devices := lab.of_class(*classes)):
        message = f"The lab has no device of the class {' or '.join(classes)}."
        raise Refused("not_found", message, hint="`describe` with no device lists what the lab can do.")
    return min(devices, key=rank) if len(devices) > 1 else devices[0]


def within(device: DevicePolicy, limit_key: str, value: float) -> bool:
    limit = device.hard_limits.get(limit_key)
    return limit is None or not (
        (limit.min is not None and value < limit.min) or (limit.max is not None and value > limit.max)
    )


def invoke(plan: Builder, device: DevicePolicy, name: str, args: Json, *, main: bool, **more: Any) -> Step:
    """For an operation. With `main`, the plan step's own `args` are added."""
    step = plan.entry.step
    if main and isinstance(step, Operation):
        for key in step.args.keys() & args.keys():
            raise Refused("invalid_argument", f"args cannot hold {key}.", hint="The operation fills it in.")
        args = args | step.args
    return plan.act(enable(plan, device, name, args), main=main, **more)


def enable(plan: Builder, device: DevicePolicy, name: str, args: Json) -> Verdict:
    """Adds what must come first, such as homing, and judges the request after that."""
    verdict = plan.lab.judge(device, name, args, is_set=False)
    while remedy := plan.lab.remedy(verdict):
        plan.act(remedy, main=False)
        verdict = plan.lab.judge(device, name, args, is_set=False)
    return verdict


def ready(plan: Builder, device: DevicePolicy, action: str, labware: Sequence[str]) -> None:
    """Labware is peeled only now, and only if the action needs it open."""
    known = device.type.actions.get(action)
    wet = ("aspirate", "dispense", "transfer", "add")
    if known and any(each.open or each.do in wet for each in known.handling):
        for barcode in labware:
            if plan.lab.labware(barcode).seal:
                peel(plan, best(plan, ("plate_peeler",), [barcode]), barcode, main=False)
    for barcode in labware:
        bring(plan, barcode, device, keep=labware)


def peel(plan: Builder, peeler: DevicePolicy, barcode: str, *, main: bool) -> None:
    bring(plan, barcode, peeler)
    seal, takes = plan.lab.labware(barcode).seal, peeler.type.actions["peel"].parameters
    invoke(plan, peeler, "peel", {"seal_type": seal} if seal and "seal_type" in takes else {}, main=main)


def bring(plan: Builder, barcode: str, device: DevicePolicy, keep: Collection[str] = ()) -> None:
    if not plan.lab.reaches(device, plan.lab.labware(barcode).slot):
        move(plan, barcode, plan.lab.places(device), device.name, keep)


def move(
    plan: Builder,
    barcode: str,
    slots: Sequence[Slot],
    goal: str,
    keep: Collection[str] = (),
    *,
    arms: Sequence[DevicePolicy] = (),
    main: bool = False,
) -> None:
    """Into the first of `slots` that will do. If all are taken, one is cleared of what is not in `keep`."""
    lab, start = plan.lab, plan.lab.labware(barcode).slot
    form = lab.kind(barcode).form
    if not any(_takes(each, form) for each in slots):
        raise unmet(f"{goal} has no slot that takes a {form}, such as {barcode}.", "Use other labware.")
    free = next(_routes(plan, barcode, filter(lab.is_free, slots), arms), None)
    routes = [free] if free else list(_routes(plan, barcode, slots, arms))
    if not routes:
        hint = "A person puts it there and books that, or an operator teaches an arm both slots."
        raise unmet(f"No arm reaches both {barcode}, in {start or 'no slot'}, and {goal}.", hint)
    slot, arm = free or _cleared(plan, routes, keep, goal)
    plan.bench.homes.setdefault(barcode, start or "")
    invoke(plan, arm, "transfer", {"source": barcode, "destination": slot.name}, main=main)


def _takes(slot: Slot, form: str) -> bool:
    return not slot.accepts or form in slot.accepts


def _routes(
    plan: Builder, barcode: str, slots: Iterable[Slot], arms: Sequence[DevicePolicy] = ()
) -> Iterator[tuple[Slot, DevicePolicy]]:
    """The slots that take the labware, each with an arm that can bring it there."""
    form = plan.lab.kind(barcode).form
    return ((each, arm) for each in slots if _takes(each, form) and (arm := _arm(plan, barcode, each, arms)))


def _cleared(
    plan: Builder, routes: list[tuple[Slot, DevicePolicy]], keep: Collection[str], goal: str
) -> tuple[Slot, DevicePolicy]:
    lab, homes = plan.lab, plan.bench.homes
    taken = [(each.barcode, route) for route in routes if (each := lab.occupant(route[0]))]
    for barcode, route in sorted(taken, key=lambda each: each[0] not in homes):
        home = lab.lab.slots.get(homes.get(barcode, "").casefold())
        slots = chain([home] if home else [], lab.lab.slots.values())
        storage = (each for each in slots if each.device is None and lab.is_free(each))
        away = next(_routes(plan, barcode, storage), None)
        if away and barcode not in keep and lab.kind(barcode).form not in _FIXTURES:
            move(plan, barcode, [away[0]], "storage")
            return route
    held = ", ".join(barcode for barcode, _ in taken)
    raise unmet(
        f"{goal} is occupied by {held}, which cannot be put away.", "Free a slot there, or in storage."
    )


def _arm(plan: Builder, barcode: str, to: Slot, arms: Sequence[DevicePolicy] = ()) -> DevicePolicy | None:
    lab, start = plan.lab, plan.lab.labware(barcode).slot
    able = [
        each
        for each in arms or lab.of_class("robot_arm")
        if lab.reaches(each, start) and lab.reaches(each, to.name)
    ]
    return min(able, key=lambda each: not lab.usable(each), default=None)
