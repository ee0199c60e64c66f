"""Labware as it physically is: what its wells hold, and how warm they are."""

import math
from dataclasses import dataclass, field

from hardware_mcp.model.labware import Kind, well_name
from hardware_mcp.sim.solubility import dissolvable_mg

ROOM_C = 22.0
TRACE_UL = 1e-6
# Every liquid counts as water.
_J_PER_K_UL, _G_PER_UL = 4.18e-3, 1e-3
_USUAL_TIME_CONSTANT_S = 300.0


@dataclass
class Contents:
    """What a well or a tip holds, by substance. Solids take no room, whether dissolved or not."""

    liquids_ul: dict[str, float] = field(default_factory=dict)
    solids_mg: dict[str, float] = field(default_factory=dict)
    temperature_c: float = ROOM_C

    @property
    def volume_ul(self) -> float:
        return sum(self.liquids_ul.values())

    @property
    def mass_g(self) -> float:
        return self.volume_ul * _G_PER_UL + sum(self.solids_mg.values()) / 1000

    def take(self, volume_ul: float) -> "Contents":
        """Remove that much, or all there is, with its share of the solids."""
        held = self.volume_ul
        share = 0.0 if not held else 1.0 if volume_ul > held - TRACE_UL else volume_ul / held
        taken = Contents(temperature_c=self.temperature_c)
        for mine, theirs in ((self.liquids_ul, taken.liquids_ul), (self.solids_mg, taken.solids_mg)):
            for substance, amount in list(mine.items()) if share else ():
                theirs[substance] = amount * share
                mine[substance] = amount * (1 - share)
                if share == 1:
                    del mine[substance]
        return taken

    def take_clear(self, volume_ul: float) -> "Contents":
        """Through a filter: what does not dissolve at its present temperature stays behind."""
        excess = {
            solid: max(0.0, mass_mg - dissolvable_mg(solid, self.liquids_ul, self.temperature_c))
            for solid, mass_mg in self.solids_mg.items()
        }
        self.solids_mg = {solid: mass_mg - excess[solid] for solid, mass_mg in self.solids_mg.items()}
        taken = self.take(volume_ul)
        self.add(Contents(solids_mg={solid: mass_mg for solid, mass_mg in excess.items() if mass_mg}))
        return taken

    def add(self, other: "Contents") -> None:
        if total := self.volume_ul + other.volume_ul:
            self.temperature_c += (other.temperature_c - self.temperature_c) * other.volume_ul / total
        for mine, theirs in ((self.liquids_ul, other.liquids_ul), (self.solids_mg, other.solids_mg)):
            for substance, amount in theirs.items():
                mine[substance] = mine.get(substance, 0.0) + amount

    def to_json(self) -> dict[str, float | dict[str, float]]:
        return {"volume_ul": round(self.volume_ul, 6), **vars(self)}


@dataclass
class Tip:
    capacity_ul: float
    contents: Contents = field(default_factory=Contents)


@dataclass(eq=False)
class Labware:
    barcode: str
    kind: Kind
    slot: str | None = None
    """None: off the bench, or on the floor."""
    lid: bool = False
    seal: str | None = None
    wells: dict[str, Contents] = field(default_factory=dict)
    """Those that have been used."""
    tips: set[str] = field(default_factory=set)
    temperature_c: float = ROOM_C
    """Of a well that was never used."""

    @property
    def open(self) -> bool:
        return not self.lid and self.seal is None

    @property
    def mass_g(self) -> float:
        """Of the contents alone."""
        return sum(each.mass_g for each in self.wells.values())

    def well(self, name: str | None = None) -> Contents:
        return self.wells.setdefault(well_name(self.kind, name), Contents(temperature_c=self.temperature_c))

    def follow(self, ambient_c: float, seconds: float) -> None:
        """Let time pass in a slot at that temperature."""
        self.temperature_c = self._after(self.temperature_c, 0, ambient_c, seconds)
        for well in self.wells.values():
            well.temperature_c = self._after(well.temperature_c, well.volume_ul, ambient_c, seconds)

    def _after(self, start_c: float, volume_ul: float, ambient_c: float, seconds: float) -> float:
        lag_s = self.kind.time_constant_s or _USUAL_TIME_CONSTANT_S
        if vessel := self.kind.heat_capacity_j_per_k:
            # The kind's figure is for a half-full vessel, and the lag grows with the heat capacity.
            lag_s *= (vessel + volume_ul * _J_PER_K_UL) / (vessel + self.kind.capacity_ul / 2 * _J_PER_K_UL)
        return ambient_c + (start_c - ambient_c) * math.exp(-seconds / lag_s)

    def to_json(self) -> dict[str, object]:
        return {
            "slot": self.slot,
            "lid": self.lid,
            "seal": self.seal,
            "tips_left": len(self.tips),
            "wells": {
                name: well.to_json() for name, well in self.wells.items() if well.liquids_ul or well.solids_mg
            },
        }
