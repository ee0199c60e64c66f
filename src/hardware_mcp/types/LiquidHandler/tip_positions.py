"""Where in its well each tip of a stroke goes, and how deep."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from pylabrobot.liquid_handling.channel_positioning import compute_channel_offsets
from pylabrobot.resources import Coordinate, Tube

from .strokes import Stroke, cannot

TIP_CLEARANCE_MM = 0.5
"""As in hardware_mcp.model.labware, which a worker under another Python cannot import."""
PITCH_MM = 9.0
IMMERSION_MM = 2.0
"""How far below the surface a tip must be when it has drawn."""


class Target(NamedTuple):
    well: Any
    offset: Any
    """From the middle of the well."""
    height_mm: float = 0
    """Above its bottom."""


def spread(stroke: Stroke, wells: Sequence[Any], *, rigid: bool) -> list[Target]:
    """The channels of a `rigid` head stay 9 mm apart. Others do so only within one well."""
    groups: dict[str, list[int]] = {}
    for channel, name in enumerate(stroke.wells):
        groups.setdefault("" if rigid else name, []).append(channel)
    offsets: dict[int, Any] = {}
    for channels in groups.values():
        offsets.update(zip(channels, _centred([wells[each] for each in channels], rigid), strict=True))
    targets = [Target(well, offsets[channel]) for channel, well in enumerate(wells)]
    if not all(_is_inside(each) for each in targets):
        message = f"{stroke.channels} channels, 9 mm apart, do not fit into {stroke.where}."
        raise cannot(message, "Use fewer channels, or other labware.")
    return targets


def _centred(wells: Sequence[Any], rigid: bool) -> list[Any]:
    if getattr(wells[0], "no_go_zones", None) and not rigid:
        return list(compute_channel_offsets(wells[0], len(wells)))
    middles = [well.location + well.center() for well in wells]
    xs = [PITCH_MM * (channel // 8) - middle.x for channel, middle in enumerate(middles)]
    ys = [-PITCH_MM * (channel % 8) - middle.y for channel, middle in enumerate(middles)]
    return [Coordinate(x - sum(xs) / len(xs), y - sum(ys) / len(ys), 0) for x, y in zip(xs, ys, strict=True)]


def _is_inside(target: Target) -> bool:
    """A tip keeps 1 mm from the wall, and from a baffle."""
    well, offset = target.well, target.offset
    x = abs(offset.x) / max(well.get_size_x() / 2 - 1, 0.3)
    y = abs(offset.y) / max(well.get_size_y() / 2 - 1, 0.3)
    along = well.get_size_y() / 2 + offset.y
    if any(front.y - 1 < along < back.y + 1 for front, back in getattr(well, "no_go_zones", ())):
        return False
    return bool((math.hypot(x, y) if _is_round(well) else max(x, y)) <= 1)


def dipped(
    stroke: Stroke, targets: Sequence[Target], tip: Any, *, rigid: bool, entry_mm: float
) -> list[Target]:
    """Just clear of the bottom, unless the pipette would then touch the liquid or the rim.

    The pipette itself follows the tip to at most `entry_mm` below the rim.
    """
    sharing = Counter(stroke.wells)
    held_ul = dict(zip(stroke.wells[::-1], stroke.held_ul[::-1], strict=True))
    lowest, highest = [], []
    for name, (well, _, _) in zip(stroke.wells, targets, strict=True):
        fills = stroke.do == "dispense"
        after_ul = held_ul[name] + stroke.volume_ul * sharing[name] * (1 if fills else -1)
        if fills and after_ul > 1.05 * well.max_volume:
            message = (
                f"{stroke.barcode} {name} would hold {after_ul:g} uL, and is made for {well.max_volume:.0f}."
            )
            raise cannot(message, "The kind's definition in connection.yaml is that of a smaller product.")
        top_mm = _level_mm(well, max(held_ul[name], after_ul))[1]
        dry_mm = top_mm - (tip.total_tip_length - tip.fitting_depth)
        deepest_mm = round(depth_mm(well) - tip.total_tip_length - entry_mm, 1)
        lowest.append(max(TIP_CLEARANCE_MM, round(dry_mm, 1), deepest_mm))
        highest.append(max(TIP_CLEARANCE_MM, _level_mm(well, after_ul)[0] - (0 if fills else IMMERSION_MM)))
        if deepest_mm > highest[-1]:
            message = f"A tip of {tip.total_tip_length:g} mm is too short to {stroke.do} at {stroke.where}."
            hint = (
                "Use longer tips. If the pipette itself fits in, settings.labware takes the kind's entry_mm."
            )
            raise cannot(message, hint)
    if rigid:
        lowest = [max(lowest)] * len(lowest)
    if any(low > high for low, high in zip(lowest, highest, strict=True)):
        message = (
            f"At {stroke.where}, no height is sure to have the tip in the liquid and the pipette above it."
        )
        raise cannot(
            message, "The level is only estimated from the volume. Use longer tips, or shallower labware."
        )
    return [each._replace(height_mm=height) for each, height in zip(targets, lowest, strict=True)]


def at_rim(targets: Sequence[Target]) -> list[Target]:
    """To dispense without touching the liquid."""
    return [each._replace(height_mm=depth_mm(each.well)) for each in targets]


def depth_mm(well: Any) -> float:
    try:
        return float(well.get_size_z() - well.material_z_thickness)
    except NotImplementedError:
        raise ValueError("PyLabRobot's definition does not say how thick the bottom is.") from None


def _level_mm(well: Any, volume_ul: float) -> tuple[float, float]:
    """The least and the most that the liquid can stand above the bottom."""
    volume_ul = max(volume_ul, 0)
    if well.height_volume_data and volume_ul <= max(well.height_volume_data.values()):
        measured = well.compute_height_from_volume(volume_ul)
        return measured, measured
    area_mm2 = well.get_size_x() * well.get_size_y() * (math.pi / 4 if _is_round(well) else 1)
    depth = depth_mm(well)
    in_a_cone = (3 * volume_ul * depth**2 / area_mm2) ** (1 / 3)
    below_the_rim = depth - (well.max_volume - volume_ul) / area_mm2
    least = volume_ul / area_mm2
    return least, max(least, min(in_a_cone, below_the_rim))


def _is_round(well: Any) -> bool:
    return (
        isinstance(well, Tube) or getattr(getattr(well, "cross_section_type", None), "value", "") == "circle"
    )
