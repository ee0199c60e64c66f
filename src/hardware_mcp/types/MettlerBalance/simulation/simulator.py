"""An analytical balance of 220 g by 0.1 mg, on the wire."""

from typing import Literal

from hardware_mcp.sim import LineSimulator

CAPACITY_G = 220
ZERO_RANGE_G = 20


class MettlerBalance(LineSimulator):
    load_g: float = 0.0
    """Beside the contents of the labware that stands on the pan."""
    zero_g: float = 0.0
    tare_g: float = 0.0
    draught: bool = False
    """While true, it never settles."""
    unit: Literal["g", "mg"] = "g"

    def handle(self, line: str) -> str | None:
        if line == "I4":
            return f'I4 A "{self.serial or "SIM"}"'
        if line == "TA":
            return f"TA A {self._shown(self.tare_g)}"
        if line == "TAC":
            self.tare_g = 0.0
            return "TAC A"
        labware = self.world.at(f"{self.name}/pan")
        load_g = self.load_g + (labware.mass_g if labware else 0)
        return self._weigh(line, load_g) if line in ("S", "SI", "T", "Z") else "ES"

    def _weigh(self, command: str, load_g: float) -> str:
        if load_g > (ZERO_RANGE_G if command == "Z" else CAPACITY_G):
            return f"{command[0]} +"
        if self.draught and command != "SI":
            return f"{command} I"
        if command == "Z":
            self.zero_g, self.tare_g = load_g, 0.0
            return "Z A"
        if command == "T":
            self.tare_g = load_g - self.zero_g
            return f"T S {self._shown(self.tare_g)}"
        return f"S {'D' if self.draught else 'S'} {self._shown(load_g - self.zero_g - self.tare_g)}"

    def _shown(self, mass_g: float) -> str:
        return f"{mass_g:z10.4f} g" if self.unit == "g" else f"{1000 * mass_g:z10.1f} mg"
