"""Checks a plan against the running lab: fresh readings here, and the work itself in a thread."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import TypeVar

from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.devices import values_of
from hardware_mcp.model.errors import Json, Refused, invalid
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans import parser
from hardware_mcp.plans.campaign import CAMPAIGN, CampaignCheck
from hardware_mcp.plans.compiled import CompiledPlan
from hardware_mcp.plans.compiler import compile_plan
from hardware_mcp.plans.design import Design, PlanKeys
from hardware_mcp.plans.emitter import StepEmitter
from hardware_mcp.plans.forecast import Forecast
from hardware_mcp.plans.language import WrittenPlan
from hardware_mcp.plans.outline import Outline
from hardware_mcp.plans.registry import plugin_code
from hardware_mcp.plans.report import Report
from hardware_mcp.plans.worklist_files import stored_worklist
from hardware_mcp.safety.preconditions import checks_for
from hardware_mcp.safety.scene import inputs_of

T = TypeVar("T")
# Checks take turns, and leave the loop's own threads free.
_THREAD = ThreadPoolExecutor(1, "plan-check")
Survey = Callable[[Caller, Outline, bool], Awaitable[Forecast]]
"""Gives the lab, or the caller's twins, as a plan finds them."""


@dataclass(frozen=True)
class Needs:
    """What a plan may use."""

    devices: Collection[str]
    """Casefolded."""
    classes: Collection[str]
    may_change_device: bool


async def check(
    where: Kernel | Survey,
    caller: Caller,
    source: Json | str,
    *,
    twins: bool = False,
    earlier: CompiledPlan | None = None,
    done: Collection[int] = (),
) -> Report:
    """`source` is a plan's data or text. With `earlier`, it replaces all of that but the steps `done`."""
    plan = await off_the_loop(lambda: parser.data(source)) if CAMPAIGN in source else None
    if plan is None or CAMPAIGN not in plan:
        return await _check_one(where, caller, source, twins, earlier, set(done))
    campaign = CampaignCheck(plan, replaces=earlier is not None)
    for point in campaign.probes():
        campaign.add(point, await _check_one(where, caller, parser.filled(plan, point), twins))
    return await off_the_loop(campaign.finish)


async def _check_one(
    where: Kernel | Survey,
    caller: Caller,
    source: object,
    twins: bool,
    earlier: CompiledPlan | None = None,
    done: Collection[int] = (),
) -> Report:
    report = Report()
    outline = await off_the_loop(lambda: outline_of(source, report))
    if outline is None:
        return report
    twins = _on_twins(outline, report, twins or bool(earlier and earlier.twins))
    needs = Needs(outline.devices, outline.classes, outline.may_change_device)
    if isinstance(where, Kernel):
        lab = await forecast(where, caller, needs, twins)
    else:
        lab = await where(caller, outline, twins)
    first = earlier.steps[-1].number + 1 if earlier and earlier.steps else 1
    abandoned = Event()
    emitter = StepEmitter(lab, outline, report, twins, first, abandoned)
    try:
        await off_the_loop(lambda: compile_plan(emitter, earlier, done))
    finally:
        abandoned.set()
    return report


async def off_the_loop(work: Callable[[], T]) -> T:
    def without_collector() -> T:
        # A long plan sets off full collections, each of which holds up the loop and finds next to nothing.
        enabled = gc.isenabled()
        gc.disable()
        try:
            return work()
        finally:
            if enabled:
                gc.enable()

    return await asyncio.get_running_loop().run_in_executor(_THREAD, without_collector)


def outline_of(source: object, report: Report) -> Outline | None:
    plan = parser.read(source, report)
    if plan is None or not plan.steps:
        return None
    design = Design()
    try:
        with plugin_code("Laying out the plan"):
            design = _design(plan)
            return Outline(plan, design, report)
    except Refused as refusal:
        report.refuse(design.sized_at, refusal)
        return None


def _design(plan: WrittenPlan) -> Design:
    extensions = (each for each in type(plan.heading).__bases__ if issubclass(each, PlanKeys))
    designs = [design for each in extensions if (design := each.design(plan))]
    if len(designs) > 1:
        message = "The plan has the keys or steps of two assays, and each lays out its samples."
        raise invalid(message, "Split it up.")
    return designs[0] if designs else Design()


def _on_twins(outline: Outline, report: Report, requested: bool) -> bool:
    real = [number for name, number in outline.devices.items() if not name.endswith(TWIN_SUFFIX)]
    twins = len(real) < len(outline.devices)
    if twins and real and not requested:
        hint = f"End every device's name in {TWIN_SUFFIX}, or none."
        report.error(real[0], "invalid_argument", "The plan mixes real devices and twins.", hint)
    return requested or twins


async def forecast(kernel: Kernel, caller: Caller, needs: Needs, twins: bool) -> Forecast:
    lab, wanted = kernel.policy, inputs_for(kernel, needs)
    values: dict[str, dict[str, Scalar | None]] = {}
    blockers: dict[str, Refused] = {}

    async def look(name: str) -> None:
        try:
            device = kernel.devices.find(caller.name, name + TWIN_SUFFIX * twins)
            await device.connection.ready()
            try:
                values[name] = values_of(await kernel.reads.read(caller, device, sorted(wanted[name])))
            except Refused:
                # As in the pipeline, a sensor that is silent on a live link only has no reading.
                await device.connection.ready()
                values[name] = {}
        except Refused as refusal:
            blockers[name] = refusal

    await asyncio.gather(*map(look, wanted))
    for device in kernel.devices.with_twins():
        if device.twin_of == (caller.name if twins else None):
            try:
                device.require_usable()
            except Refused as refusal:
                blockers[device.policy.name] = refusal
    standing = {device.policy.name: kernel.devices.standing_on(device) for device in kernel.devices}
    inventory = kernel.inventory.state_for(caller.name if twins else None).copy()
    files = kernel.artifacts.path, partial(stored_worklist, kernel)
    return Forecast(lab, caller, kernel.clock.now(), inventory, values, blockers, standing, *files)


def inputs_for(kernel: Kernel, needs: Needs) -> dict[str, set[str]]:
    """By device, every property that judging a step on a device that the plan may use could ask for."""
    named = {name.removesuffix(TWIN_SUFFIX) for name in needs.devices}
    everyone = list(kernel.devices)
    classes = set(needs.classes)
    if needs.may_change_device:
        classes |= {each.policy.type.card.class_ for each in everyone if each.name.casefold() in named}
    used = [
        each for each in everyone if each.name.casefold() in named or each.policy.type.card.class_ in classes
    ]
    reached = {slot.partition("/")[0] for each in used for slot in each.policy.relations.reaches}
    places = (slot for each in used for slot in each.policy.places)
    reached |= {each.name for slot in places for each in kernel.policy.conditioners.get(slot, ())}
    inputs: dict[str, set[str]] = {}
    for device in {*used, *(each for each in everyone if each.name in reached)}:
        policy = device.policy
        doors = (each.reachable_if for each in policy.type.files.capabilities.slots.values())
        inputs.setdefault(policy.name, set()).update(inputs_of(policy), filter(None, doors))
        for action in policy.type.actions.values():
            checks = checks_for(policy, action, {}, kernel.devices.standing_on(device))
            for name, needed in checks.inputs().items():
                inputs.setdefault(name, set()).update(needed)
    return inputs
