"""Compiles a whole plan against a forecast of the lab. It does no I/O, and moves nothing."""

from collections.abc import Collection, Mapping
from collections.abc import Set as AbstractSet
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from pydantic import ValidationError

from hardware_mcp.model.errors import Refused, invalid
from hardware_mcp.model.inventory import Key, text_of
from hardware_mcp.plans.builder import PlanBuilder
from hardware_mcp.plans.compiled import CompiledPlan, SweptParameter
from hardware_mcp.plans.emitter import StepEmitter
from hardware_mcp.plans.language import WrittenStep
from hardware_mcp.plans.registry import STEPS, Overdue, overdue, plugin_code, within_time_limit
from hardware_mcp.plans.report import AlreadyReported, StopCompiling
from hardware_mcp.plans.step import Operation, PlanStep
from hardware_mcp.plans.sweep import Rounds


def compile_plan(emitter: StepEmitter, earlier: CompiledPlan | None, done: Collection[int]) -> None:
    """Fills in the emitter's report."""
    plan, report, heading = PlanBuilder(emitter), emitter.report, emitter.outline.plan.heading
    shared, leave_on = _named(emitter, heading.shared), _named(emitter, heading.leave_on)
    if earlier:
        _take_over(plan, earlier, done)
    rounds, swept = _sweep(emitter)
    try:
        _compile_steps(plan, rounds)
        _compile_the_end(plan, leave_on)
    except StopCompiling:
        return
    except Overdue:
        emitter.refuse(overdue(STEPS.title(emitter.written.name)))
        return
    if not (report.steps or report.errors):
        report.refuse(None, invalid("The plan's steps come to nothing.", "Add a step that does something."))
    _warn_of_unmeasured(plan)
    report.consumption = emitter.consumption.total()
    leases: dict[str, Literal["run", "step"]] = {
        emitter.name(each): "step" if name in shared or each.type.card.class_ == "robot_arm" else "run"
        for name, each in emitter.leased.items()
    }
    for name in sorted(leave_on - emitter.leased.keys() if not report.errors else ()):
        report.error(None, "invalid_argument", f"leave_on names {name}, which no step uses.", "Remove it.")
    if not report.errors:
        report.plan = CompiledPlan(
            experiment_id=heading.experiment_id,
            objective=heading.objective,
            policy_hash=emitter.lab.policy.digest,
            twins=emitter.twins,
            samples=plan.placed or [],
            leases=leases,
            steps=report.steps,
            duration_s=report.duration_s,
            leave_on=sorted(emitter.name(emitter.leased[name]) for name in leave_on) or None,
            reserves=_reserved(emitter, leases) or None,
            sweep=swept,
        )


def _named(emitter: StepEmitter, names: list[str]) -> set[str]:
    found = set()
    for name in names:
        with emitter.report.catching(None):
            found.add(emitter.lab.device(name).name)
    return found


def _reserved(emitter: StepEmitter, leases: Mapping[str, str]) -> list[str]:
    """Others may use the slots of a device that the run takes step by step, and stock that nobody counts."""

    def is_reserved(name: Key) -> bool:
        section, text = name
        if section == "slot":
            return leases.get(emitter.lab.slot(text).device or "") != "step"
        return section == "labware" or (section == "stock" and emitter.lab.inventory.get(name) is not None)

    return [] if emitter.twins else sorted(map(text_of, filter(is_reserved, emitter.relies_on)))


def _sweep(emitter: StepEmitter) -> tuple[Rounds | None, SweptParameter | None]:
    """With no rounds, as after a mistake in the sweep, the steps are compiled once as they are written."""
    outline = emitter.outline
    sweep, step = outline.plan.heading.sweep, outline.plan.swept
    if not (sweep and step and isinstance(step.keys, PlanStep)):
        return outline.rounds, None
    with emitter.report.catching(step.number), plugin_code(STEPS.title(step.name)):
        spec = step.keys.sweep_spec(sweep.parameter, emitter.lab)
        if spec is None or not spec.numeric:
            raise invalid(f"{sweep.parameter} is no number.", "Sweep something else.")
        rounds = Rounds(sweep.parameter, step.number, sweep.converted(spec))
        outline.require_small(len(rounds.values))
        return rounds, SweptParameter(name=sweep.parameter, unit=spec.unit)
    return None, None


