"""A PreciseFlex over its TCP Command Server. Every reply is a code, 0 for success, and then any data."""

import math
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from hardware_mcp.driver import Context, DeviceFault, Instrument, Link, LinkError, Refused, Result, Setup

SETTINGS = {"grip_width_mm": 123.0, "open_width_mm": 130.0, "grip_force_n": 10.0}
FINGER_SPEED = 50
LIFT_MM = 5.0
ARRIVED = 0.5
"""In millimetres and degrees."""
POLL_S = 0.1
STALLED = 30
"""Polls in a row at one place."""
NOT_ATTACHED = "-1009"


class Place(NamedTuple):
    x_mm: float
    y_mm: float
    z_mm: float
    yaw_deg: float

    @classmethod
    def of(cls, pose: Mapping[str, Any]) -> "Place":
        return cls(*(pose[axis] for axis in cls._fields))

    def near(self, other: "Place", within: float = ARRIVED) -> bool:
        turn = abs((self.yaw_deg - other.yaw_deg + 180) % 360 - 180)
        return math.dist(self[:3], other[:3]) <= within and turn <= within


class Station(NamedTuple):
    approach: Place
    over: Place
    """Labware clears the rim of its nest here, before it moves sideways."""
    pose: Place


class PreciseFlex(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if unknown := sorted(setup.settings.keys() - SETTINGS.keys()):
            raise LinkError(f"There is no setting {unknown[0]}. Valid: {', '.join(SETTINGS)}.", sent=False)
        self._grip_mm, self._open_mm, self._force_n = map(float, (SETTINGS | setup.settings).values())
        self._link = Link(setup, terminator="\n")
        self._stations = {}
        for slot, reach in setup.relations.get("reaches", {}).items():
            if reach["approach"]:
                approach, pose = Place.of(reach["approach"]), Place.of(reach["pose"])
                over = pose._replace(z_mm=min(pose.z_mm + LIFT_MM, max(pose.z_mm, approach.z_mm)))
                self._stations[slot] = Station(approach, over, pose)
        self._disturbed = False

    async def open(self) -> None:
        await self._link.open()
        if self.setup.serial and (serial := " ".join(await self._query("pd 110"))) != self.setup.serial:
            message = f"This is the controller {serial!r}, and instance.md names {self.setup.serial!r}."
            raise LinkError(message, sent=False, lost=True)

    async def close(self) -> None:
        await self._link.close()

    async def get_x_mm(self) -> float:
        return (await self._where()).x_mm

    async def get_y_mm(self) -> float:
        return (await self._where()).y_mm

    async def get_z_mm(self) -> float:
        return (await self._where()).z_mm

    async def get_yaw_deg(self) -> float:
        return (await self._where()).yaw_deg

    async def get_gripper_mm(self) -> float:
        _, _, _, _, gripper, *_ = await self._query("wherej")
        return float(gripper)

    async def get_holding(self) -> bool:
        # Empty fingers close a few millimetres past the width that they were given.
        return abs(await self.get_gripper_mm() - self._grip_mm) <= 1.5

    async def get_powered(self) -> bool:
        return await self._number("hp") != 0

    async def get_homed(self) -> bool:
        return await self._number("pd 2800") != 0

    async def get_speed_percent(self) -> int:
        return round(await self._number("mspeed"))

    async def set_speed_percent(self, ctx: Context, value: int) -> None:
        await self._command(f"mspeed {value}")

    async def do_home(self, ctx: Context) -> Result:
        await self._command("hp 1 20", 25)
        await self._command("attach 1")
        if not await self.get_homed():
            ctx.checkpoint()
            await self._command("home", ctx.remaining_s)
        await ctx.until("powered && homed", lag_s=0)
        return Result(confirmed_by="signal")

    async def do_free_mode(self, ctx: Context, enabled: bool) -> None:
        await self._command("attach 1")
        for axis in (1, 2, 3, 4) if enabled else (-1,):
            await self._command(f"freemode {axis}")

    async def do_move_to(
        self, ctx: Context, frame: str, x_mm: float, y_mm: float, z_mm: float, yaw_deg: float
    ) -> Result:
        async with self._in_control():
            if await self.get_holding():
                await self._require_grip("The grip was not confirmed, so the arm did not move.")
            await self._go(ctx, Place(x_mm, y_mm, z_mm, yaw_deg))
        return Result({"frame": frame, **(await self._where())._asdict()}, "signal")

    async def do_transfer(self, ctx: Context, source: str, destination: str) -> Result:
        return await self._carry(ctx)

    async def do_pick(self, ctx: Context, source: str) -> Result:
        return await self._carry(ctx)

    async def do_place(self, ctx: Context, destination: str) -> Result:
        return await self._carry(ctx)

    async def halt(self) -> None:
        if (await self._link.halt("halt", accept=self._is_reply) or "").startswith(NOT_ATTACHED):
            await self._link.halt("attach 1", accept=self._is_reply)
            await self._link.halt("halt", accept=self._is_reply)
        still, last = 0, await self._where()
        while still < 3:
            await self.setup.clock.sleep(POLL_S)
            here = await self._where()
            still, last = still + 1 if here.near(last, 0.02) else 0, here

    async def _carry(self, ctx: Context) -> Result:
        step = ctx.inventory["steps"][0]
        source, target = self._station(step["slot"]), self._station(step["to"])
        async with self._in_control():
            if source:
                ctx.progress(0, f"Fetching {step['labware']} from {step['slot']}")
                await self._pick(ctx, source, step["slot"])
            else:
                await self._require_grip("The grip was not confirmed, so the arm did not move.")
            if target:
                ctx.progress(0.5, f"Taking {step['labware']} to {step['to']}")
                await self._place(ctx, target)
        return Result(
            {"labware": step["labware"], "source": step["slot"], "destination": step["to"]}, "signal"
        )

    def _station(self, slot: str) -> Station | None:
        """None for the gripper."""
        if slot != f"{self.setup.name}/gripper" and slot not in self._stations:
            hint = f"An operator runs `hwmcp teach {self.setup.name} {slot} --approach`."
            raise Refused("precondition_failed", f"{slot} has no approach.", hint=hint)
        return self._stations.get(slot)

    async def _pick(self, ctx: Context, station: Station, slot: str) -> None:
        await self._release()
        await self._travel(ctx, station.approach)
        self._disturbed = True
        await self._go(ctx, station.over, station.pose)
        if not await self._grasp():
            await self._release()
            await self._go(ctx, station.over, station.approach)
            hint = "A person looks at the slot and corrects the inventory, or teaches the slot again."
            raise DeviceFault(f"The fingers found nothing in {slot}, so nothing was lifted.", hint=hint)
        await self._go(ctx, station.over, station.approach)

    async def _place(self, ctx: Context, station: Station) -> None:
        self._disturbed = True
        await self._travel(ctx, station.approach)
        await self._go(ctx, station.over, station.pose)
        await self._require_grip("The labware was lost on the way.")
        await self._release()
        await self._go(ctx, station.over, station.approach)

    async def _travel(self, ctx: Context, target: Place) -> None:
        """Out of the slot that it stands in, up to the higher of both ends, across, and down."""
        here = await self._where()
        inside = next((each for each in self._stations.values() if here.near(each.pose, 2 * LIFT_MM)), None)
        if inside:
            await self._go(ctx, inside.over, here := inside.approach)
        if here.z_mm < target.z_mm - ARRIVED:
            await self._go(ctx, here._replace(z_mm=target.z_mm))
        elif here.z_mm > target.z_mm + ARRIVED:
            await self._go(ctx, target._replace(z_mm=here.z_mm))
        await self._go(ctx, target)

    async def _go(self, ctx: Context, *places: Place) -> None:
        """It polls, because the controller would not read a halt during `waitForEom`."""
        for place in places:
            await self._command("moveC 1 {:.3f} {:.3f} {:.3f} {:.3f} 90 180".format(*place))
            still, last = 0, None
            while not (still and last and last.near(place)):
                await ctx.clock.sleep(POLL_S)
                here = await self._where()
                still, last = still + 1 if last and here.near(last, 0.02) else 0, here
                if still and not await self.get_powered():
                    hint = "It hit something, or its stop was pressed. Clear the way, then invoke home."
                    raise DeviceFault("The arm lost its motor power in mid-move.", hint=hint)
                if still == STALLED:
                    await self._command("halt")
                    raise DeviceFault(f"The arm stopped at {tuple(here)}, short of {tuple(place)}.")

    @asynccontextmanager
    async def _in_control(self) -> AsyncIterator[None]:
        self._disturbed = False
        await self._command("attach 1")
        await self._command("Straight 1 1")
        try:
            yield
        except DeviceFault as fault:
            fault.partial = self._disturbed
            raise

    async def _grasp(self) -> bool:
        command = f"GraspPlate {self._grip_mm:g} {FINGER_SPEED} {self._force_n:g}"
        return await self._command(command, 10) == ["-1"]

    async def _require_grip(self, otherwise: str) -> None:
        if not await self._grasp():
            self._disturbed = True
            raise DeviceFault(otherwise, hint="A person finds the labware and corrects the inventory.")

    async def _release(self) -> None:
        await self._command(f"ReleasePlate {self._open_mm:g} {FINGER_SPEED}", 10)
        while abs(await self.get_gripper_mm() - self._open_mm) > 1:
            await self.setup.clock.sleep(POLL_S)

    async def _where(self) -> Place:
        x, y, z, yaw, *_ = map(float, await self._query("wherec"))
        return Place(x, y, z, yaw)

    async def _number(self, question: str) -> float:
        (value,) = await self._query(question)
        return float(value)

    def _is_reply(self, line: str) -> bool:
        return line != self._link.identity and re.fullmatch(r"(0|-\d+)( .*)?", line) is not None

    async def _query(self, question: str) -> list[str]:
        return _data(question, await self._link.query(question, accept=self._is_reply))

    async def _command(self, command: str, timeout_s: float = 3) -> list[str]:
        timeout_s = self.setup.clock.real_limit_s(timeout_s)
        return _data(command, await self._link.ask(command, accept=self._is_reply, timeout_s=timeout_s))


def _data(command: str, reply: str) -> list[str]:
    code, *data = reply.split()
    if code != "0":
        raise DeviceFault(f"The arm answered {command!r} with {reply[:200]!r}.", device_codes=[code])
    return data
