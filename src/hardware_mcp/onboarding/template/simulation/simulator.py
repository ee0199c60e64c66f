"""Answers on the wire as the instrument does, so that the real driver is what gets tested."""

from hardware_mcp.sim import LineSimulator


class Stirrer(LineSimulator):
    speed_rpm: int = 0
    running: bool = False
    lid_closed: bool = True

    def handle(self, line: str) -> str:
        match line.split():
            case ["ID?"]:
                return f"STIRRER {self.serial}"
            case ["SPEED?"]:
                return str(self.speed_rpm)
            case ["RUNNING?"]:
                return str(int(self.running))
            case ["LID?"]:
                return str(int(self.lid_closed))
            case ["SPEED", value] if value.isdecimal():
                self.speed_rpm = int(value)
            case ["START" | "STOP" as word]:
                self.running = word == "START"
            case _:
                return "ERR 1"
        return "OK"
