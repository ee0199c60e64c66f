"""A person who carries what they are asked to, at once."""

from hardware_mcp.driver import Args, Refused, Value
from hardware_mcp.sim import PanelSimulator


class Hands(PanelSimulator):
    def by_hand(self, action: str, args: Args, task: str | None) -> dict[str, Value]:
        source, destination = (_folded(args[key]) for key in ("source", "destination"))
        barcodes = {_folded(barcode): each for barcode, each in self.world.labware.items()}
        labware = self.world.at(source) or barcodes.get(source)
        if labware is None or self.world.at(destination) not in (None, labware):
            raise Refused("precondition_failed", "The labware is not there, or its place is taken.", hint="")
        slots = {_folded(slot): slot for slot in self.world.reaches.get(self.name, ())}
        self.world.move(labware, slots.get(destination, destination), self.name)
        return {}


def _folded(name: str) -> str:
    return name.strip().casefold().replace("@sim/", "/")
