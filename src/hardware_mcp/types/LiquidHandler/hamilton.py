"""The Hamilton STAR and Vantage: volumes by their liquid classes, and the STAR's head of 96."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from pylabrobot import resources
from pylabrobot.liquid_handling import standard
from pylabrobot.liquid_handling.liquid_classes.hamilton import star, vantage
from pylabrobot.resources.hamilton import HamiltonSTARDeck

from .hamilton_classes import (
    JET_EMPTY,
    JET_PART,
    LIQUIDS,
    SURFACE_EMPTY,
    SURFACE_PART,
    Mode,
    classes_for,
    covers,
)
from .real_robot import HEAD, RealRobot
from .strokes import Stroke, cannot
from .tip_positions import PITCH_MM, Target, at_rim

TRAVEL_MM = 245


class Load(NamedTuple):
    """How the liquid in the tips was drawn, which is how it must be dispensed."""

    liquid_class: Any
    mode: Mode
    correction: float = 1
    """How many microlitres the plunger moves for each one of liquid."""


class Hamilton(RealRobot):
    liquid_classes: Sequence[str] = tuple(LIQUIDS)
    body_mm = PITCH_MM
    _table: ClassVar[ModuleType]
    _decimals: ClassVar[int]
    """Of a volume in the firmware's commands."""
    _load: Load | None = None

    def _travel_mm(self) -> float:
        return TRAVEL_MM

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
        if in_parts and (load.mode.blow_out or not covers(load.liquid_class, stroke.volume_ul, fullest_ul)):
            message = f"The class of what the tips hold cannot {stroke.do} a part of {stroke.volume_ul:g} uL."
            raise cannot(message, "Dispense all of it at once.")
        return load

    def _choose(self, stroke: Stroke, fullest_ul: float) -> Load:
        tip = self._tip
        if load := self._find(stroke, fullest_ul, tip):
            return load
        racks = [
            labware["barcode"]
            for slot, model in self._deck.models.items()
            if (labware := self._job.slots[slot])
            and labware["form"] == "tip_rack"
            and self._find(stroke, fullest_ul, model.items[0].get_tip())
        ]
        tips = f"{tip.nominal_volume:g} uL tips {'with' if tip.has_filter else 'without'} a filter"
        portions = f" in parts of {min(stroke.parts_ul):g} uL" if len(stroke.parts_ul) > 1 else ""
        what = f"{fullest_ul:g} uL of {self._job.liquid_class}{portions}"
        raise cannot(
            f"PyLabRobot has no Hamilton liquid class for {what} in these {tips}.",
            "Without one the volume would be wrong. "
            + (f"Name {' or '.join(racks)} as `tips`" if racks else "Load other tips")
            + (", or use no multi_dispense." if portions else "."),
        )

    def _find(self, stroke: Stroke, fullest_ul: float, tip: Any) -> Load | None:
        modes = {
            0: (SURFACE_PART, SURFACE_EMPTY, JET_PART, JET_EMPTY),
            1: (SURFACE_EMPTY, JET_EMPTY, SURFACE_PART, JET_PART),
        }.get(len(stroke.parts_ul), (SURFACE_PART, JET_PART))
        head_ul = self._job.pipettes[stroke.pipette or 0]["max_ul"] if stroke.channels == HEAD else None
        for found, mode in classes_for(self._table, tip, head_ul, self._job.liquid_class, modes):
            if covers(found, fullest_ul, *stroke.parts_ul) and self._can_send(found):
                return Load(found, mode)
        return None

    def _can_send(self, liquid_class: Any) -> bool:
        return True

    async def _move(
        self, verb: str, stroke: Stroke, targets: list[Target], load: Load, mix: Any = None
    ) -> None:
        """The class corrects the whole draw. Its parts share that alike, and so add up to it."""
        start_ul = round(stroke.load_ul * load.correction, self._decimals)
        after_ul = stroke.load_ul + stroke.volume_ul * (1 if verb == "aspirate" else -1)
        if verb == "aspirate":
            parts = len(stroke.parts_ul) or 1
            part_ul = round(load.liquid_class.compute_corrected_volume(after_ul) / parts, self._decimals)
            load = self._load = load._replace(correction=part_ul * parts / after_ul)
        end_ul = round(after_ul * load.correction, self._decimals)
        await self._send(verb, targets, round(abs(end_ul - start_ul), self._decimals), load, mix)

    async def _send(self, verb: str, targets: list[Target], volume_ul: float, load: Load, mix: Any) -> None:
        options = self._options(verb, load.liquid_class) | load.mode._asdict()
        options["disable_volume_correction"] = True
        for_each = {name: [value] * len(targets) for name, value in options.items()}
        await self._pipette(verb, targets, volume_ul, mix, **for_each)

    def _options(self, verb: str, liquid_class: Any) -> dict[str, Any]:
        return {"hamilton_liquid_classes": liquid_class}


class Vantage(Hamilton):
    deck_class = resources.VantageDeck
    _table, _decimals = vantage, 2

    def _can_send(self, liquid_class: Any) -> bool:
        """PyLabRobot sends a stop-back volume in 0.01 uL, and says that the firmware takes it in 0.1 uL."""
        return not liquid_class.dispense_stop_back_volume

    def _options(self, verb: str, liquid_class: Any) -> dict[str, Any]:
        """The backend does not take these from the class."""
        phase = "aspiration" if verb == "aspirate" else "dispense"
        names = ("swap_speed", "settling_time")
        return {"hlcs": liquid_class} | {name: getattr(liquid_class, f"{phase}_{name}") for name in names}


class Star(Hamilton):
    deck_class = HamiltonSTARDeck
    _table, _decimals = star, 1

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
