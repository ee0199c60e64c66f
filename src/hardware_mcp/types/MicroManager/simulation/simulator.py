"""A motorised fluorescence microscope. Its line protocol is this simulator's own, and no vendor's.

devices.py speaks it, as Micro-Manager devices that the real driver then drives.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, Literal

from hardware_mcp.sim import Clock, LineSimulator, fault

LINES_NM = (405, 488, 561)
TRAVEL_UM = {"x_um": 13_000.0, "y_um": 13_000.0, "z_um": 2000.0}
TURN_S = 0.6
SETTINGS = {
    "autofocus_range_um": 300,
    "live_focus_score": True,
    "enclosure": {"device": "Enclosure", "property": "Closed", "closed": "1"},
    "lasers": {
        str(nm): {"shutter": f"Laser{nm}", "device": f"Laser{nm}", "property": "Power"} for nm in LINES_NM
    },
}


class Microscope(LineSimulator):
    x_um: float = 0.0
    y_um: float = 0.0
    z_um: float = 0.0
    homed: bool = False
    objective: Literal["10x", "20x", "40x", "100x"] = "10x"
    channel: Literal["DAPI", "FITC", "TRITC"] = "FITC"
    exposure_ms: float = 10.0
    enclosure_closed: bool = True
    sample: Literal["beads", "blank"] = "beads"
    focus_um: float = 12.0
    """Where the slide is sharp at the middle of the stage. It lies slightly tilted."""
    speed_um_per_s: float = 10_000.0
    """Of the stage. The focus drive has a tenth of it."""
    reports_busy: bool = True
    obeys_stop: bool = True
    power_mw: dict[str, float] = dict.fromkeys(map(str, LINES_NM), 0.0)
    lasers_on: list[str] = []
    laser_exposures: int = 0
    frames: int = 0
    frames_while_moving: int = 0

    def __init__(self, name: str, serial: str | None, clock: Clock) -> None:
        super().__init__(name, serial, clock)
        self._targets: dict[str, float] = {}
        self._then = self._turned_at = clock.monotonic()

    async def start(self) -> Mapping[str, Any]:
        return {**await super().start(), "settings": SETTINGS}

    @property
    def state(self) -> dict[str, Any]:
        self._advance()
        return super().state

    @fault
    def power_cycle(self) -> None:
        """The stage forgets its reference, and nobody is told."""
        self._advance()
        self.homed, self.lasers_on, self._targets = False, [], {}

    def handle(self, line: str) -> str:
        self._advance()
        verb, *words = line.split()
        try:
            return json.dumps(getattr(self, f"_on_{verb.lower().replace('?', '_')}")(*words))
        except (AttributeError, TypeError, KeyError, ValueError) as error:
            return json.dumps({"error": str(error)})

    def _advance(self) -> None:
        now = self.clock.monotonic()
        for axis, target in list(self._targets.items()):
            step = (now - self._then) * self.speed_um_per_s / (10 if axis == "z_um" else 1)
            if abs(left := target - getattr(self, axis)) <= step:
                setattr(self, axis, self._targets.pop(axis))
            else:
                setattr(self, axis, getattr(self, axis) + math.copysign(step, left))
        self._then = now

    def _go(self, **targets: str) -> None:
        for axis, text in targets.items():
            self._targets[axis] = max(-TRAVEL_UM[axis], min(float(text), TRAVEL_UM[axis]))

    def _on_get_(self, name: str) -> object:
        return super().state[name]

    def _on_busy_(self, part: str) -> bool:
        if part == "objective":
            return self.clock.monotonic() < self._turned_at
        return self.reports_busy and any(axis[0] in part for axis in self._targets)

    def _on_home(self) -> None:
        self.homed = True
        self._go(x_um="0", y_um="0")

    def _on_xy(self, x_um: str, y_um: str) -> None:
        if not self.homed:
            raise ValueError("the stage is not homed")
        self._go(x_um=x_um, y_um=y_um)

    def _on_z(self, z_um: str) -> None:
        self._go(z_um=z_um)

    def _on_stop(self, part: str) -> None:
        if self.obeys_stop:
            self._targets = {axis: to for axis, to in self._targets.items() if axis[0] not in part}

    def _on_objective(self, name: str) -> None:
        self.change(objective=name)
        self._turned_at = self.clock.monotonic() + TURN_S

    def _on_channel(self, name: str) -> None:
        self.change(channel=name)

    def _on_exposure(self, exposure_ms: str) -> None:
        self.exposure_ms = float(exposure_ms)

    def _on_power(self, line: str, power_mw: str) -> None:
        self.power_mw[line] = min(float(power_mw), 100.0)

    def _on_laser(self, line: str, state: str) -> None:
        self.lasers_on = [each for each in self.lasers_on if each != line] + [line] * (state == "ON")
        self.laser_exposures += state == "ON"

    def _on_snap(self) -> dict[str, str | float]:
        """What lies before the camera, which draws it."""
        self.frames += 1
        self.frames_while_moving += bool(self._targets)
        plane_um = self.focus_um + 0.001 * self.x_um - 0.0006 * self.y_um
        seen = ("x_um", "y_um", "objective", "channel", "exposure_ms", "sample", "frames")
        return {key: getattr(self, key) for key in seen} | {"defocus_um": self.z_um - plane_um}
