"""What the single strokes of a pipette change: its tips, and the well under each of its channels."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any, ParamSpec

from hardware_mcp.model.errors import Refused, listed
from hardware_mcp.model.handling import HandlingStep
from hardware_mcp.model.inventory import InventoryState, InventoryStep, Key, Labware, Tip, Well, key, tip_key
from hardware_mcp.model.labware import Kind, position, well_name
from hardware_mcp.model.pipettes import Pipette
from hardware_mcp.model.policy import Arguments, DevicePolicy, LabPolicy
from hardware_mcp.safety.channels import wells_under
from hardware_mcp.safety.inventory_transaction import Caution, step_on, ul, unmet
from hardware_mcp.safety.labware_handling import LabwareHandling, amount_of, require_open, require_volume
from hardware_mcp.safety.liquids import SLACK_UL, exact, poured, split
from hardware_mcp.safety.tips import TipSupply, Tool, first_free, fits, spot

P = ParamSpec("P")
_MOST_RESIDUES = 100


class PipetteHandling(LabwareHandling):
    """A step names the well of the first channel, and all channels that carry a tip follow it."""

    def __init__(
        self,
        inventory: InventoryState,
        lab: LabPolicy,
        locks: Mapping[Key, str],
        device: DevicePolicy,
        args: Arguments,
        only: Collection[int] | None,
    ) -> None:
        super().__init__(inventory, lab, locks, device)
        self._args, self._only, self._strokes = args, only, 0
        self._in_use: list[int] | None = None
        self._carried_into: dict[str, dict[str, None]] = {}
        self._drawn_from: dict[str, dict[str, None]] = {}
        """By well, what a used tip has brought there as it dispensed, and as it drew."""
        self._drawn_low: dict[str, None] = {}

    def stroke(
        self, verb: Callable[P, InventoryStep | list[InventoryStep]], *args: P.args, **named: P.kwargs
    ) -> None:
        """Does it and lists its steps, unless it is one that does not count."""
        self._strokes += 1
        if self._only is None or self._strokes in self._only:
            done = verb(*args, **named)
            steps = done if isinstance(done, list) else [done]
            self.change.steps += steps
            self.change.strokes += [self._strokes] * len(steps)

    def take_tip(self, step: HandlingStep) -> list[InventoryStep]:
        """The action's arguments `pipette`, `channels` and `volume_ul` choose, if it has them."""
        numbered = self._pipettes()
        count = int(self._args.get("channels") or min(each.fewest_channels for each in numbered.values()))
        able = [n for n, each in numbered.items() if each.fewest_channels <= count <= each.channels]
        if not able:
            message = f"{self._device.name} has no such pipette that works with {count} tips."
            raise unmet(message, "`describe` lists its pipettes.")
        able.sort(key=lambda number: numbered[number].channels)
        if step.at:
            rack = self._in(self._reach(step.at))
            number = next((n for n in able if fits(numbered[n], rack.kind)), able[0])
            return self._take(number, count, rack.barcode, step.well)
        supply, volume_ul = (
            TipSupply({n: numbered[n] for n in able}, self._racks()),
            self._args.get("volume_ul"),
        )
        tools = supply.tools
        if isinstance(volume_ul, int | float):
            tools = sorted(tools, key=lambda tool: (not tool.moves(volume_ul), tool.capacity_ul))
        for tool in tools:
            if found := supply.find(tool, count):
                return self._take(tool.number, count, found[0].barcode, step.well)
        wanted = "a tip" if count == 1 else f"{count} tips side by side"
        raise unmet(f"{self._device.name} has no open rack with {wanted} left.", "Have a full rack loaded.")

    def drop_tip(self, step: HandlingStep) -> list[InventoryStep]:
        return self._drop(empty=step.empty is not False)

    def aspirate(self, step: HandlingStep) -> list[InventoryStep]:
        return self._aspirate(*self._open_well(step.at, step.well), amount_of(step.volume_ul))

    def dispense(self, step: HandlingStep) -> list[InventoryStep]:
        return self._dispense(*self._open_well(step.at, step.well), amount_of(step.volume_ul))

    def mix(self, step: HandlingStep) -> list[InventoryStep]:
        cycles = int(amount_of(1 if step.count is None else step.count))
        return self._mix(*self._open_well(step.at, step.well), amount_of(step.volume_ul), cycles)

    def note_cautions(self) -> None:
        hint = "Take a new tip first: new_tip `always` does so for each well."
        for wells, verb in ((self._drawn_from, "draws from"), (self._carried_into, "dispenses into")):
            if wells:
                names = listed(dict.fromkeys(name for each in wells.values() for name in each))
                message = f"Carry-over: a tip that has been in {names} {verb} {listed(wells)}."
                self.change.cautions.append(Caution("carry_over", message, hint))
        if self._drawn_low:
            message = f"So little would be left in {listed(self._drawn_low)} that the tip may draw air."
            self.change.cautions.append(Caution("dead_volume", message, "Load more than will be drawn."))

    def _rack_kind(self, rack: Labware) -> Kind:
        if (kind := self.kind(rack)).form != "tip_rack":
            raise unmet(f"{rack.barcode} is a {kind.form}, not a rack of tips.", "Name a rack of tips.")
        return kind

    def _take(self, number: int, count: int, barcode: str, first: str | None) -> list[InventoryStep]:
        rack = self._in(self._reach(self.labware(barcode).slot))
        kind = self._rack_kind(rack)
        if not fits(self._device.pipettes[number - 1], rack.kind):
            raise unmet(f"The tips of {rack.barcode} do not fit pipette {number}.", "Name another rack.")
        start = first_free(kind, rack.tips_taken, count)
        if first is not None:
            row, column = position(well_name(kind, first)) or (0, 0)
            start = column * kind.rows + row
        if self._channels_in_use():
            raise self._carries_a_tip()
        require_open(rack)
        # With all before it taken, the first free tips are those from there on, if they are there at all.
        if start is None or first_free(kind, rack.tips_taken | (1 << start) - 1, count) != start:
            wanted = "no tip" if count == 1 else f"no {count} tips side by side"
            where = "left" if first is None else f"in {first}"
            raise unmet(f"{rack.barcode} has {wanted} {where}.", "Take another, or have a full rack loaded.")
        self.update(rack, tips_taken=rack.tips_taken | (1 << count) - 1 << start)
        base = self._device.channels.index((number, 1))
        self._in_use = list(range(base, base + count))
        steps = []
        for offset, channel in enumerate(self._in_use):
            self._wear(channel, Tip(rack.kind))
            well = spot(kind, start + offset)
            steps.append(step_on(rack, "take_tip", kind=rack.kind, well=well, **self._by(channel)))
        return steps

    def _drop(self, *, empty: bool) -> list[InventoryStep]:
        steps = []
        for channel, tip in self._tips():
            if tip.load.volume_ul and empty:
                raise unmet(f"The tip still holds {ul(tip.load.volume_ul)}.", "Dispense that first.")
            self._wear(channel, None)
            held = {"volume_ul": float(tip.load.volume_ul), "samples": tip.load.samples}
            steps.append(InventoryStep.model_validate({"do": "drop_tip", **held, **self._by(channel)}))
        self._in_use = []
        return steps

    def _aspirate(
        self, labware: Labware, first: str, amount: float, *, kept: bool = True
    ) -> list[InventoryStep]:
        """What is not `kept` goes to waste, so it does no harm if less comes along than was asked for."""
        steps, kind, volume = [], self.kind(labware), exact(amount)
        for channel, tip, well in self._dipped(labware, first, volume, fills=True):
            name, before = f"{labware.barcode}:{well}", self.well(labware, well)
            drawn = self._draw(labware, well, volume)
            if kept:
                self._require_above_dead_volume(name, kind, before.volume_ul - volume)
            residue = _wetted(tip, name, before, self._drawn_from)
            sources = tuple(dict.fromkeys((*tip.sources, name)))
            self._wear(channel, Tip(tip.kind, poured(tip.load, drawn), sources, residue, name))
            details = self._details(labware, before, volume, channel)
            steps.append(step_on(labware, "aspirate", well=well, samples=drawn.samples, **details))
        return steps

    def _dispense(self, labware: Labware, first: str, amount: float) -> list[InventoryStep]:
        steps, volume, is_waste = [], exact(amount), self.kind(labware).form == "waste"
        for channel, tip, well in self._dipped(labware, first, volume, fills=False):
            require_volume("The tip", tip.load, volume)
            dispensed, left = split(tip.load, volume)
            details = self._details(labware, self.well(labware, well), volume, channel)
            steps.append(self.pour(labware, well, dispensed, "dispense", sources=[*tip.sources], **details))
            residue, name = tip.residue, f"{labware.barcode}:{well}"
            if not is_waste:
                residue = _wetted(tip, name, self.well(labware, well), self._carried_into)
            load, sources = (left, tip.sources) if left.volume_ul else (Well(), ())
            self._wear(channel, Tip(tip.kind, load, sources, residue, tip.last_source))
        return steps

    def _mix(self, labware: Labware, first: str, amount: float, cycles: int) -> list[InventoryStep]:
        steps, volume = [], exact(amount)
        dipped = list(self._dipped(labware, first, volume, fills=True))
        wells = [well for _, _, well in dipped]
        for channel, tip, well in dipped:
            name, held = f"{labware.barcode}:{well}", self.well(labware, well)
            if tip.load.volume_ul:
                raise unmet(f"The tip still holds {ul(tip.load.volume_ul)}.", "Dispense that before mixing.")
            require_volume(name, held, volume * wells.count(well))
            # It ends as it was, but is uncertain should the mixing break off.
            self.set_well(labware, well, held)
            self._wear(channel, replace(tip, residue=_wetted(tip, name, held, self._drawn_from)))
            details = self._details(labware, held, volume, channel)
            steps.append(step_on(labware, "mix", well=well, cycles=cycles, samples=held.samples, **details))
        return steps

    def _dipped(
        self, labware: Labware, first: str, volume: Decimal, *, fills: bool
    ) -> Iterator[tuple[int, Tip, str]]:
        """Each channel with its tip and its well, if they can move that volume."""
        tips = self._tips()
        wells = wells_under(self.kind(labware), first, len(tips))
        if wells is None:
            message = f"From {first} on, {labware.barcode} has no wells for {len(tips)} channels."
            raise unmet(message, "Name the well of the first channel, or take fewer tips.")
        tool = self._tool(*tips[0])
        for (channel, tip), well in zip(tips, wells, strict=True):
            load = tip.load.volume_ul
            if fills and load + volume > exact(tool.most_ul) + SLACK_UL:
                message = f"The tip holds {ul(load)} of at most {ul(tool.most_ul)}, not {ul(volume)} more."
                raise unmet(message, "Use a larger tip, or several smaller volumes.")
            if 0 < volume < tool.least_ul - 1e-9 and (fills or volume < load):
                message = f"With {tip.kind} it moves no less than {tool.least_ul:.3g} uL, not {ul(volume)}."
                raise unmet(message, "Use a smaller tip or pipette.")
            yield channel, tip, well

    def _require_above_dead_volume(self, name: str, kind: Kind, left_ul: Decimal) -> None:
        if (dead_ul := kind.dead_volume_ul) is None:
            if max(float(left_ul), 0) < kind.estimated_dead_ul:
                self._drawn_low[name] = None
        elif left_ul < exact(dead_ul) - SLACK_UL:
            message = f"{ul(left_ul)} would be left in {name}, less than its dead volume of {ul(dead_ul)}."
            raise unmet(message, "Take less, or fill it first.")

    def _details(self, labware: Labware, before: Well, volume: Decimal, channel: int) -> dict[str, Any]:
        amounts = {"volume_ul": float(volume), "held_ul": float(before.volume_ul)}
        return {"kind": labware.kind, **amounts, **self._by(channel)}

    def _by(self, channel: int) -> dict[str, int]:
        if not self._device.card.pipettes:
            return {"stroke": self._strokes}
        pipette, number = self._device.channels[channel]
        return {"stroke": self._strokes, "pipette": pipette, "channel": number}

    def _pipettes(self) -> dict[int, Pipette]:
        """By number, those that the request allows."""
        numbered, asked = dict(enumerate(self._device.pipettes, 1)), self._args.get("pipette")
        if asked is not None and asked not in numbered:
            raise unmet(f"{self._device.name} has no pipette {asked}.", f"Valid: 1 to {len(numbered)}.")
        return {number: each for number, each in numbered.items() if asked in (None, number)}

    def _tool(self, channel: int, tip: Tip) -> Tool:
        number = self._device.channels[channel][0]
        capacity_ul = self.kind(Labware("The tip", tip.kind)).capacity_ul
        return Tool(number, self._device.pipettes[number - 1], tip.kind, capacity_ul)

    def _racks(self) -> Iterator[tuple[Labware, Kind]]:
        """Only one from which tips are taken is relied on."""
        for slot in self._own_slots():
            occupant = self.peek(key("slot", slot.name))
            rack = occupant and self.peek(key("labware", occupant.barcode))
            if rack and (kind := self.lab.kinds.get(rack.kind)) and kind.form == "tip_rack":
                yield rack, kind

    def _channels_in_use(self) -> list[int]:
        if self._in_use is None:
            channels = range(len(self._device.channels))
            self._in_use = [each for each in channels if self.read(tip_key(self._device.name, each))]
        return self._in_use

    def _tips(self) -> list[tuple[int, Tip]]:
        if not self._channels_in_use():
            raise unmet(f"{self._device.name} carries no tip.", "Pick one up first.")
        return [(each, self.peek(tip_key(self._device.name, each))) for each in self._channels_in_use()]

    def _carries_a_tip(self) -> Refused:
        name = self._device.name
        hint = f"Invoke discard_tip, or take it off by hand and run `hwmcp inventory stock {name}/tip 0`."
        return unmet(f"{name} already carries a tip.", hint)

    def _wear(self, channel: int, tip: Tip | None) -> None:
        self.write(tip_key(self._device.name, channel), tip)


def _wetted(tip: Tip, name: str, well: Well, carried: dict[str, dict[str, None]]) -> tuple[str, ...]:
    """The tip's residue once it has been in the well. What it brings there is noted in `carried`."""
    held = dict.fromkeys([*well.samples, *(each.substance for each in well.contents if each.substance)])
    foreign = [each for each in tip.residue if each not in held]
    if foreign:
        carried.setdefault(name, {}).update(dict.fromkeys(foreign))
    return (*foreign[-_MOST_RESIDUES:], *list(held)[-_MOST_RESIDUES:])
