"""A PreciseFlex 400 on the wire. It moves in straight lines, and grips whatever the world has at its fingers.

The replies' forms are from public drivers. The timings, and which error a mistake gets, are guesses.
"""

import asyncio
import math
import random
from collections.abc import Sequence
from typing import Literal

from hardware_mcp.sim import Labware, LineSimulator, fault

UPPER_ARM_MM, FOREARM_MM, TOOL_MM = 302, 289, 162
FULL_SPEED_MM_S = 500
PLATE_MM, CLOSED_MM, SQUEEZE_MM = 123.0, 70.0, 3.0
CAPTURE_MM = 3
"""How far from a slot the fingers still find its labware."""
ELBOWS = {"right": 1, "left": 2}
PORTRAIT_BELOW_MM = 105
"""A narrower grasp is across a plate's short side, which is taken to be as wide as the driver says."""
UNKNOWN = "-2805 *Unknown command*"


class PreciseFlexSimulator(LineSimulator):
    powered: bool = False
    homed: bool = False
    attached: bool = False
    free: bool = False
    speed_percent: float = 50
    pose: list[float] = [300.0, 0.0, 300.0, 0.0]
    """x, y, z and yaw, as of the last command."""
    elbow: Literal["right", "left"] = "right"
    gripper_mm: float = 130.0
    places: dict[str, list[float]] = {}
    """Where slots really are. One that is not listed is where relations.yaml says."""
    held: bool = False
    """While true, a move with labware wanders about halfway and never arrives."""

    _move: tuple[Sequence[float], Sequence[float], float, float] | None = None
    _mishap: str | None = None
    _squeezing_to: float | None = None
    _lock: asyncio.Lock | None = None

    @fault
    def collide(self) -> None:
        """The next move with labware ends halfway, with the motors off."""
        self._mishap = "collide"

    @fault
    def stall(self) -> None:
        """The next move with labware ends halfway, with no sign of that."""
        self._mishap = "stall"

    @fault
    def drop_labware(self) -> None:
        """The labware falls during the next move with it."""
        self._mishap = "drop"

    @fault
    def miss_grip(self) -> None:
        """The next grasp finds nothing."""
        self._mishap = "miss"

    def handle(self, line: str) -> None:
        self.spawn(self._answer(line))

    async def _answer(self, line: str) -> None:
        """One command at a time: while one blocks, even a halt has to wait."""
        self._lock = self._lock or asyncio.Lock()
        async with self._lock:
            self._advance()
            name, *words = line.lower().split() or [""]
            try:
                numbers = [float(each) for each in words]
            except ValueError:
                name, numbers = "", []
            if name == "exit":
                self.disconnect()
            else:
                self.send(
                    self._ask(name, numbers) or self._set(name, numbers) or await self._do(name, numbers)
                )

    def _ask(self, name: str, numbers: list[float]) -> str | None:
        if name == "pd" and numbers in ([110], [2800]):
            return f"0 {self.serial or '000000-00000000'}" if numbers == [110] else f"0 {self.homed:d}"
        answers = {
            "version": "0 TCP Command Server 3.0D4, PARobot Module 3.0D4",
            "nop": "0",
            "mode": "0 0",
            "hp": f"0 {self.powered:d}",
            "attach": f"0 {self.attached:d}",
            "mspeed": f"0 {self.speed_percent:g}",
            "wherec": f"0 {_text(self.pose)} 90 180 {ELBOWS[self.elbow]}",
            "wherej": f"0 {_text([*_joints(self.pose, self.elbow), self.gripper_mm])}",
            "isfullyclosed": f"0 {-(self.gripper_mm < CLOSED_MM + 2)}",
        }
        return None if numbers else answers.get(name)

    def _set(self, name: str, numbers: list[float]) -> str | None:
        match name, numbers:
            case "hp", [on, *_]:
                self.powered = bool(on)
                self._move = self._move if on else None
            case "attach", [on]:
                self.attached = bool(on)
            case "mspeed", [percent] if 1 <= percent <= 100:
                self.speed_percent = percent
            case ("mode", [0]) | ("straight", [_, _]):
                pass
            case _:
                return None
        return "0"

    async def _do(self, name: str, numbers: list[float]) -> str:
        if obstacle := self._obstacle(name):
            return obstacle
        match name, numbers:
            case "halt", []:
                self._move = None
            case "home", []:
                await self.clock.sleep(10)
                self.homed = True
            case "waitforeom", []:
                await self._rest()
            case "freemode", [axis]:
                self.free = axis >= 0
            case "changeconfig", [_]:
                await self.clock.sleep(5)
                self.elbow = "left" if self.elbow == "right" else "right"
            case "movec", [_, x, y, z, yaw, _, _, *_]:
                return self._begin([x, y, z, yaw])
            case "graspplate", [width, _, _]:
                return await self._grasp(width)
            case "releaseplate", [width, _, *_]:
                await self._release(width)
            case _:
                return UNKNOWN
        return "0"

    def _obstacle(self, name: str) -> str | None:
        moves = name in ("movec", "changeconfig", "graspplate", "releaseplate")
        driven = moves or name in ("home", "freemode")
        obstacles = {
            "-1009 *No robot attached*": (driven or name == "halt") and not self.attached,
            "-1046 *Power not enabled*": driven and not self.powered,
            "-1021 *Robot not homed*": moves and not self.homed,
            "-1017 *Not in position control mode*": moves and self.free,
        }
        return next((reply for reply, applies in obstacles.items() if applies), None)

    def _begin(self, target: list[float]) -> str:
        if math.hypot(*_wrist(target)) > UPPER_ARM_MM + FOREARM_MM:
            return "-1040 *Position too far*"
        travel_s = math.dist(self.pose, target) / (FULL_SPEED_MM_S * self.speed_percent / 100)
        self._move = (self.pose, target, self.clock.monotonic(), 0.1 + travel_s)
        if self._mishap == "drop" and (load := self._load()):
            self._mishap = None
            self.world.move(load, None, self.name)
        return "0"

    def _advance(self) -> None:
        load = self._load()
        if self._squeezing_to and not load:
            self.gripper_mm = self._squeezing_to
        if self._move:
            start, target, began, duration_s = self._move
            done = min(1.0, (self.clock.monotonic() - began) / duration_s)
            if load and done >= 0.5 and self.held:
                done = random.uniform(0.2, 0.8)
            elif load and done >= 0.5 and self._mishap in ("collide", "stall"):
                done, self.powered, self._move, self._mishap = 0.5, self._mishap == "stall", None, None
            self.pose = [a + (b - a) * done for a, b in zip(start, target, strict=True)]
            self._move = None if done == 1 else self._move

    async def _rest(self) -> None:
        while self._move:
            await self.clock.sleep(0.05)
            self._advance()

    async def _grasp(self, width_mm: float) -> str:
        await self.clock.sleep(0.5)
        slot = self._slot()
        labware = self._load() or (self.world.at(slot) if slot else None)
        self._squeezing_to = self.gripper_mm = max(CLOSED_MM, width_mm - SQUEEZE_MM)
        if self._mishap == "miss" and not self._load():
            self._mishap = labware = None
        if labware is None:
            return "0 0"
        self.world.move(labware, f"{self.name}/gripper", self.name)
        self.gripper_mm = width_mm if width_mm < PORTRAIT_BELOW_MM else PLATE_MM
        return "0 -1"

    async def _release(self, width_mm: float) -> None:
        await self.clock.sleep(0.5)
        self._squeezing_to, self.gripper_mm = None, width_mm
        if load := self._load():
            self.world.move(load, self._slot(), self.name)

    def _load(self) -> Labware | None:
        return self.world.at(f"{self.name}/gripper")

    def _slot(self) -> str | None:
        """The one that the fingers are in, if they are at rest."""
        places = {**self.world.reaches.get(self.name, {}), **self.places}
        for slot, place in places.items():
            if not self._move and math.dist(place[:3], self.pose[:3]) <= CAPTURE_MM:
                if slot not in self.world.shut:
                    return slot
                self.world.accident("collision", self.name, f"The arm reached for {slot}, which is shut.")
        return None


def _wrist(pose: Sequence[float]) -> tuple[float, float]:
    x, y, _, yaw = pose
    return x - TOOL_MM * math.cos(math.radians(yaw)), y - TOOL_MM * math.sin(math.radians(yaw))


def _joints(pose: Sequence[float], side: str) -> list[float]:
    """The column, the shoulder, the elbow and the wrist."""
    x, y = _wrist(pose)
    cosine = (x * x + y * y - UPPER_ARM_MM**2 - FOREARM_MM**2) / (2 * UPPER_ARM_MM * FOREARM_MM)
    elbow = math.acos(max(-1.0, min(1.0, cosine))) * (1 if side == "right" else -1)
    bend = math.atan2(FOREARM_MM * math.sin(elbow), UPPER_ARM_MM + FOREARM_MM * math.cos(elbow))
    shoulder, elbow = math.degrees(math.atan2(y, x) - bend), math.degrees(elbow)
    return [pose[2], shoulder, elbow, pose[3] - shoulder - elbow]


def _text(values: Sequence[float]) -> str:
    return " ".join(f"{round(each, 3):.12g}" for each in values)
