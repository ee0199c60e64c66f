"""A Heater-Shaker on the wire, with the firmware's rules on the latch. Its time constants are guesses."""

import math
from collections.abc import Mapping
from typing import Any

from hardware_mcp.sim import LineSimulator, fault

HEATING_S, COOLING_S, MOTOR_S = 90, 400, 1
USUAL_ROOM_C = 22
DROOP = 0.15
"""Kelvins that the heater falls short for each kelvin that the room is colder than usual."""
NOT_HOME = "ERR123:main motor:not home (required)"
LATCH_STUCK = "ERR125:plate lock:timeout"
LATCH_OPEN = "ERR126:main motor:plate lock not closed (required)"


class HeaterShaker(LineSimulator):
    terminator = " OK\n"

    room_c: float = USUAL_ROOM_C
    temperature_c: float = USUAL_ROOM_C
    target_c: float | None = None
    target_rpm: int = 0
    measured_speed_rpm: float = 0.0
    latch_closed: bool = False
    latch_stuck: bool = False
    homed: bool = True
    heater_error: str = ""
    _moved_at = 0.0

    async def start(self) -> Mapping[str, Any]:
        self._moved_at = self.clock.monotonic()
        self.spawn(self.world.heat(f"{self.name}/nest", self._block_c))
        return await super().start()

    @fault
    def overheat(self) -> None:
        self.heater_error, self.target_c = "ERR203:heater:thermistor a overtemp", None
        self.send(f"async {self.heater_error}")

    @fault
    def power_cycle(self) -> None:
        self.target_c, self.target_rpm, self.heater_error = None, 0, ""
        self.disconnect()

    def handle(self, line: str) -> str | None:
        self._move()
        code, _, value = line.partition(" S")
        if code == "M115":
            return f"M115 FW:v1.0.0 HW:simulated SerialNo:{self.serial or 'SIM'}"
        if code in ("M104", "M105", "M106"):
            return self.heater_error or self._heater(code, value)
        if code in ("M241", "M242", "M243"):
            return self._latch(code)
        if code == "M123":
            return f"M123 C:{round(self.measured_speed_rpm)} T:{self.target_rpm}"
        if code not in ("M3", "G28"):
            return "ERR003:unhandled gcode"
        if not self.latch_closed:
            return LATCH_OPEN
        self.homed, self.target_rpm = code == "G28", int(value or 0)
        self.measured_speed_rpm *= not self.homed
        return code

    def _heater(self, code: str, value: str) -> str:
        if code == "M105":
            target = "None" if self.target_c is None else f"{self.target_c:.2f}"
            return f"M105 C:{self.temperature_c:.2f} T:{target}"
        self.target_c = float(value) if code == "M104" else None
        return code

    def _latch(self, code: str) -> str:
        if code == "M241":
            return f"M241 STATUS:IDLE_{'CLOSED' if self.latch_closed else 'OPEN'}"
        if code == "M242" and not self.homed:
            return NOT_HOME
        if self.latch_stuck:
            return LATCH_STUCK
        self.latch_closed = code == "M243"
        self._block_c()
        return code

    def _block_c(self) -> float:
        self._move()
        (self.world.shut.add if self.latch_closed else self.world.shut.discard)(f"{self.name}/nest")
        return self.temperature_c

    def _move(self) -> None:
        now = self.clock.monotonic()
        elapsed_s, self._moved_at = now - self._moved_at, now
        goal_c = self.room_c
        if self.target_c is not None:
            goal_c = max(goal_c, self.target_c - DROOP * max(0, USUAL_ROOM_C - self.room_c))
        lag_s = HEATING_S if self.target_c and goal_c > self.temperature_c else COOLING_S
        self.temperature_c += (self.temperature_c - goal_c) * math.expm1(-elapsed_s / lag_s)
        self.measured_speed_rpm += (self.measured_speed_rpm - self.target_rpm) * math.expm1(
            -elapsed_s / MOTOR_S
        )
