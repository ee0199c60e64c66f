"""A circulator for twins and the standard cases. The type's tests also run against lewis's."""

from hardware_mcp.sim import LineSimulator

RAMP_K_PER_S = 2 / 60


class Julabo(LineSimulator):
    temperature_c: float = 22.0
    setpoint_c: float = 22.0
    circulating: bool = False
    remote: bool = True
    lowest_c: float = -28.0
    highest_c: float = 150.0
    alarm: str = ""
    """A status line such as `-01 LOW LEVEL ALARM`. It switches the unit off."""
    _complaint = ""
    _moved_at: float | None = None

    def handle(self, line: str) -> str | None:
        self._move()
        match line.upper().split():
            case ["VERSION"]:
                return "JULABO SIMULATED CIRCULATOR"
            case ["STATUS"]:
                return self._status()
            case ["IN_PV_00"]:
                return f"{self.temperature_c:.2f}"
            case ["IN_SP_00"]:
                return f"{self.setpoint_c:.2f}"
            case ["IN_MODE_05"]:
                return f"{self.circulating:d}"
            case ["OUT_SP_00" | "OUT_MODE_05", _] if not self.remote:
                self._complaint = "-09 COMMAND NOT ALLOWED IN CURRENT OPERATING MODE"
            case ["OUT_MODE_05", "0" | "1" as mode]:
                self.circulating = mode == "1"
            case ["OUT_SP_00", target]:
                self._aim(float(target))
            case _:
                self._complaint = "-08 INVALID COMMAND"
        return None

    def _aim(self, target_c: float) -> None:
        if target_c < self.lowest_c:
            self._complaint = "-10 VALUE TOO SMALL"
        elif target_c > self.highest_c:
            self._complaint = "-11 VALUE TOO LARGE"
        else:
            self.setpoint_c = target_c

    def _status(self) -> str:
        complaint, self._complaint = self._complaint, ""
        mode, motion = "REMOTE" if self.remote else "MANUAL", "START" if self.circulating else "STOP"
        return self.alarm or complaint or f"{2 * self.remote + self.circulating:02d} {mode} {motion}"

    def _move(self) -> None:
        now = self.clock.monotonic()
        if self.alarm:
            self.circulating = False
        if self.circulating and self._moved_at is not None:
            reach = RAMP_K_PER_S * (now - self._moved_at)
            self.temperature_c += max(-reach, min(reach, self.setpoint_c - self.temperature_c))
        self._moved_at = now
