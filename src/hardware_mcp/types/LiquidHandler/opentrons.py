"""The Opentrons OT-2, a stroke at a time.

Its backend takes a pipette for one channel, and picks the left one whenever the tip fits that. So it is shown
only the pipette that is wanted, as its left one, and is given the place of that pipette's first channel.
"""

import copy
from collections.abc import Sequence
from typing import Any

from pylabrobot import resources
from pylabrobot.liquid_handling import standard
from pylabrobot.liquid_handling.backends import OpentronsOT2ChatterboxBackend
from pylabrobot.resources.opentrons.ot2_geometry import OT2RobotGeometry

from .real_robot import RealRobot
from .strokes import Stroke, cannot
from .tip_positions import Target

TRAVEL_MM = 120
"""The backend's own height for crossing the deck."""
HEADROOM_MM = 5


class OT2(RealRobot):
    deck_class = resources.OTDeck
    _mounted: Sequence[tuple[str, dict[str, str]]] = ()
    """Each pipette with its mount, from left to right."""
    _wearer: dict[str, str] | None = None
    """The pipette on which the robot believes that it has tips."""

    @property
    def pipettes(self) -> str:
        return " and ".join(f"{each['name']} ({mount})" for mount, each in self._mounted) or "no pipette"

    def initialise(self) -> None:
        super().initialise()
        both = {"left": self._backend.left_pipette, "right": self._backend.right_pipette}
        self._mounted = [(mount, each) for mount, each in both.items() if each]

    def _check_pipettes(self) -> None:
        found = [
            (8 if "multi" in each["name"] else 1, self._backend.pipette_name2volume.get(each["name"], 0))
            for _, each in self._mounted
        ]
        listed = self._job.pipettes
        if listed:
            agree = len(listed) == len(found) and all(
                each["channels"] == channels
                and each["max_ul"] <= max_ul
                and not (channels > 1 and each["partial"])
                for each, (channels, max_ul) in zip(listed, found, strict=True)
            )
        else:
            agree = self._index(None) < len(found) and found[self._index(None)][0] == 1
        if not agree:
            right = (f"{{channels: {n}, max_ul: {most}{', partial: false' * (n > 1)}}}" for n, most in found)
            raise cannot(
                f"The robot has {self.pipettes}, which is not what `pipettes` in instance.md says.",
                f"List them from left to right, each with its min_ul: [{', '.join(right)}].",
            )

    def _index(self, pipette: int | None) -> int:
        """Without `pipettes`, the setting `channel` is 0 for the left or only one, and 1 for the right."""
        if pipette is not None:
            return pipette
        mounts = [mount for mount, _ in self._mounted]
        return mounts.index("right") if self._channel == 1 and "right" in mounts else self._channel or 0

    def _channels(self, count: int) -> list[int]:
        return [0]

    def _is_rigid(self, stroke: Stroke) -> bool:
        return stroke.channels > 1

    def _unplugged(self) -> Any:
        backend = copy.copy(self._backend)
        backend._ot = OpentronsOT2ChatterboxBackend(verbose=False)._ot
        backend._tip_racks = dict(backend._tip_racks)
        backend._plr_name_to_load_name = dict(backend._plr_name_to_load_name)
        return backend

    def _tallest_mm(self) -> float:
        return max(self._deck.tops_mm(self._job.slots).values(), default=0)

    def _use(self, pipette: dict[str, str]) -> None:
        backend = self._backend
        backend.left_pipette, backend.right_pipette = pipette, None
        backend.left_pipette_has_tip = self._wearer == pipette
        backend.traversal_height = max(TRAVEL_MM, self._tallest_mm() + HEADROOM_MM)

    async def _take_tips(self, stroke: Stroke, spots: list[Any]) -> None:
        if self._wearer:
            # A person has taken the tips off, and the robot takes no others until it has dropped them.
            self._tip = spots[0].get_tip()
            await self._drop_tips(stroke)
        mount, pipette = self._mounted[self._index(stroke.pipette)]
        self._use(pipette)
        rack, backend = spots[0].parent, self._backend
        slot = self._deck.resource.get_slot(rack)
        for name in [name for name, at in backend._tip_racks.items() if at == slot and name != rack.name]:
            backend._ot.labware.move_labware(backend.get_ot_name(name), off_deck=True)
            del backend._tip_racks[name], backend._plr_name_to_load_name[name]
        # On its way to a rack the robot avoids only the racks that it was told of.
        if self._tallest_mm() > rack.get_size_z():
            above = self._reachable(mount, Target(spots[0], resources.Coordinate.zero()))
            above.z = backend.traversal_height
            await backend.move_pipette_head(above, minimum_z_height=above.z, pipette_id=pipette["pipetteId"])
        await super()._take_tips(stroke, spots[:1])
        self._wearer = pipette

    async def _drop_tips(self, stroke: Stroke) -> None:
        assert self._wearer
        self._use(self._wearer)
        drop = standard.Drop(self._deck.resource.get_trash_area(), resources.Coordinate.zero(), self._tip)
        await self._backend.drop_tips(ops=[drop], use_channels=[0])
        self._wearer = None

    async def _mix(self, stroke: Stroke, targets: list[Target]) -> None:
        """The backend mixes before it aspirates, so the last cycle is an ordinary one."""
        assert self._wearer
        flow_ul_s = self._backend._get_default_aspiration_flow_rate(self._wearer["name"])
        mix = standard.Mix(stroke.volume_ul, stroke.cycles - 1, flow_ul_s)
        await self._pipette("aspirate", targets, stroke.volume_ul, mix)
        await self._pipette("dispense", targets, stroke.volume_ul)

    async def _pipette(
        self, verb: str, targets: Sequence[Target], volume_ul: float, mix: Any = None, **options: Any
    ) -> None:
        assert self._wearer
        self._use(self._wearer)
        self._reachable(next(mount for mount, each in self._mounted if each == self._wearer), targets[0])
        await super()._pipette(verb, targets[:1], volume_ul, mix)

    def _reachable(self, mount: str, target: Target) -> Any:
        """Gives its place in the robot's own coordinates, which begin at slot 1."""
        deck = self._deck.resource
        place = target.well.get_location_wrt(deck, "c", "c") + target.offset - deck.slot_locations[0]
        if not OT2RobotGeometry().can_reach_position(mount, place):
            raise ValueError(f"The {mount} pipette does not reach there.")
        return place
