"""The Opentrons Heater-Shaker over G-code. One command both sets a target and switches on."""

import contextlib
import re

from hardware_mcp.driver import Context, DeviceFault, Instrument, Link, Refused, Result, Setup

MOTION_S = 40
"""The latch and homing answer only once they have finished."""
HINTS = {
    "ERR123": "Invoke home first.",
    "ERR125": "Something is in the latch's way. Have a person seat the labware.",
    "ERR126": "Set latch_closed to true first.",
}
HOMING = "ERR127"


def fault_in(line: str) -> DeviceFault:
    code = line.partition(":")[0]
    hint = HINTS.get(code, "If it persists, have a person switch the unit off and on.")
    return DeviceFault(f"The unit reports {line.removesuffix(' OK')}.", hint=hint, device_codes=[code])


def unset(name: str) -> Refused:
    return Refused("precondition_failed", f"There is no {name} to switch on with.", hint=f"Set {name} first.")


class HeaterShaker(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._link = Link(setup, terminator="\n", timeout_s=5, unsolicited=self._overhear)
        self._targets: dict[str, float] = {}
        """By the question that reports it while it is in force."""

    async def open(self) -> None:
        await self._link.open()

    async def close(self) -> None:
        await self._link.close()

    async def get_temperature_c(self) -> float:
        return (await self._actual_and_target("M105"))[0]

    async def get_setpoint_c(self) -> float | None:
        await self._actual_and_target("M105")
        return self._targets.get("M105")

    async def get_heater_on(self) -> bool:
        return (await self._actual_and_target("M105"))[1] is not None

    async def get_measured_speed_rpm(self) -> float:
        return (await self._actual_and_target("M123"))[0]

    async def get_speed_rpm(self) -> float | None:
        await self._actual_and_target("M123")
        return self._targets.get("M123")

    async def get_mixing_on(self) -> bool:
        return any(await self._actual_and_target("M123"))

    async def get_latch_closed(self) -> bool | None:
        return {"IDLE_CLOSED": True, "IDLE_OPEN": False}.get((await self._query("M241", r"STATUS:(\w+)"))[1])

    async def get_reachable(self) -> bool:
        return await self.get_latch_closed() is False

    async def set_setpoint_c(self, ctx: Context, value: float) -> Result:
        return await self._aim("M105", value, f"M104 S{value:.1f}")

    async def set_heater_on(self, ctx: Context, value: bool) -> None:
        if not value:
            await self._command("M106")
        elif (target_c := await self.get_setpoint_c()) is None:
            raise unset("setpoint_c")
        else:
            await self._send_target("M105", target_c, f"M104 S{target_c:.1f}")

    async def set_speed_rpm(self, ctx: Context, value: int) -> Result:
        return await self._aim("M123", value, f"M3 S{value}")

    async def set_mixing_on(self, ctx: Context, value: bool) -> None:
        if not value:
            if await self.get_mixing_on():
                await self.do_home(ctx)
                await self.set_latch_closed(ctx, False)
        elif (target_rpm := await self.get_speed_rpm()) is None:
            raise unset("speed_rpm")
        else:
            if not await self.get_latch_closed():
                await self.set_latch_closed(ctx, True)
            await self._send_target("M123", target_rpm, f"M3 S{target_rpm:.0f}")
            await ctx.until(f"measured_speed_rpm > {0.9 * target_rpm}")

    async def set_latch_closed(self, ctx: Context, value: bool) -> None:
        await self._command("M243" if value else "M242")
        await ctx.until("latch_closed" if value else "!latch_closed")

    async def do_home(self, ctx: Context) -> Result:
        await self._command("G28")
        await ctx.until("!mixing_on", lag_s=0)
        return Result(confirmed_by="signal")

    async def halt(self) -> None:
        """Not by homing, as the vendor's software does, since that sets a plate at rest in motion."""
        # A heater in error answers with that error, and switches off all the same.
        await self._link.halt("M106", accept=lambda line: line == "M106 OK" or line.startswith("ERR2"))
        if await self.get_mixing_on():
            reply = await self._link.halt("M3 S0", accept=lambda line: line == "M3 OK" or line[:4] == "ERR1")
            if reply and not reply.startswith(("M3", HOMING)):
                raise fault_in(reply)
        while await self.get_mixing_on():
            await self.setup.clock.sleep(0.2)
        with contextlib.suppress(DeviceFault):
            if not await self.get_heater_on():
                return
        raise DeviceFault("The unit does not show that its heater is off.", hint="Switch it off by hand.")

    async def _aim(self, question: str, target: float, command: str) -> Result:
        if (await self._actual_and_target(question))[1] is None:
            self._targets[question] = target
            return Result({"held_until_switched_on": True})
        await self._send_target(question, target, command)
        return Result(confirmed_by="readback")

    async def _send_target(self, question: str, target: float, command: str) -> None:
        await self._command(command)
        held = (await self._actual_and_target(question))[1]
        if held is None or abs(held - target) > 0.05:
            message = f"The unit took {command}, but its target is {held}."
            raise DeviceFault(
                message, hint="Check whether another program controls it.", code="not_confirmed"
            )

    async def _command(self, command: str) -> None:
        done = f"{command.split()[0]} OK"
        reply = await self._link.ask(
            command, accept=lambda line: line == done or line.startswith("ERR"), timeout_s=MOTION_S
        )
        if reply != done:
            raise fault_in(reply)

    async def _actual_and_target(self, question: str) -> tuple[float, float | None]:
        actual, target = (await self._query(question, r"C:(-?[\d.]+) T:([\d.]+|[Nn]one)")).groups()
        if target.lower() == "none" or (question == "M123" and not float(target)):
            return float(actual), None
        self._targets[question] = float(target)
        return float(actual), float(target)

    async def _query(self, question: str, fields: str) -> re.Match[str]:
        form = re.compile(f"{question} {fields} OK")
        reply = await self._link.query(
            question, accept=lambda line: bool(form.fullmatch(line)) or line.startswith("ERR")
        )
        if found := form.fullmatch(reply):
            return found
        raise self._alarm(reply)

    def _overhear(self, line: str) -> bool:
        if line.startswith("async ERR"):
            self._alarm(line.removeprefix("async "))
        return line.startswith("async ")

    def _alarm(self, line: str) -> DeviceFault:
        fault = fault_in(line)
        self.setup.report.alarm(fault.device_codes[0], fault.message)
        return fault
