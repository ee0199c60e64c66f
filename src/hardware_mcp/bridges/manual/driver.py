"""An instrument that only hands can work."""

from collections.abc import Mapping, Sequence

from hardware_mcp.bridges.manual.hands import Hands, part_of_the_way, result_of
from hardware_mcp.bridges.manual.options import ManualOptions
from hardware_mcp.driver import Args, Context, Instrument, Refused, Result, Setup, Value


class ManualDriver(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options: ManualOptions = setup.files.options
        self._hands = Hands(setup, self._options.get)

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        return {name: self._hands.reading(name) for name in names}

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        hands, confirmations = self._hands, []
        known = hands.forget(name, args)
        for number, step in enumerate((self._options.set.get(name) or self._options.actions[name]).steps, 1):
            ctx.checkpoint()
            try:
                confirmations.append(await hands.do(step, name, args, ctx))
            except Refused as refusal:
                if number > 1:
                    raise part_of_the_way(refusal, number) from None
                hands.restore(known)
                raise
        result = result_of(confirmations)
        hands.remember(hands.effects(name, args) | result)
        return Result(result, "acknowledgement")
