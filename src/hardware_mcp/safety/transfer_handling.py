"""The step `pipette`: a whole transfer between wells, worked out as the strokes that it takes."""

from collections.abc import Iterator, Sequence
from typing import get_args

from hardware_mcp.model.errors import invalid, quoted, suggest
from hardware_mcp.model.handling import HandlingStep
from hardware_mcp.model.labware import Kind, well_name
from hardware_mcp.model.pipettes import Mix, Move, NewTip
from hardware_mcp.safety.inventory_transaction import ul, unmet
from hardware_mcp.safety.labware_handling import amount_of, require_open
from hardware_mcp.safety.liquids import exact
from hardware_mcp.safety.pipette_handling import PipetteHandling
from hardware_mcp.safety.request import ceiling
from hardware_mcp.safety.stock import shortages
from hardware_mcp.safety.strokes import Mounted, Stroke, plan_strokes, require_tips
from hardware_mcp.safety.tips import TipSupply
from hardware_mcp.safety.wells import rounds

USUAL_CYCLES = 3


class TransferHandling(PipetteHandling):
    """It reads its options from the action's arguments, by their names in the type LiquidHandler."""

    def pipette(self, step: HandlingStep) -> None:
        moves, multi_dispense = self._moves(step), bool(self._args.get("multi_dispense"))
        new_tip = tip_policy(self._args.get("new_tip"), multi_dispense, mixes=bool(moves[0].mix_after))
        supply, mounted = self.tip_supply(), self._mounted(new_tip)
        strokes = list(plan_strokes(moves, self._kind_of, supply, new_tip, multi_dispense, mounted))
        for refusal in shortages(moves, self._held_ul, self._kind_of):
            raise refusal
        require_tips(strokes, supply, self._device.name)
        has_tips = mounted is not None
        shared_ul = ceiling(self._device, "transfer.volume_ul", "aspirate.volume_ul") if multi_dispense else 0
        for draw in _draws(strokes, shared_ul):
            if tips := draw[0].tips:
                if has_tips:
                    self.stroke(self._drop, empty=False)
                self.stroke(self._take, draw[0].tool.number, len(draw[0].moves), *tips)
            self._carry([stroke.moves[0] for stroke in draw])
            has_tips = True
        if not self._args.get("keep_tip"):
            self.stroke(self._drop, empty=False)

    def tip_supply(self) -> TipSupply:
        """As far as the arguments `tips` and `pipette` allow."""
        racks = list(self._racks())
        if (named := self._args.get("tips")) is not None:
            rack = self._in(self._reach(str(named)))
            racks = [(rack, self._rack_kind(rack))]
            require_open(rack)
        return TipSupply(self._pipettes(), racks)

    def _carry(self, moves: list[Move]) -> None:
        """One draw, and its dispenses. Each move is that of the first channel."""
        first = moves[0]
        source = self.labware(first.source), first.source_well
        destination = self.labware(first.destination) if first.destination else None
        if first.mix_before:
            self.stroke(self._mix, *source, *first.mix_before)
        kept = destination is not None and self.kind(destination).form != "waste"
        self.stroke(self._aspirate, *source, float(exact(first.volume_ul) * len(moves)), kept=kept)
        if destination is None:
            return
        for move in moves:
            self.stroke(self._dispense, destination, move.destination_well, move.volume_ul)
            if move.mix_after:
                self.stroke(self._mix, destination, move.destination_well, *move.mix_after)

    def _moves(self, step: HandlingStep) -> list[Move]:
        source = self._in(self._reach(step.at))
        target = self._in(self._reach(step.to)) if step.to else None
        written = {"source_well": step.well, "destination_well": step.to_well}
        mixes = self._mixing("mix_before"), self._mixing("mix_after")
        moves = []
        for pair in rounds(list(written), {name: text for name, text in written.items() if text is not None}):
            start, end = (str(pair[name]) if name in pair else None for name in written)
            start = well_name(self.kind(source), start, source.barcode)
            end = well_name(self.kind(target), end, target.barcode) if target else ""
            ends = source.barcode, start, target.barcode if target else None, end
            moves.append(Move(*ends, amount_of(step.volume_ul), None, *mixes))
        for labware in filter(None, (source, target)):
            require_open(labware)
        return moves

    def _mixing(self, name: str) -> Mix | None:
        volume, cycles = self._args.get(f"{name}_ul"), self._args.get(f"{name}_cycles")
        if volume is None and cycles is not None:
            raise invalid(f"{name}_cycles needs {name}_ul.", "Give both.")
        return None if volume is None else Mix(amount_of(volume), int(amount_of(cycles or USUAL_CYCLES)))

    def _mounted(self, new_tip: NewTip) -> Mounted | None:
        if not self._channels_in_use():
            return None
        tips = self._tips()
        if new_tip == "always":
            raise self._carries_a_tip()
        if held_ul := max(tip.load.volume_ul for _, tip in tips):
            raise unmet(f"The tip still holds {ul(held_ul)}.", self._carries_a_tip().hint)
        return Mounted(self._tool(*tips[0]), tuple(tip.last_source for _, tip in tips))

    def _held_ul(self, barcode: str, well: str) -> float:
        return float(self.well(self.labware(barcode), well).volume_ul)

    def _kind_of(self, barcode: str) -> Kind:
        return self.kind(self.labware(barcode))


def tip_policy(asked: object, multi_dispense: bool, *, mixes: bool) -> NewTip:
    """`mixes` is whether it mixes after dispensing."""
    if multi_dispense and (asked == "always" or mixes):
        message = "multi_dispense goes from well to well with a filled tip, which cannot be changed or mix."
        raise invalid(message, "Leave out multi_dispense, or else new_tip and mix_after.")
    policies: tuple[NewTip, ...] = get_args(NewTip)
    for policy in policies:
        if policy == (asked or ("per_source" if multi_dispense else "always")):
            return policy
    raise invalid(f"new_tip cannot be {quoted(asked)}.", suggest(str(asked), policies))


def _draws(strokes: Sequence[Stroke], most_ul: float) -> Iterator[list[Stroke]]:
    """The strokes that share one draw: as many from the same wells as the tips hold, up to `most_ul`."""
    draw: list[Stroke] = []
    for stroke in strokes:
        fits = stroke.moves[0].volume_ul * (len(draw) + 1) <= min(stroke.tool.most_ul, most_ul) + 1e-9
        filled = {f"{move.destination}:{move.destination_well}" for last in draw[-1:] for move in last.moves}
        same_liquid = draw and stroke.sources == draw[0].sources and filled.isdisjoint(stroke.sources)
        if draw and (stroke.fresh or not (fits and same_liquid)):
            yield draw
            draw = []
        draw.append(stroke)
    yield draw
