"""Compiles moves of liquid into a liquid handler's actions, each with as many wells as one can take."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

from hardware_mcp.model.errors import Refused, invalid
from hardware_mcp.model.pipettes import Move, NewTip
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.values import convert
from hardware_mcp.plans.builder import PlanBuilder
from hardware_mcp.plans.compiled import MAX_STEPS, Place
from hardware_mcp.safety.channels import HEAD
from hardware_mcp.safety.inventory_transaction import ul
from hardware_mcp.safety.request import ceiling, find_action, require_hard_limits
from hardware_mcp.safety.stock import WellOf, shortages
from hardware_mcp.safety.strokes import Stroke, line_of, plan_strokes, require_tips
from hardware_mcp.safety.tips import TipSupply
from hardware_mcp.safety.transfer_handling import TransferHandling, tip_policy
from hardware_mcp.safety.wells import as_blocks

_LIMIT = "transfer.volume_ul"
_MOST_ERRORS = 100
_STAND_IN = 4
"""Smaller tips stand in for those that have run out, if that takes at most so many times the strokes."""
_ROUNDING = 0.01
"""A volume that the device's resolution changes by a larger share is warned of."""


class _Demand:
    """What the plan's steps so far have taken, so that a shortage can be told as a sum."""

    def __init__(self) -> None:
        self.drawn_ul = defaultdict[WellOf, float](float)
        self.tips = defaultdict[str, int](int)


def can_pipette(volume_ul: float) -> Callable[[DevicePolicy], bool]:
    """A large volume is split, so only the least that a pipette can give rules it out."""

    def can(device: DevicePolicy) -> bool:
        limit = device.hard_limits.get(_LIMIT)
        return volume_ul >= max((limit and limit.min) or 0, min(each.min_ul for each in device.pipettes))

    return can


def pipette(
    plan: PlanBuilder,
    device: DevicePolicy,
    moves: Sequence[Move],
    new_tip: NewTip | None = None,
    multi_dispense: bool = False,
) -> None:
    """All are checked together. One may go ahead of others where that fills a pipette's channels."""
    policy = tip_policy(new_tip, multi_dispense, mixes=any(move.mix_after for move in moves))
    lab, demand, supply = plan.lab, plan.notes(_Demand), _supply(plan, device)
    moves, kind_of = list(_in_portions(plan, device, moves, supply)), cache(lab.kind)

    def held_ul(barcode: str, name: str) -> float:
        well = lab.well(barcode, name)
        return float(well.volume_ul) if well else 0

    _refuse_all(plan, shortages(moves, held_ul, kind_of, demand.drawn_ul))
    options: dict[str, Scalar] = {"multi_dispense": True} if multi_dispense else {}
    options |= {} if policy == "always" else {"new_tip": policy}
    if not find_action(device, "transfer", is_set=False).pipetting:
        if options or any(move.mix_before or move.mix_after or not move.destination for move in moves):
            message = f"The type of {device.name} only transfers from well to well, each time with a new tip."
            hint = "After an upgrade, run `hwmcp apply`. A lab's own type needs the inventory step `pipette`."
            raise invalid(message, hint)
        actions = [([move], False) for move in moves]
    else:
        strokes = list(plan_strokes(moves, kind_of, supply, policy, multi_dispense))
        require_tips(strokes, supply, device.name, demand.tips[device.name])
        demand.tips[device.name] += sum(len(each.moves) for each in strokes if each.fresh)
        actions = list(_actions(strokes))
    errors = len(plan.emitter.report.errors)
    for batch, keeps_tips in actions:
        first = batch[0]
        action = "transfer" if first.destination else "remove"
        plan.load(device, [*filter(None, (first.source, first.destination))], action)
        plan.invoke(
            device,
            action,
            _args(batch)
            | (options if first.destination else {})
            | ({"keep_tip": True} if keeps_tips else {}),
        )
        if len(plan.emitter.report.errors) > errors:
            return
    for move in moves:
        demand.drawn_ul[move.source, move.source_well] += move.volume_ul


def portions(plan: PlanBuilder, device: DevicePolicy, volume_ul: float) -> list[float]:
    """That volume as the device moves it: rounded, and in as few parts as its tips allow."""
    return _portions(device, volume_ul, _supply(plan, device))


def most_to_mix(plan: PlanBuilder, device: DevicePolicy, volume_ul: float) -> float:
    """The most that can be mixed, within the device's limits, with a tip which suits that volume."""
    supply = _supply(plan, device)
    portion_ul = _portions(device, volume_ul, supply)[-1]
    suited = [tool for tool in supply.tools if tool.moves(portion_ul)]
    stocked = [tool for tool in suited if supply.left(tool)] or suited
    most_ul = max((tool.most_ul for tool in stocked), default=portion_ul)
    return min(most_ul, ceiling(device, _LIMIT, "mix.volume_ul"))


