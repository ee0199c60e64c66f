"""What passes between PyLabRobot's pipetting arm and an EVO. The backend itself checks no range."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

PLUNGER_STEPS = 3150


class Wire:
    """Holds each command to the ranges in PyLabRobot's source, and counts how far each plunger has drawn."""

    def __init__(self, backend: Any, send: Callable[..., Awaitable[Any]], drawn: Sequence[int]) -> None:
        self._backend, self._send, self.drawn = backend, send, list(drawn)
        self._last: dict[str, Any] = {}

    async def send_command(self, module: str, command: str, params: Any = None) -> Any:
        self._last[command] = params
        for value, (what, low, high) in zip(params or (), self._ranges(command), strict=False):
            if value is not None and not low <= value <= high:
                raise ValueError(f"{what} would be {value} in {command}, and its range is {low} to {high}.")
        # After a command that fails, the count must not be more than the plunger can go back.
        self._count(command, params, min)
        reply = await self._send(module, command, params)
        self._count(command, params, max)
        return reply

    def _count(self, command: str, params: Any, part: Callable[[int, int], int]) -> None:
        if command in ("PPR", "MTR"):
            self.drawn = [at + part(by or 0, 0) for at, by in zip(self.drawn, params, strict=True)]

    def _ranges(self, command: str) -> list[tuple[str, int, int]]:
        """Of the commands whose numbers depend on the deck or the volume. Lengths are in 0.1 mm."""
        backend, channels = self._backend, len(self.drawn)
        z, tips = ("z", 0, backend._z_range), ("The choice of tips", 1, 2**channels - 1)
        if command == "MDT":
            spans = zip(self._last["STL"], self._last["SML"], strict=True)
            return [tips] * 4 + [("The fall of the surface", 0, (top or end) - end) for top, end in spans]
        if command in ("PPR", "MTR"):
            return [("The plunger's travel", -PLUNGER_STEPS, PLUNGER_STEPS - at) for at in self.drawn]
        arm = [("x", 0, backend._x_range), ("y", 0, backend._y_range), ("The channels' spacing", 90, 380)]
        return {
            "PAA": arm + [z] * channels,
            "AGT": [tips, z],
            "SHZ": [("z", 0, backend._z_range + 20)] * channels,
            "SSZ": [("The speed in z", 1, 4000)] * channels,
            **{each: [z] * channels for each in ("STL", "SML", "MAZ")},
        }.get(command, [])
