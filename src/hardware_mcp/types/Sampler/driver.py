"""The reference sampler. It is sent the slots and wells that the inventory has judged."""

from hardware_mcp.driver import Context, DeviceFault, Instrument, Link, LinkError, Result, Setup


class Sampler(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.link = Link(setup, encoding="utf-8")

    async def open(self) -> None:
        await self.link.open()

    async def close(self) -> None:
        await self.link.close()

    async def halt(self) -> None:
        await self.link.halt("STOP", accept="STOPPED".__eq__)

    async def get_sampling(self) -> str:
        return await self._query("BUSY")

    async def get_guard_closed(self) -> str:
        return await self._query("GUARD")

    async def do_sample(self, ctx: Context, volume_ul: float, diluent_ul: float, **_: str) -> Result:
        ends = " ".join(f"{step['slot']} {step.get('well', 'A1')}" for step in ctx.inventory["steps"][:2])
        command = f"SAMPLE {ends} {volume_ul:.1f} {diluent_ul:.1f}"
        if (reply := await self.link.ask(command, accept=lambda line: line[:3] in ("OK", "ERR"))) != "OK":
            raise DeviceFault(f"The sampler did not begin: {reply}.", device_codes=[reply[4:]])
        await ctx.until("!sampling")
        if (end := await self._query("RESULT")) == "clogged":
            message = "The tip was clogged, and has been flushed. No liquid has moved."
            raise DeviceFault(message, hint="It is safe to try again.", device_codes=[end])
        if end != "done":
            raise LinkError(f"Sampling ended as {end!r}.")
        total_ul = ctx.inventory["steps"][1].get("held_ul", 0) + volume_ul + diluent_ul
        return Result({"volume_ul": volume_ul, "dilution": total_ul / volume_ul}, "signal")

    async def _query(self, word: str) -> str:
        reply = await self.link.query(f"{word}?", accept=lambda line: line.startswith(f"{word} "))
        return reply.partition(" ")[2]
