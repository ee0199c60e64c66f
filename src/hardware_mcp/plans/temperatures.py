"""Between which temperatures each piece of labware lies, so that a hold knows how long its sample needs."""

from hardware_mcp.safety.chemistry import ROOM_C
from hardware_mcp.safety.gates import Values
from hardware_mcp.safety.scene import Scene


class TemperatureRanges(dict[str, set[float]]):
    """By barcode. What is absent is at the room's temperature."""

    def follow(self, scene: Scene, values: Values) -> None:
        for step in scene.change.steps:
            if step.do in ("move", "dispense", "transfer", "add"):
                self.setdefault(step.labware or "", set()).add(ROOM_C)
        heated = [(each.device, each.vessels) for each in scene.exposures]
        if scene.device and scene.makes_safe:
            heated.append((scene.device, scene.held_by(scene.device)))
        for device, vessels in (each for each in heated if each[0].type.thermostat):
            target_c = scene.target_c(device, values)
            for barcode, _ in vessels:
                known = {ROOM_C if target_c is None else target_c, *self.get(barcode, {ROOM_C})}
                self[barcode] = {min(known), max(known)}
