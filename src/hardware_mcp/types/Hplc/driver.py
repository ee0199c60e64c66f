"""The reference HPLC. It keeps each trace as the detector gave it, and leaves the peaks to the analysis."""

from hardware_mcp.driver import Context, DeviceFault, Instrument, Link, LinkError, Result, Setup, Value

PAGE = 200
MAX_POINTS = 100_000


class Hplc(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.link = Link(setup, encoding="utf-8")

    async def open(self) -> None:
        await self.link.open()

    async def close(self) -> None:
        await self.link.close()

    async def halt(self) -> None:
        await self.link.halt("STOP", accept="STOPPED".__eq__)

    async def get_running(self) -> str:
        return await self._query("BUSY")

    async def get_pressure_bar(self) -> str:
        return await self._query("PRESSURE")

    async def get_eluent_ml(self) -> str:
        return await self._query("ELUENT")

    async def get_leak(self) -> str:
        return await self._query("LEAK")

    async def do_inject(self, ctx: Context, volume_ul: float, **_: str) -> Result:
        source = ctx.inventory["steps"][0]
        result = await self._record(ctx, f"INJECT {volume_ul:.1f} {source['slot']} {source['well']}")
        return Result(
            result | {"volume_ul": volume_ul, "labware": source["labware"], "well": source["well"]}, "signal"
        )

    async def do_inject_standard(
        self, ctx: Context, substance: str, concentration_mg_per_ml: float, volume_ul: float
    ) -> Result:
        result = await self._record(
            ctx, f"STANDARD {volume_ul:.1f} {concentration_mg_per_ml:.3f} {substance}"
        )
        known = {"substance": substance, "concentration_mg_per_ml": concentration_mg_per_ml}
        return Result(result | {"volume_ul": volume_ul, **known}, "signal")

    async def _record(self, ctx: Context, command: str) -> dict[str, Value]:
        if (reply := await self.link.ask(command, accept=lambda line: line[:3] in ("OK", "ERR"))) != "OK":
            raise DeviceFault(f"The HPLC did not begin: {reply}.", device_codes=[reply[4:]])
        await ctx.until("!running")
        end, *numbers = (await self._query("RESULT")).split()
        if end == "lamp":
            message = "The lamp went out. The sample was injected, and there is no chromatogram."
            raise DeviceFault(message, device_codes=[end], done=range(len(ctx.inventory["steps"])))
        if end != "done":
            raise LinkError(f"The run ended as {end!r}.")
        points, step_min, limit_mau = int(numbers[0]), float(numbers[1]), float(numbers[2])
        signal: list[float] = []
        for first in range(0, min(points, MAX_POINTS), PAGE):
            signal += map(float, (await self._query("TRACE", f" {first} {PAGE}")).split())
        if len(signal) != points:
            raise LinkError(f"The HPLC announced {points} points, and {len(signal)} were read.")
        rows = "".join(f"{index * step_min:.5f},{value}\n" for index, value in enumerate(signal))
        stored = await ctx.store("chromatogram.csv", f"time_min,mAU\n{rows}", media_type="text/csv")
        return {"chromatogram": stored, "limit_mau": limit_mau, "saturated": max(signal) >= limit_mau}

    async def _query(self, word: str, rest: str = "") -> str:
        reply = await self.link.query(f"{word}?{rest}", accept=lambda line: line.startswith(f"{word} "))
        return reply.partition(" ")[2]
