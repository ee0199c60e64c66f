"""A made-up vendor's SDK."""

from typing import Literal

MAX_TRAVEL_UM = 25_000


class StageError(Exception):
    pass


class Link:
    def connect(self):
        self.connected = True


class Stage(Link):
    """A linear stage. Home it after each power cycle."""

    TOP_SPEED = 80.0

    def __init__(self, address):
        self._address, self._x, self._speed = address, 0.0, 10.0

    @property
    def speed(self) -> float:
        return self._speed

    @speed.setter
    def speed(self, value: float):
        if value < 0.5 or value > self.TOP_SPEED:
            raise ValueError("speed")
        self._speed = value

    def get_position_um(self) -> float:
        return self._x

    def move(self, x_um: float, mode: Literal["fast", "fine"] = "fine") -> str:
        """Move, and return on arrival."""
        if not 0 <= x_um <= MAX_TRAVEL_UM:
            raise ValueError("x_um")
        self._x = x_um
        return f"{self._address} {mode} {self.connected}"

    def jog(self, distance_mm):
        distance_mm = distance_mm * 1000
        assert -500 <= distance_mm <= 500
        self._x += distance_mm

    def erase_firmware(self):
        raise StageError

    def upload(self, points: list[float]):
        self._points = points

    def stop(self):
        self._speed = 0.5
