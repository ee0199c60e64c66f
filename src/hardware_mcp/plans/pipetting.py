"""Moves a volume with a liquid handler, in as many portions as its tips need."""

import math
from collections.abc import Callable

from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.plans.builder import PlanBuilder
from hardware_mcp.plans.compiled import Place

_LIMIT = "transfer.volume_ul"


def can_pipette(volume_ul: float) -> Callable[[DevicePolicy], bool]:
    """A large volume is split, so only the least that a pipette can give rules it out."""
    return lambda device: (limit := device.hard_limits.get(_LIMIT)) is None or volume_ul >= (limit.min or 0)


def pipette(
    plan: PlanBuilder,
    device: DevicePolicy,
    source: Place | Callable[[float], Place],
    target: Place,
    volume_ul: float,
) -> None:
    """`source` is, or gives, the well from which a portion of that size is drawn."""
    errors = len(plan.emitter.report.errors)
    while volume_ul > 1e-6:
        portion_ul = volume_ul / math.ceil(volume_ul / _most_ul(plan, device))
        start = source(portion_ul) if callable(source) else source
        plan.load(device, [start.labware, target.labware], "transfer")
        args = well_to_well(start, target, portion_ul)
        moved_ul = plan.invoke(device, "transfer", args).args["volume_ul"]
        if portion_ul == volume_ul or moved_ul <= 0 or len(plan.emitter.report.errors) > errors:
            return
        volume_ul -= moved_ul


def well_to_well(source: Place, target: Place, volume_ul: float) -> dict[str, str | float]:
    return {
        "source": source.labware,
        "source_well": source.well,
        "destination": target.labware,
        "destination_well": target.well,
        "volume_ul": volume_ul,
    }


def _most_ul(plan: PlanBuilder, device: DevicePolicy) -> float:
    """What the pipette, and the next tip that it will take, can hold."""
    limit = device.hard_limits.get(_LIMIT)
    most_ul = (limit and limit.max) or 1e9
    named = getattr(plan.emitter.keys, "args", {}).get("tips")
    for rack in filter(None, map(plan.lab.occupant, plan.lab.own_slots(device))):
        kind = plan.lab.kind(rack.barcode)
        left = rack.tips_taken.bit_count() < kind.rows * kind.columns and not (rack.lid or rack.seal)
        slot = (rack.slot or "").casefold()
        names = (rack.barcode.casefold(), slot, slot.partition("/")[2])
        if kind.form == "tip_rack" and left and (not named or str(named).casefold() in names):
            return min(most_ul, kind.capacity_ul)
    return most_ul
