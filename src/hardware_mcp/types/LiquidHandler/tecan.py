"""The Tecan Freedom EVO, with disposable tips on its liquid handling arm.

Its backend works only in Tecan's plates and racks, and spaces the channels by the width of a well. So each
stroke is given a stand-in for the labware, whose wells are as wide as the channels are apart.
"""

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from pylabrobot import resources
from pylabrobot.liquid_handling import standard
from pylabrobot.liquid_handling.backends.tecan.EVO_backend import EVOArm, LiHa
from pylabrobot.liquid_handling.liquid_classes.tecan import get_liquid_class
from pylabrobot.resources.liquid import Liquid
from pylabrobot.resources.tecan.tecan_decks import TecanDeck

from .deck import Deck
from .definitions import TECAN_HEIGHTS
from .real_robot import RealRobot
from .strokes import Stroke, cannot
from .tecan_wire import Wire
from .tip_positions import PITCH_MM, Target

ZERO = resources.Coordinate.zero()
SEARCH_MM = 22.7 + 21 / 2
"""The backend searches for tips over 21 mm, from 22.7 mm below their rack's `z_start`. This is the middle."""
AIR_SPEED = 420
"""Of a plunger, as when the backend draws air before it takes a tip."""


class EVO(RealRobot):
    deck_class = TecanDeck
    multi_dispense = False
    _offset_mm = 0.0
    """The `tip_offset_mm` of the tips that are on."""

    def __init__(self, backend: Any, deck: Deck, channel: int | None) -> None:
        super().__init__(backend, deck, channel)
        if not backend.diti_count:
            raise ValueError("settings.options.diti_count must say how many channels take disposable tips.")
        self._trash = deck.trash()

    @property
    def pipettes(self) -> str:
        return f"{super().pipettes}, the last {self._backend.diti_count} with disposable tips"

    def initialise(self) -> None:
        super().initialise()
        backend = self._backend
        backend.liha = LiHa(Wire(backend, backend.send_command, [0] * backend.num_channels), backend.LIHA)

    def _travel_mm(self) -> float:
        """With the longest tips that are on or that the action takes."""
        used = (self._deck.models[each.slot].settings for each in self._job.strokes if each.slot)
        offsets_mm = [each.get("tip_offset_mm", 0) for each in used]
        top_mm = min(self._backend._z_range / 10, self._backend._z_traversal_height)
        return float(top_mm - max([self._offset_mm if self._tip else 0, *offsets_mm]))

    def _channels(self, count: int) -> list[int]:
        first = (
            self._backend.num_channels - self._backend.diti_count if self._channel is None else self._channel
        )
        return list(range(first, first + count))

    def _rehearse(self) -> None:
        """PyLabRobot keeps the arms' positions in a class."""
        positions = dict(EVOArm._pos_cache)
        try:
            super()._rehearse()
        finally:
            EVOArm._pos_cache.clear()
            EVOArm._pos_cache.update(positions)

    def _unplugged(self) -> Any:
        async def unsent(module: str, command: str, params: Any = None) -> dict[str, Any]:
            """Pipetting asks only where the arm is."""
            return {"data": [EVOArm._pos_cache.get(module, 0)]}

        backend = copy.copy(self._backend)
        backend.io, backend.send_command = None, unsent
        backend.liha = LiHa(Wire(backend, unsent, backend.liha.backend.drawn), backend.LIHA)
        return backend

    async def _take_tips(self, stroke: Stroke, spots: list[Any]) -> None:
        model, tip = self._deck.models[stroke.slot], spots[0].get_tip()
        self._require_fitting(stroke, 0, tip)
        if (pick_up_mm := model.settings.get("pick_up_mm", {}).get(stroke.slot)) is None:
            raise cannot(
                f"An EVO needs measured heights for {model.kind} in {stroke.slot}.",
                f"Give tip_offset_mm and pick_up_mm under settings.labware.{model.kind}. See docs/robots.md.",
            )
        points = [spot.get_location_wrt(self._deck.resource, "c", "c") for spot in spots]
        heights = dict.fromkeys(TECAN_HEIGHTS, self._backend._z_range)
        base_mm = pick_up_mm + SEARCH_MM - tip.total_tip_length
        places = self._stand_ins(resources.Well, points, base_mm, heights, area_mm2=1)
        await self._return_plungers()
        ops = [standard.Pickup(place, ZERO, tip) for place in places]
        await self._backend.pick_up_tips(ops=ops, use_channels=self._channels(len(ops)))
        self._offset_mm = model.settings["tip_offset_mm"]

    async def _return_plungers(self) -> None:
        """The backend gives back neither the air that it draws for each tip, nor what leaves with a tip."""
        arm = self._backend.liha
        steps = [-each or None for each in arm.backend.drawn]
        if any(steps):
            await arm.position_valve_logical([each and 0 for each in steps])
            await arm.set_end_speed_plunger([each and AIR_SPEED for each in steps])
            await arm.move_plunger_relative(steps)

    async def _drop_tips(self, stroke: Stroke) -> None:
        """They are thrown off at the top of the arm's travel, so no height matters."""
        steps = [(stroke.channels - 1) / 2 - channel for channel in range(stroke.channels)]
        points = [self._trash + resources.Coordinate(0, PITCH_MM * each, 0) for each in steps]
        places = self._stand_ins(resources.Trash, points, 0, dict.fromkeys(TECAN_HEIGHTS, 0), area_mm2=1)
        ops = [standard.Drop(place, ZERO, self._tip) for place in places]
        await self._backend.drop_tips(ops=ops, use_channels=self._channels(len(ops)))
        await self._return_plungers()

    def _at_depth(self, stroke: Stroke, targets: list[Target]) -> list[Target]:
        """It finds the surface itself, between the labware's `z_start` and `z_max`."""
        model, deck, well = self._deck.models[stroke.slot], self._deck.resource, targets[0].well
        heights = model.settings if "z_max" in model.settings else vars(model.resource)
        if "z_max" not in heights:
            hint = f"Give {', '.join(TECAN_HEIGHTS)} from EVOware under settings.labware.{model.kind}."
            raise cannot(f"An EVO needs heights for {model.kind}, which is not one of Tecan's plates.", hint)
        # Each dispense also pushes out the air that was drawn before and after the liquid.
        if stroke.load_ul != (stroke.volume_ul if stroke.do == "dispense" else 0) or len(stroke.parts_ul) > 1:
            raise cannot("An EVO draws once, and dispenses all of that at once.", "Leave out multi_dispense.")
        if (water := get_liquid_class(stroke.volume_ul, Liquid.WATER, self._tip.tip_type)) is None:
            message = f"PyLabRobot has no Tecan liquid class for {stroke.volume_ul:g} uL with these tips."
            raise cannot(message, "Ordinary disposable tips have one from 3 to 1000 uL.")
        points = [each.well.get_location_wrt(deck, "c", "c") + each.offset for each in targets]
        area_mm2 = getattr(model.resource, "area", well.get_size_x() * well.get_size_y())
        # The tips follow the surface down, which they cannot do by less than 0.1 mm, or 0.1 mm a second.
        area_mm2 /= stroke.wells.count(stroke.wells[0])
        area_mm2 = min(area_mm2, 10 * stroke.volume_ul, 10 * water.aspirate_speed)
        # The backend adds its own figure for the tip to each height.
        base_mm = model.resource.get_location_wrt(deck).z + self._offset_mm - self._tip.total_tip_length
        wells = self._stand_ins(resources.Well, points, base_mm, heights, area_mm2)
        return [Target(each, ZERO) for each in wells]

    def _stand_ins(
        self, make: Any, points: Sequence[Any], base_mm: float, heights: Mapping[str, float], area_mm2: float
    ) -> list[Any]:
        pitch_mm, *others = {round(back.y - front.y, 1) for back, front in pairwise(points)} or {PITCH_MM}
        if others or pitch_mm < PITCH_MM:
            raise ValueError("Its channels stand evenly, and at least 9 mm apart.")
        items = {}
        for row, point in zip("ABCDEFGH", points, strict=False):
            item = items[f"{row}1"] = make(f"{row}1", pitch_mm, pitch_mm, 1)
            item.location = resources.Coordinate(point.x - pitch_mm / 2, point.y - pitch_mm / 2, 0)
        heights = {key: heights[key] for key in TECAN_HEIGHTS}
        plate = resources.TecanPlate("stand_in", 1, 1, 1, area=area_mm2, ordered_items=items, **heights)
        plate.parent, plate.location = self._deck.resource, resources.Coordinate(0, 0, base_mm)
        return list(items.values())
