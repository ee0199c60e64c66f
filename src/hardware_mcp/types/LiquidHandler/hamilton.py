"""The Hamilton STAR and Vantage: liquid classes, and the STAR's head of 96."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar, NamedTuple

from pylabrobot import resources
from pylabrobot.liquid_handling import standard
from pylabrobot.liquid_handling.liquid_classes.hamilton import get_star_liquid_class, get_vantage_liquid_class
from pylabrobot.resources.hamilton import HamiltonSTARDeck
from pylabrobot.resources.liquid import Liquid

from .real_robot import HEAD, RealRobot
from .strokes import Job, Stroke, cannot
from .tip_positions import Target, at_rim

TRAVEL_MM = 245
"""The height at which the ends of the tips cross the deck."""
_GLYCEROL = (Liquid.GLYCERIN80, Liquid.GLYCERIN)
LIQUIDS = {
    "water": (Liquid.WATER,),
    "dmso": (Liquid.DMSO,),
    "ethanol": (Liquid.ETHANOL,),
    "glycerol": _GLYCEROL,
    "serum": (Liquid.SERUM,),
    "plasma": (Liquid.PLASMA,),
    "blood": (Liquid.BLOOD,),
    "viscous": _GLYCEROL,
    "volatile": (Liquid.ETHANOL,),
}


class Mode(NamedTuple):
    jet: bool
    """It dispenses from above the liquid, and not at its surface."""
    blow_out: bool
    """Hamilton's "empty tip", as against "part volume"."""


SURFACE_PART, SURFACE_EMPTY, JET_PART, JET_EMPTY = (Mode(*each) for each in product((False, True), repeat=2))


class Load(NamedTuple):
    """How the liquid in the tips was drawn, which is how it must be dispensed."""

    liquid_class: Any
    mode: Mode

    def covers(self, volume_ul: float) -> bool:
        measured = [each for each in self.liquid_class.curve if each > 0]
        return bool(min(measured) <= volume_ul <= max(measured))


class Hamilton(RealRobot):
    liquid_classes: Sequence[str] = tuple(LIQUIDS)
    body_mm = 9
    _find_class: ClassVar[Callable[..., Any]]
    _classes_argument: ClassVar[str]
    _decimals: ClassVar[int]
    """Of a volume in the firmware's commands."""
    _load: Load | None = None

    def prepare(self, job: Job) -> None:
        super().prepare(job)
        for slot, model in self._deck.models.items():
            parts = (model.resource, model.items[0])
            if (
                top := max(each.get_location_wrt(self._deck.resource, z="t").z for each in parts)
            ) > TRAVEL_MM:
                message = (
                    f"The labware in {slot} reaches up to {top:.0f} mm, and tips travel at {TRAVEL_MM} mm."
                )
                raise cannot(message, "Put it on a lower carrier.")

    def _unplugged(self) -> Any:
        async def unsent(*args: Any, **named: Any) -> None:
            """The firmware's replies to pipetting carry no data."""

        backend = copy.copy(self._backend)
        backend.io, backend._write_and_read_command = None, unsent
        backend._tth2tti = dict(backend._tth2tti)
        return backend

    async def _aspirate(self, stroke: Stroke, targets: list[Target], cycles: int = 0) -> None:
        if not stroke.load_ul:
            self._load = None
        load = self._loaded(stroke, stroke.load_ul + stroke.volume_ul)
        mix = standard.Mix(stroke.volume_ul, cycles, load.liquid_class.aspiration_mix_flow_rate)
        await self._move("aspirate", stroke, targets, load, mix if cycles else None)

    async def _dispense(self, stroke: Stroke, targets: list[Target]) -> None:
        load = self._loaded(stroke, stroke.load_ul)
        await self._move("dispense", stroke, at_rim(targets) if load.mode.jet else targets, load)

    async def _mix(self, stroke: Stroke, targets: list[Target]) -> None:
        """The firmware mixes before it aspirates. The last cycle is an ordinary one, to empty the tip."""
        await self._aspirate(stroke, targets, stroke.cycles - 1)
        await self._dispense(replace(stroke, load_ul=stroke.volume_ul), targets)

    def _loaded(self, stroke: Stroke, fullest_ul: float) -> Load:
        self._load = load = self._load or self._choose(stroke, fullest_ul)
        in_parts = abs(stroke.volume_ul - fullest_ul) > 1e-6
        if in_parts and (
            load.mode.blow_out or not (load.covers(stroke.volume_ul) and load.covers(fullest_ul))
        ):
            message = f"The class of what the tips hold cannot {stroke.do} a part of {stroke.volume_ul:g} uL."
            raise cannot(message, "Dispense all of it at once.")
        return load

    def _choose(self, stroke: Stroke, fullest_ul: float) -> Load:
        """A class counts only for the volumes over which its correction was measured."""
        modes = {
            0: (SURFACE_PART, SURFACE_EMPTY, JET_PART, JET_EMPTY),
            1: (SURFACE_EMPTY, JET_EMPTY, SURFACE_PART, JET_PART),
        }.get(len(stroke.parts_ul), (SURFACE_PART, JET_PART))
        tip, name = self._tip, self._job.liquid_class
        for mode, liquid in product(modes, LIQUIDS[name]):
            # The backends look a class up by the tip's brim volume, by which most tips have none.
            found = type(self)._find_class(
                tip.nominal_volume, stroke.channels == HEAD, True, tip.has_filter, liquid, *mode
            )
            if found and all(map(Load(found, mode).covers, (fullest_ul, *stroke.parts_ul))):
                return Load(found, mode)
        tips = f"{tip.nominal_volume:g} uL tips {'with' if tip.has_filter else 'without'} a filter"
        portions = f" in parts of {min(stroke.parts_ul):g} uL" if len(stroke.parts_ul) > 1 else ""
        raise cannot(
            f"PyLabRobot has no Hamilton liquid class for {fullest_ul:g} uL of {name}{portions} in {tips}.",
            "Without one the volume would be wrong. Use other tips"
            + (", or no multi_dispense." if portions else "."),
        )

    async def _move(
        self, verb: str, stroke: Stroke, targets: list[Target], load: Load, mix: Any = None
    ) -> None:
        """The plunger goes to where the class has it for what the tip then holds, so that parts add up."""
        after_ul = round(stroke.load_ul + stroke.volume_ul * (1 if verb == "aspirate" else -1), 6)
        start, end = (
            round(load.liquid_class.compute_corrected_volume(each), self._decimals) if each > 0 else 0
            for each in (stroke.load_ul, after_ul)
        )
        await self._send(verb, targets, abs(end - start), load, mix)

    async def _send(self, verb: str, targets: list[Target], volume_ul: float, load: Load, mix: Any) -> None:
        options = load.mode._asdict() | {
            self._classes_argument: load.liquid_class,
            "disable_volume_correction": True,
        }
        for_each = {name: [value] * len(targets) for name, value in options.items()}
        await self._pipette(verb, targets, volume_ul, mix, **for_each)


