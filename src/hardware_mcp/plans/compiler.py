"""Compiles a whole plan against a forecast of the lab. It does no I/O, and moves nothing."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, cast

from hardware_mcp.assays.solubility import steps as vials
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.inventory import Key, text_of
from hardware_mcp.plans.builder import Builder, GivenUp, Heated
from hardware_mcp.plans.compiled import SAMPLE_READY, CompiledPlan
from hardware_mcp.plans.language import Operation
from hardware_mcp.plans.parser import Entry
from hardware_mcp.plans.steps import logistics, plain, plates, thermal

_COMPILE: dict[str, Callable[[Builder, Any], None]] = {
    "set": plain.set_,
    "invoke": plain.invoke,
    "wait": plain.wait,
    "prepare_vials": vials.prepare_vials,
    "add_compound": vials.add_compound,
    "heat_equilibrate": thermal.heat_equilibrate,
    "shake": thermal.shake,
    "centrifuge": plates.centrifuge,
    "sample": vials.sample,
    "inject": vials.inject,
    "transfer": plates.transfer,
    "move_plate": plates.move_plate,
    "peel": plates.peel,
    "read_plate": plates.read_plate,
    "image": plates.image,
}


def compile_plan(plan: Builder, earlier: CompiledPlan | None, done: Collection[int]) -> None:
    """Fills in the builder's report."""
    report, heading = plan.report, plan.outline.plan.heading
    shared, leave_on = _named(plan, heading.shared), _named(plan, heading.leave_on)
    if earlier:
        _take_over(plan, earlier, done)
    try:
        _compile_steps(plan)
        _compile_the_end(plan, leave_on)
    except GivenUp:
        return
    _warn_of_unmeasured(plan)
    report.consumption = plan.consumption.to_json()
    leases: dict[str, Literal["run", "step"]] = {
        plan.name(each): "step" if name in shared or each.type.card.class_ == "robot_arm" else "run"
        for name, each in plan.leased.items()
    }
    for name in sorted(leave_on - plan.leased.keys() if not report.errors else ()):
        report.error(None, "invalid_argument", f"leave_on names {name}, which no step uses.", "Remove it.")
    if not report.errors:
        report.plan = CompiledPlan(
            experiment_id=heading.experiment_id,
            objective=heading.objective,
            policy_hash=plan.lab.lab.digest,
            twins=plan.twins,
            vials=plan.bench.vials or [],
            leases=leases,
            steps=report.steps,
            duration_s=report.duration_s,
            leave_on=sorted(plan.name(plan.leased[name]) for name in leave_on) or None,
            reserves=_reserved(plan, leases) or None,
        )


def _named(plan: Builder, names: list[str]) -> set[str]:
    found = set()
    for name in names:
        try:
            found.add(plan.lab.device(name).name)
        except Refused as refusal:
            plan.report.error(None, refusal.code, refusal.message, refusal.hint)
    return found


def _reserved(plan: Builder, leases: Mapping[str, str]) -> list[str]:
    """Others may use the slots of a device that the run takes step by step, and stock that nobody counts."""

    def is_reserved(name: Key) -> bool:
        section, text = name
        if section == "slot":
            return leases.get(plan.lab.slot(text).device or "") != "step"
        return section == "labware" or (section == "stock" and plan.lab.books.get(name) is not None)

    return [] if plan.twins else sorted(map(text_of, filter(is_reserved, plan.relies_on)))


def _compile_steps(plan: Builder) -> None:
    outline = plan.outline
    ends: dict[int, set[int]] = {}

    def before(entry: Entry) -> set[int]:
        return set[int]().union(*(ends.get(number, ()) for number in outline.after[entry.number]))

    for entry in outline.once:
        ends[entry.number] = _compile(plan, entry, before(entry))
    last_round: set[int] = set()
    for plan.sweep_c in outline.temperatures if outline.repeated else ():
        for entry in outline.repeated:
            # A step that follows nothing in its own round still follows the whole round before.
            inside = any(number >= outline.repeated[0].number for number in outline.after[entry.number])
            ends[entry.number] = _compile(plan, entry, before(entry) | (set() if inside else last_round))
        last_round = _last(plan, {number for entry in outline.repeated for number in ends[entry.number]})
    plan.follows, plan.condition = _last(plan, {number for each in ends.values() for number in each}), {}


def _compile_the_end(plan: Builder, leave_on: set[str]) -> None:
    """The heaters go off first, also after a failure, since a step of `cleanup` may wait for them to cool."""
    cleanup = plan.outline.plan.cleanup
    plan.cleaning_up = bool(cleanup)
    _switch_off(plan, leave_on)
    for entry in cleanup:
        plan.follows = _compile(plan, entry, plan.follows)
    _switch_off(plan, leave_on)


def _switch_off(plan: Builder, leave_on: set[str]) -> None:
    while plan.bench.switched_on:
        switch, entry = plan.bench.switched_on.pop(name := next(iter(plan.bench.switched_on)))
        plan.entry, device = replace(entry, step=None), plan.lab.device(name)
        plan.begin()
        if plan.lab.readings(device).get(switch) and not (device.keep_running or name in leave_on):
            plan.set(device, switch, False)


def _compile(plan: Builder, entry: Entry, follows: set[int]) -> set[int]:
    """Gives the compiled steps with which it ends."""
    plan.entry, plan.follows, step = entry, follows, entry.step
    if step is None:
        return plan.follows
    try:
        if not (isinstance(step, Operation) and step.per_vial):
            plan.begin()
        if isinstance(step, Operation) and entry.name != "heat_equilibrate":
            plain.require_settled(plan)
        try:
            _COMPILE[entry.name](plan, step)
        except vials.Consequence:
            # With no vials, it can still be said whether the lab has a device for it.
            logistics.choose(plan, cast(Operation, step), [])
    except Refused as refusal:
        plan.refuse(refusal)
    return plan.follows


def _last(plan: Builder, numbers: set[int]) -> set[int]:
    """Those that none of the others directly follows."""
    steps = plan.report.steps
    return numbers.difference(*(steps[number - steps[0].number].after for number in numbers))


def _take_over(plan: Builder, earlier: CompiledPlan, done: Collection[int]) -> None:
    """The steps that replace a run's remaining ones work on its vials, unless they prepare their own."""
    if not earlier.vials or plan.outline.prepared_at:
        return
    plan.bench.vials, rack = list(earlier.vials), earlier.vials[0].place.labware
    plan.lab.vials |= {(each.place.labware, each.place.well): each for each in earlier.vials}
    for step in (each for each in earlier.steps if each.number in done):
        if step.vial and step.aliquot and step.name == "sample":
            plan.bench.aliquots[step.vial] = step.aliquot
        elif step.vial and step.name == "inject":
            plan.bench.measured.add(step.vial)
        elif step.state == SAMPLE_READY and step.key and step.device:
            with suppress(Refused):
                plan.bench.heated[rack] = Heated(plan.lab.device(step.device), step.key)
                plan.condition = step.condition


def _warn_of_unmeasured(plan: Builder) -> None:
    if plan.bench.vials == []:
        return
    unmeasured = [each.name for each in plan.outline.vials if each.id not in plan.bench.measured]
    for name in dict.fromkeys(unmeasured):
        message = f"The sample {name} is never measured."
        hint = "Add sample and inject, read_plate or image."
        plan.report.warn(plan.outline.prepared_at, "not_measured", message, hint)
