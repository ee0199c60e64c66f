"""The reference solid doser. Its result comes after the dose has ended, which protocol.yaml cannot say."""

from hardware_mcp.driver import Context, DeviceFault, Instrument, Link, LinkError, Refused, Result, Setup

FAULTS = {
    "no_flow": "No powder came out of the head, and the vial is as it was.",
    "stalled": "The powder stopped flowing before the dose was complete.",
}


class SolidDoser(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.link = Link(setup, encoding="utf-8")

    async def open(self) -> None:
        await self.link.open()

    async def close(self) -> None:
        await self.link.close()

    async def halt(self) -> None:
        await self.link.halt("STOP", accept="STOPPED".__eq__)

    async def get_substance(self) -> str:
        return await self._query("SUBSTANCE")

    async def get_lot(self) -> str:
        return await self._query("LOT")

    async def get_stock_mg(self) -> str:
        return await self._query("STOCK")

    async def get_dosing(self) -> str:
        return await self._query("BUSY")

    async def get_extraction_on(self) -> str:
        return await self._query("EXTRACTION")

    async def do_dose(
        self, ctx: Context, destination: str, substance: str, mass_mg: float, destination_well: str = "A1"
    ) -> Result:
        if any(step["slot"] != f"{self.setup.name}/pan" for step in ctx.inventory["steps"]):
            raise Refused(
                "precondition_failed", "It doses only on its own pan.", hint="Move the labware there."
            )
        # In a lab that keeps no inventory, nothing else has looked at the well's name.
        well = next((step["well"] for step in ctx.inventory["steps"]), destination_well)
        if not (well.isascii() and well.isalnum()):
            raise Refused("invalid_argument", f"{well!r} is no well.", hint="Name one such as A1.")
        lot = await self.get_lot()
        reply = await self.link.ask(
            f"DOSE {well} {mass_mg:.1f}", accept=lambda line: line[:3] in ("OK", "ERR")
        )
        if reply != "OK":
            raise DeviceFault(f"The doser did not begin: {reply}.", device_codes=[reply[4:]])
        await ctx.until("!dosing")
        end, _, dosed_mg = (await self._query("RESULT")).partition(" ")
        if end in FAULTS:
            message = f"{FAULTS[end]} {dosed_mg} mg went in."
            raise DeviceFault(message, device_codes=[end], partial=end != "no_flow")
        if end != "done":
            raise LinkError(f"The dose ended as {end!r}.")
        return Result({"mass_mg": float(dosed_mg), "substance": substance, "lot": lot}, "signal")

    async def _query(self, word: str) -> str:
        reply = await self.link.query(f"{word}?", accept=lambda line: line.startswith(f"{word} "))
        return reply.partition(" ")[2]