class Vantage(Hamilton):
    deck_class = resources.VantageDeck
    _find_class, _classes_argument, _decimals = get_vantage_liquid_class, "hlcs", 2


class Star(Hamilton):
    deck_class = HamiltonSTARDeck
    _find_class, _classes_argument, _decimals = get_star_liquid_class, "hamilton_liquid_classes", 1

    @property
    def pipettes(self) -> str:
        return super().pipettes + (" and a head of 96" if self._backend.head96_installed else "")

    def _has(self, channels: int) -> bool:
        return bool(self._backend.head96_installed) if channels == HEAD else super()._has(channels)

    async def _take_tips(self, stroke: Stroke, spots: list[Any]) -> None:
        if stroke.channels != HEAD:
            await super()._take_tips(stroke, spots)
            return
        tips = [spot.get_tip() for spot in spots]
        self._require_fitting(stroke, 0, tips[0])
        await self._backend.pick_up_tips96(
            standard.PickupTipRack(spots[0].parent, resources.Coordinate.zero(), tips)
        )

    async def _drop_tips(self, stroke: Stroke) -> None:
        if stroke.channels != HEAD:
            await super()._drop_tips(stroke)
            return
        trash = self._deck.resource.get_trash_area96()
        await self._backend.drop_tips96(standard.DropTipRack(trash, resources.Coordinate.zero()))

    async def _send(self, verb: str, targets: list[Target], volume_ul: float, load: Load, mix: Any) -> None:
        if len(targets) != HEAD:
            await super()._send(verb, targets, volume_ul, load, mix)
            return
        draws, values = verb == "aspirate", load.liquid_class
        op = (standard.MultiHeadAspirationPlate if draws else standard.MultiHeadDispensePlate)(
            wells=[each.well for each in targets],
            offset=targets[0].offset,
            liquid_height=targets[0].height_mm,
            tips=[self._tip] * HEAD,
            volume=volume_ul,
            flow_rate=None,
            blow_out_air_volume=None,
            mix=mix,
        )
        # The backend takes these three from the class only if it is given 0, and not its own defaults.
        options: dict[str, Any] = {"transport_air_volume": 0, "swap_speed": 0, "settling_time": 0}
        options |= (
            {"pre_wetting_volume": 0} if draws else {"stop_back_volume": values.dispense_stop_back_volume}
        )
        send = self._backend.aspirate96 if draws else self._backend.dispense96
        await send(op, hlc=values, disable_volume_correction=True, **load.mode._asdict(), **options)
