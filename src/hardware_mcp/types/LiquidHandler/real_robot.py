"""A robot behind any PyLabRobot backend. Subclasses know what one make can do.

The backend is called directly, since PyLabRobot's `LiquidHandler` would be a second inventory of tips and
volumes. An action is first rehearsed on a copy of the backend that has no wire, so that whatever the backend
would reject in its middle is refused before anything moves.
"""

import asyncio
import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar
from unittest.mock import AsyncMock

from pylabrobot import resources
from pylabrobot.liquid_handling import LiquidHandler, standard
from pylabrobot.liquid_handling.channel_positioning import compute_channel_offsets

from hardware_mcp.driver import Refused

from .deck import Deck
from .strokes import Job, Stroke, cannot, unconfirmed_tips
from .tip_positions import Target, at_rim, dipped, spread

HEAD = 96


class RealRobot:
    deck_class: ClassVar[type] = resources.Deck
    liquid_classes: Sequence[str] = ("water",)
    multi_dispense = True
    body_mm: ClassVar[float] = math.inf
    """The narrowest well into which the pipette is known to follow its tip, however deep."""

    def __init__(self, backend: Any, deck: Deck, channel: int | None) -> None:
        if channel is not None and (type(channel) is not int or channel < 0):
            raise ValueError(f"settings.channel is {channel!r}. Channels are numbered from 0.")
        self.backend = type(backend).__name__
        self._backend, self._deck, self._channel = backend, deck, channel
        self._machine: Any = LiquidHandler(backend, deck.resource)
        self._job = Job((), {}, (), (), "water")
        self._tip: Any = None
        """One of those that are on."""

    @cached_property
    def _run(self) -> Callable[..., Any]:
        return asyncio.new_event_loop().run_until_complete

    @property
    def initialised(self) -> bool:
        return bool(self._machine.setup_finished)

    @property
    def pipettes(self) -> str:
        return f"{self._backend.num_channels} channels"

    def initialise(self) -> None:
        self._run(self._machine.setup())

    def close(self) -> None:
        if self.initialised:
            self._run(self._machine.stop())

    def prepare(self, job: Job) -> None:
        self._job = job
        if job.liquid_class not in self.liquid_classes:
            message = f"{self.backend} has no liquid class for {job.liquid_class}."
            raise cannot(message, f"It has: {', '.join(self.liquid_classes)}.")
        self._check_pipettes()
        try:
            self._deck.arrange(job.slots, {stroke.slot for stroke in job.strokes})
        except (AssertionError, AttributeError, NotImplementedError, TypeError, ValueError) as error:
            raise cannot(str(error), "Correct connection.yaml, or move the labware.") from None
        if not job.tips:
            self._tip = None
        elif self._tip is None:
            raise unconfirmed_tips()
        self._require_headroom()
        self._rehearse()

    def perform(self, stroke: Stroke) -> None:
        self._run(self._perform(stroke))

    def _check_pipettes(self) -> None:
        for channels in [each["channels"] for each in self._job.pipettes] or [1]:
            if not self._has(channels):
                message = f"The unit's files ask for a pipette of {channels} channels, which it cannot use."
                raise cannot(message, f"It has {self.pipettes}. Correct `pipettes` in instance.md.")

    def _has(self, channels: int) -> bool:
        return channels != HEAD and self._channels(channels)[-1] < self._backend.num_channels

    def _channels(self, count: int) -> list[int]:
        first = self._channel or 0
        return list(range(first, first + count))

    def _is_rigid(self, stroke: Stroke) -> bool:
        return stroke.channels == HEAD

    def _travel_mm(self) -> float | None:
        """The height at which the ends of the tips cross the deck, if that is fixed and known."""
        return None

    def _require_headroom(self) -> None:
        if (travel_mm := self._travel_mm()) is None:
            return
        for slot, top_mm in self._deck.tops_mm(self._job.slots).items():
            if top_mm > travel_mm:
                message = (
                    f"The labware in {slot} may reach {top_mm:.0f} mm, and tips travel at {travel_mm:g} mm."
                )
                raise cannot(
                    message, "Put it on a lower carrier, or give its kind the product's measurements."
                )

    def _rehearse(self) -> None:
        rehearsal = copy.copy(self)
        rehearsal._backend = self._unplugged()
        for stroke in self._job.strokes:
            try:
                rehearsal.perform(stroke)
            except Refused:
                raise
            except Exception as error:
                message = f"{self.backend} cannot {stroke.do} at {stroke.where}: {error}"[:500]
                raise cannot(message, "Nothing has moved. Change the volume, the tips or the deck.") from None

    def _unplugged(self) -> Any:
        """A backend that works out every command, and can send none."""
        return AsyncMock(can_pick_up_tip=self._backend.can_pick_up_tip)

    async def _perform(self, stroke: Stroke) -> None:
        if stroke.do == "drop_tip":
            await self._drop_tips(stroke)
            self._tip = None
            return
        model = self._deck.models[stroke.slot]
        targets = spread(stroke, [model.item(well) for well in stroke.wells], rigid=self._is_rigid(stroke))
        if stroke.do == "take_tip":
            await self._take_tips(stroke, [each.well for each in targets])
            self._tip = targets[0].well.get_tip()
            return
        if stroke.do != "dispense" and stroke.load_ul + stroke.volume_ul > self._tip.maximal_volume:
            message = f"The tips hold {self._tip.maximal_volume:g} uL, which is less than their kind says."
            raise cannot(message, "Correct settings.labware in connection.yaml.")
        step = {"aspirate": self._aspirate, "dispense": self._dispense, "mix": self._mix}[stroke.do]
        await step(stroke, self._at_depth(stroke, targets))

    def _at_depth(self, stroke: Stroke, targets: list[Target]) -> list[Target]:
        labware = self._job.slots[stroke.slot] or {}
        if stroke.do == "dispense" and labware["form"] == "waste":
            return at_rim(targets)
        rigid, well = self._is_rigid(stroke), targets[0].well
        is_wide = min(well.get_size_x(), well.get_size_y()) >= self.body_mm
        entry_mm = self._deck.models[stroke.slot].settings.get("entry_mm", math.inf if is_wide else 0)
        return dipped(stroke, targets, self._tip, rigid=rigid, entry_mm=0 if rigid else entry_mm)

    async def _take_tips(self, stroke: Stroke, spots: list[Any]) -> None:
        channels = self._channels(len(spots))
        self._require_fitting(stroke, channels[0], spots[0].get_tip())
        ops = [standard.Pickup(spot, resources.Coordinate.zero(), spot.get_tip()) for spot in spots]
        await self._backend.pick_up_tips(ops=ops, use_channels=channels)

    def _require_fitting(self, stroke: Stroke, channel: int, tip: Any) -> None:
        if not self._backend.can_pick_up_tip(channel, tip):
            hint = (
                "Load the maker's own tips. `tips` of a pipette in instance.md lists the kinds that fit it."
            )
            raise cannot(f"The tips of {stroke.barcode} do not fit the pipette.", hint)

    async def _drop_tips(self, stroke: Stroke) -> None:
        trash = self._deck.resource.get_trash_area()
        offsets = compute_channel_offsets(trash, stroke.channels, "tight")
        ops = [standard.Drop(trash, offset, self._tip) for offset in offsets]
        await self._backend.drop_tips(ops=ops, use_channels=self._channels(len(ops)))

    async def _aspirate(self, stroke: Stroke, targets: list[Target]) -> None:
        await self._pipette("aspirate", targets, stroke.volume_ul)

    async def _dispense(self, stroke: Stroke, targets: list[Target]) -> None:
        await self._pipette("dispense", targets, stroke.volume_ul)

    async def _mix(self, stroke: Stroke, targets: list[Target]) -> None:
        for _ in range(stroke.cycles):
            await self._aspirate(stroke, targets)
            await self._dispense(replace(stroke, load_ul=stroke.volume_ul), targets)

    async def _pipette(
        self, verb: str, targets: Sequence[Target], volume_ul: float, mix: Any = None, **options: Any
    ) -> None:
        op = standard.SingleChannelAspiration if verb == "aspirate" else standard.SingleChannelDispense
        same = {
            "tip": self._tip,
            "volume": volume_ul,
            "flow_rate": None,
            "blow_out_air_volume": None,
            "mix": mix,
        }
        ops = [
            op(resource=well, offset=offset, liquid_height=height, **same) for well, offset, height in targets
        ]
        await getattr(self._backend, verb)(ops=ops, use_channels=self._channels(len(ops)), **options)
