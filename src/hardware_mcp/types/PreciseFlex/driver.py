"""A PreciseFlex over its TCP Command Server. Every reply is a code, 0 for success, and then any data."""

import math
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from hardware_mcp.driver import Context, DeviceFault, Instrument, Link, LinkError, Refused, Result, Setup

SETTINGS = {"grip_width_mm": 123.0, "open_width_mm": 130.0, "grip_force_n": 10.0, "change_elbow": False}
FINGER_SPEED = 50
LIFT_MM = 5.0
ARRIVED = 0.5
"""In millimetres and degrees."""
POLL_S = 0.1
STALLED = 30
"""Polls in a row at one place."""
NOT_ATTACHED = "-1009"
ELBOWS = {"right": 0x01, "left": 0x02}
"""Bits of a location's configuration."""
SAME_GRIP_MM = 1.5
"""Empty fingers close a few millimetres past the width that they were given."""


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
    elbow: str | None
    grip_mm: float


class PreciseFlex(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if unknown := sorted(setup.settings.keys() - SETTINGS.keys()):
            raise LinkError(f"There is no setting {unknown[0]}. Valid: {', '.join(SETTINGS)}.", sent=False)
        settings = SETTINGS | setup.settings
        grip_mm, self._force_n = float(settings["grip_width_mm"]), float(settings["grip_force_n"])
        self._opening_mm = float(settings["open_width_mm"]) - grip_mm
        self._may_change_elbow = settings["change_elbow"] is True
        self._link = Link(setup, terminator="\n")
        self._stations = {}
        for slot, reach in setup.relations.get("reaches", {}).items():
            if reach["approach"]:
                approach, pose = Place.of(reach["approach"]), Place.of(reach["pose"])
                over = pose._replace(z_mm=min(pose.z_mm + LIFT_MM, max(pose.z_mm, approach.z_mm)))
                self._stations[slot] = Station(
                    approach, over, pose, reach.get("elbow"), reach.get("grip_width_mm", grip_mm)
                )
        self._grips_mm = {grip_mm, *(each.grip_mm for each in self._stations.values())}
        if any(self._grip_near(each + self._opening_mm) for each in self._grips_mm):
            message = "The fingers' open width at one slot is their grip width at another, or at the same."
            raise LinkError(f"{message} Change open_width_mm.", sent=False)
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
        return self._grip_near(await self.get_gripper_mm()) is not None

    async def get_elbow(self) -> str | None:
        configuration = (await self._query("wherec"))[6:7] or ["0"]
        return next((name for name, bit in ELBOWS.items() if int(float(configuration[0])) & bit), None)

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
            if grip_mm := self._grip_near(await self.get_gripper_mm()):
                await self._require_grip(grip_mm, "The grip was not confirmed, so the arm did not move.")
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
        await self._at_rest()

    async def _carry(self, ctx: Context) -> Result:
        step = ctx.inventory["steps"][0]
        source, target = self._station(step["slot"]), self._station(step["to"])
        grip_mm = source.grip_mm if source else self._grip_near(await self.get_gripper_mm()) or 0
        if target and abs(target.grip_mm - grip_mm) > SAME_GRIP_MM:
            message = f"It is gripped at {grip_mm:g} mm, and {step['to']} takes it at {target.grip_mm:g} mm."
            hint = "It would arrive turned. Choose a slot with the same grip, or have a person move it."
            raise Refused("precondition_failed", message, hint=hint)
        await self._require_elbow({step["slot"]: source, step["to"]: target})
        async with self._in_control():
            if source:
                ctx.progress(0, f"Fetching {step['labware']} from {step['slot']}")
                await self._pick(ctx, source, step["slot"])
            else:
                await self._require_grip(grip_mm, "The grip was not confirmed, so the arm did not move.")
            if target:
                ctx.progress(0.5, f"Taking {step['labware']} to {step['to']}")
                await self._place(ctx, target, grip_mm)
        return Result(
            {"labware": step["labware"], "source": step["slot"], "destination": step["to"]}, "signal"
        )

    def _station(self, slot: str) -> Station | None:
        """None for the gripper."""
        if slot != f"{self.setup.name}/gripper" and slot not in self._stations:
            hint = f"An operator runs `hwmcp teach {self.setup.name} {slot} --approach`."
            raise Refused("precondition_failed", f"{slot} has no approach.", hint=hint)
        return self._stations.get(slot)

    def _grip_near(self, width_mm: float) -> float | None:
        nearest = min(self._grips_mm, key=lambda each: abs(each - width_mm))
        return nearest if abs(nearest - width_mm) <= SAME_GRIP_MM else None

    async def _require_elbow(self, stations: Mapping[str, Station | None]) -> None:
        """A straight move keeps the elbow, and with the other one the arm sweeps through other space."""
        for slot, station in stations.items():
            if station and station.elbow and not self._may_change_elbow:
                elbow = await self.get_elbow()
                if elbow != station.elbow:
                    message = (
                        f"{slot} was taught with the {station.elbow} elbow, and the arm has the {elbow}."
                    )
                    hint = "An operator bends it over in free_mode, or sets change_elbow."
                    raise Refused("precondition_failed", message, hint=hint)

    async def _pick(self, ctx: Context, station: Station, slot: str) -> None:
        around_mm = (self._station_at(await self._where()) or station).grip_mm
        await self._release(around_mm)
        await self._travel(ctx, station)
        if around_mm != station.grip_mm:
            await self._release(station.grip_mm)
        self._disturbed = True
        await self._go(ctx, station.over, station.pose, elbow=station.elbow)
        found = await self._grasp(station.grip_mm)
        if not found:
            await self._release(station.grip_mm)
        await self._go(ctx, station.over, station.approach, elbow=station.elbow)
        if not found:
            hint = "A person looks at the slot and corrects the inventory, or teaches the slot again."
            raise DeviceFault(f"The fingers found nothing in {slot}, so nothing was lifted.", hint=hint)

    async def _place(self, ctx: Context, station: Station, grip_mm: float) -> None:
        self._disturbed = True
        await self._travel(ctx, station)
        await self._go(ctx, station.over, station.pose, elbow=station.elbow)
        await self._require_grip(grip_mm, "The labware was lost on the way.")
        await self._release(grip_mm)
        await self._go(ctx, station.over, station.approach, elbow=station.elbow)

    def _station_at(self, here: Place) -> Station | None:
        return next((each for each in self._stations.values() if here.near(each.pose, 2 * LIFT_MM)), None)

    async def _travel(self, ctx: Context, station: Station) -> None:
        """Out of the slot that it stands in, up to the higher of both ends, across, and down."""
        here, target = await self._where(), station.approach
        if inside := self._station_at(here):
            await self._go(ctx, inside.over, here := inside.approach)
        if station.elbow and station.elbow != await self.get_elbow():
            here = await self._change_elbow(ctx, station.elbow)
        if here.z_mm < target.z_mm - ARRIVED:
            await self._go(ctx, here._replace(z_mm=target.z_mm), elbow=station.elbow)
        elif here.z_mm > target.z_mm + ARRIVED:
            await self._go(ctx, target._replace(z_mm=here.z_mm), elbow=station.elbow)
        await self._go(ctx, target, elbow=station.elbow)

    async def _change_elbow(self, ctx: Context, elbow: str) -> Place:
        """By way of the controller's own locations for this. The 0 leaves the fingers as they are."""
        if self._may_change_elbow:
            await self._command("ChangeConfig 0", ctx.remaining_s)
        here = await self._at_rest()
        if await self.get_elbow() != elbow:
            raise DeviceFault(f"The arm did not change to its {elbow} elbow.")
        return here

    async def _at_rest(self) -> Place:
        still, last = 0, await self._where()
        while still < 3:
            await self.setup.clock.sleep(POLL_S)
            here = await self._where()
            still, last = still + 1 if here.near(last, 0.02) else 0, here
        return last

    async def _go(self, ctx: Context, *places: Place, elbow: str | None = None) -> None:
        """It polls, because the controller would not read a halt during `waitForEom`."""
        configuration = f" {ELBOWS[elbow]}" if elbow else ""
        for place in places:
            await self._command("moveC 1 {:.3f} {:.3f} {:.3f} {:.3f} 90 180".format(*place) + configuration)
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

    async def _grasp(self, grip_mm: float) -> bool:
        command = f"GraspPlate {grip_mm:g} {FINGER_SPEED} {self._force_n:g}"
        return await self._command(command, 10) == ["-1"]

    async def _require_grip(self, grip_mm: float, otherwise: str) -> None:
        if not await self._grasp(grip_mm):
            self._disturbed = True
            raise DeviceFault(otherwise, hint="A person finds the labware and corrects the inventory.")

    async def _release(self, grip_mm: float) -> None:
        open_mm = grip_mm + self._opening_mm
        await self._command(f"ReleasePlate {open_mm:g} {FINGER_SPEED}", 10)
        while abs(await self.get_gripper_mm() - open_mm) > 1:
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