def _compile_steps(plan: PlanBuilder, rounds: Rounds | None) -> None:
    emitter, outline = plan.emitter, plan.emitter.outline
    ends: dict[int, AbstractSet[int]] = {}

    def before(step: WrittenStep) -> set[int]:
        return set[int]().union(*(ends.get(number, ()) for number in outline.after[step.number]))

    for step in outline.once if rounds else (*outline.once, *outline.repeated):
        ends[step.number] = _compile(plan, step, before(step))
    if rounds:
        last_round: AbstractSet[int] = set()
        at_the_end = {step.number: step for step in outline.repeated if step.keys and step.keys.after_sweep}
        for value in rounds.values:
            emitter.sweep_value, emitter.condition = value, emitter.condition | {rounds.parameter: value}
            for step in outline.repeated:
                # A step that follows nothing in its own round still follows the whole round before.
                inside = any(number >= outline.repeated[0].number for number in outline.after[step.number])
                follows = before(step) if inside else before(step) | last_round
                step = _at(emitter, step, rounds.parameter, value) if step.number == rounds.start else step
                ends[step.number] = follows if step.number in at_the_end else _compile(plan, step, follows)
            last_round = emitter.last_of({n for step in outline.repeated for n in ends[step.number]})
        emitter.condition = {}
        for step in at_the_end.values():
            last_round = ends[step.number] = _compile(plan, step, last_round)
    emitter.follows = emitter.last_of({number for each in ends.values() for number in each})
    emitter.condition = {}


def _at(emitter: StepEmitter, step: WrittenStep, parameter: str, value: float) -> WrittenStep:
    keys = None
    with emitter.report.catching(step.number), plugin_code(f"The step {step.name}"):
        try:
            keys = step.keys.at(parameter, value) if isinstance(step.keys, PlanStep) else None
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise invalid(f"sweep: {parameter} cannot be {value:g}. {cause}", "Change its values.") from None
    return replace(step, keys=keys)


def _compile_the_end(plan: PlanBuilder, leave_on: set[str]) -> None:
    """Switches go off first, also after a failure: a step of `cleanup` may wait for a device to cool."""
    emitter = plan.emitter
    emitter.cleaning_up = bool(emitter.outline.plan.cleanup)
    _switch_off(emitter, leave_on)
    for step in emitter.outline.plan.cleanup:
        emitter.follows = _compile(plan, step, emitter.follows)
    _switch_off(emitter, leave_on)


def _switch_off(emitter: StepEmitter, leave_on: set[str]) -> None:
    for name, (switch, step) in emitter.switched_on.items():
        emitter.written, device = replace(step, keys=None), emitter.lab.device(name)
        emitter.begin()
        if emitter.lab.readings(device).get(switch) and not (device.keep_running or name in leave_on):
            emitter.set(device, switch, False)
    emitter.switched_on.clear()


def _compile(plan: PlanBuilder, written: WrittenStep, follows: AbstractSet[int]) -> AbstractSet[int]:
    """Gives the compiled steps with which it ends."""
    emitter, step = plan.emitter, written.keys
    emitter.written, emitter.follows = written, follows
    if not isinstance(step, PlanStep):
        return follows
    with emitter.report.catching(written.number):
        if not step.per_sample:
            emitter.begin()
        if isinstance(step, Operation) and not step.settles:
            emitter.warn_of_unsettled()
        try:
            with plugin_code(STEPS.title(written.name)):
                if STEPS.is_shipped(written.name):
                    step.compile(plan)
                else:
                    within_time_limit(lambda: step.compile(plan))
        except AlreadyReported:
            # With no samples, it can still be said whether the lab has a device for it.
            if isinstance(step, Operation):
                plan.choose_device()
        if step.max_delay_s and not (emitter.references.has_result(written.number) or emitter.report.errors):
            raise invalid(f"{written.name} has no main step for max_delay_s to judge.", "Put it on another.")
    return emitter.follows


def _take_over(plan: PlanBuilder, earlier: CompiledPlan, done: Collection[int]) -> None:
    """The steps that replace a run's remaining ones work on its samples, unless they prepare their own."""
    if not earlier.samples or plan.design.prepared_at:
        return
    plan.use_samples(list(earlier.samples))
    for step in (each for each in earlier.steps if each.number in done):
        if kind := STEPS.find(step.operation, PlanStep):
            with suppress(Refused), plugin_code(STEPS.title(step.operation)):
                kind.take_over(plan, step)


def _warn_of_unmeasured(plan: PlanBuilder) -> None:
    if plan.placed == []:
        return
    design = plan.design
    for name in dict.fromkeys(each.name for id_, each in design.samples.items() if id_ not in plan.measured):
        message = f"The sample {name} is never measured."
        plan.emitter.report.warn(design.prepared_at, "not_measured", message, design.measuring_hint)
