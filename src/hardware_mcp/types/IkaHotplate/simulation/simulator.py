"""An IKA hotplate on the wire. Its time constants are guesses."""

import math
import time
from collections.abc import Mapping
from typing import Any

from hardware_mcp.sim import LineSimulator, fault

HEATING_S, COOLING_S, MOTOR_S = 60, 300, 1
USUAL_ROOM_C = 22
DROOP = 0.15
"""Kelvins that the plate falls short for each kelvin that the room is colder than usual."""


class IkaHotplate(LineSimulator):
    room_c: float = USUAL_ROOM_C
    temperature_c: float = USUAL_ROOM_C
    setpoint_c: float = 0.0
    safety_temperature_c: float = 360.0
    heating: bool = False
    speed_rpm: float = 0.0
    measured_speed_rpm: float = 0.0
    motor: bool = False
    watchdog_s: float = 0.0
    """Real seconds, like a link's timeouts, since a fast clock does not make the daemon faster."""
    display: str = ""
    _fed_at = 0.0
    _moved_at = 0.0

    async def start(self) -> Mapping[str, Any]:
        self._moved_at = self.clock.monotonic()
        self.spawn(self.world.heat(f"{self.name}/top", self._block_c))
        return await super().start()

    @fault
    def power_cycle(self) -> None:
        self.heating = self.motor = False
        self.setpoint_c = self.speed_rpm = self.watchdog_s = 0.0
        self.display = ""

    def handle(self, line: str) -> str | None:
        self._move()
        readings = {
            "IN_PV_1": self.temperature_c,
            "IN_PV_2": self.temperature_c,
            "IN_PV_4": round(self.measured_speed_rpm),
            "IN_SP_1": self.setpoint_c,
            "IN_SP_3": self.safety_temperature_c,
            "IN_SP_4": self.speed_rpm,
        }
        match line.replace("@", " ").split():
            case [question] if question in readings:
                return f"{readings[question]:.1f} {question[-1]} "
            case ["IN_NAME"]:
                return "RCT digital "
            case ["OUT_SP_1", value]:
                self.setpoint_c = min(float(value), self.safety_temperature_c)
            case ["OUT_SP_4", value]:
                self.speed_rpm = float(value)
            case ["START_1" | "STOP_1" as switch]:
                self.heating = switch == "START_1"
            case ["START_4" | "STOP_4" as switch]:
                self.motor = switch == "START_4"
            case ["OUT_WD1", value] if 20 <= int(value) <= 1500:
                self.watchdog_s, self._fed_at = float(value), time.monotonic()
                return f"{value} "
        return None

    def _block_c(self) -> float:
        self._move()
        return self.temperature_c

    def _move(self) -> None:
        now = self.clock.monotonic()
        elapsed_s, self._moved_at = now - self._moved_at, now
        held_c = self.setpoint_c - DROOP * max(0, USUAL_ROOM_C - self.room_c)
        goal_c = max(held_c, self.room_c) if self.heating else self.room_c
        lag_s = HEATING_S if self.heating and goal_c > self.temperature_c else COOLING_S
        self.temperature_c += (self.temperature_c - goal_c) * math.expm1(-elapsed_s / lag_s)
        goal_rpm = self.speed_rpm * self.motor
        self.measured_speed_rpm += (self.measured_speed_rpm - goal_rpm) * math.expm1(-elapsed_s / MOTOR_S)
        if self.watchdog_s and time.monotonic() - self._fed_at > self.watchdog_s:
            self.heating = self.motor = False
            self.watchdog_s, self.display = 0.0, "Er02"