def well_to_well(source: Place, target: Place, volume_ul: float) -> dict[str, Scalar]:
    return _args([Move(source.labware, source.well, target.labware, target.well, volume_ul)])


def _supply(plan: PlanBuilder, device: DevicePolicy) -> TipSupply:
    named, declared = getattr(plan.emitter.keys, "args", {}), find_action(device, "transfer", is_set=False)
    args = {
        name: convert(name, spec, named[name]) for name, spec in declared.parameters.items() if name in named
    }
    return TransferHandling(plan.lab.inventory, plan.lab.policy, {}, device, args, None).tip_supply()


def _portions(device: DevicePolicy, volume_ul: float, supply: TipSupply) -> list[float]:
    action, limit = find_action(device, "transfer", is_set=False), device.hard_limits.get(_LIMIT)
    if (spec := action.parameters.get("volume_ul")) is None:
        return [volume_ul]
    asked_ul, volume_ul = volume_ul, float(convert("volume_ul", spec, volume_ul))
    options = []
    for tool in supply.tools:
        count = max(1, math.ceil(volume_ul / min(tool.most_ul, (limit and limit.max) or math.inf) - 1e-9))
        cost = count if supply.left(tool) else count * _STAND_IN + 0.5 if tool.tip_kind else math.inf
        options.append((not tool.moves(volume_ul / count), cost, count))
    count = min(options)[-1]
    if count > MAX_STEPS:
        raise Refused("limit_exceeded", f"{ul(volume_ul)} takes {count} strokes.", hint="Use larger tips.")
    parts = []
    for left in range(count, 0, -1):
        parts.append(float(convert("volume_ul", spec, volume_ul / left)))
        volume_ul -= parts[-1]
    try:
        require_hard_limits(device, action, {"volume_ul": min(parts)})
    except Refused as refusal:
        if parts != [asked_ul]:
            asked = ul(asked_ul) + (f" ({asked_ul * 1000:.12g} nL)" if asked_ul < 1 else "")
            refusal.message = f"{asked} makes a stroke of {ul(min(parts))}. {refusal.message}"
        raise
    return parts


def _in_portions(
    plan: PlanBuilder, device: DevicePolicy, moves: Sequence[Move], supply: TipSupply
) -> Iterator[Move]:
    parts_of = cache(lambda volume_ul: _portions(device, volume_ul, supply))
    refusals, rounded, count = [], None, 0
    for move in moves:
        try:
            *parts, last = parts_of(move.volume_ul)
        except Refused as refusal:
            refusal.message = line_of(move) + refusal.message
            refusals.append(refusal)
            continue
        if (count := count + len(parts)) > MAX_STEPS:
            message = f"Splitting its volumes takes more than {MAX_STEPS} further strokes."
            raise Refused("limit_exceeded", message, hint="Use larger tips.")
        if not (parts or rounded) and abs(last - move.volume_ul) > _ROUNDING * move.volume_ul:
            rounded = f"{line_of(move)}{device.name} moves {ul(last)} in place of {ul(move.volume_ul)}."
        yield from (move._replace(volume_ul=part, mix_after=None) for part in parts)
        yield move._replace(volume_ul=last)
    _refuse_all(plan, refusals)
    if rounded:
        plan.warn("rounded", rounded, "Use volumes that are multiples of its resolution.")


def _refuse_all(plan: PlanBuilder, refusals: Iterable[Refused]) -> None:
    if found := list(islice(refusals, _MOST_ERRORS)):
        for refusal in found[:-1]:
            plan.emitter.refuse(refusal)
        raise found[-1]


def _actions(strokes: Sequence[Stroke]) -> Iterator[tuple[list[Move], bool]]:
    """The moves of each, and whether it leaves its tips on. One is short enough to be judged at once."""

    def apart_from_wells(move: Move) -> Move:
        return move._replace(source_well="", destination_well="", line=None)

    batch: list[Move] = []
    for stroke in strokes:
        full = len(batch) + len(stroke.moves) > HEAD
        if batch and (full or apart_from_wells(batch[0]) != apart_from_wells(stroke.moves[0])):
            yield batch, not stroke.fresh
            batch = []
        batch += stroke.moves
    if batch:
        yield batch, False


def _args(batch: list[Move]) -> dict[str, Scalar]:
    first = batch[0]
    sources, destinations = [move.source_well for move in batch], [move.destination_well for move in batch]
    one_source = first.destination and len(set(sources)) == 1
    args: dict[str, Scalar | None] = {
        "source": first.source,
        "source_well": sources[0] if one_source else as_blocks(sources),
        "destination": first.destination,
        "destination_well": first.destination and as_blocks(destinations),
        "volume_ul": first.volume_ul,
        "liquid_class": first.liquid_class,
    }
    for name, mix in (("mix_before", first.mix_before), ("mix_after", first.mix_after)):
        args |= {f"{name}_ul": mix.volume_ul, f"{name}_cycles": mix.cycles} if mix else {}
    return {name: value for name, value in args.items() if value is not None}
