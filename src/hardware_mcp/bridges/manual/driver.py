"""An instrument that only hands can work."""

from collections.abc import Mapping, Sequence

from hardware_mcp.bridges.manual.options import ManualOptions
from hardware_mcp.bridges.manual.steps import ManualSteps, partial_failure
from hardware_mcp.driver import Args, Context, Instrument, Refused, Result, Setup, Value


class ManualDriver(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options: ManualOptions = setup.files.options
        self._manual = ManualSteps(setup, self._options.get)

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        return {name: self._manual.reading(name) for name in names}

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        manual, confirmations = self._manual, []
        known = manual.forget(name, args)
        for number, step in enumerate((self._options.set.get(name) or self._options.actions[name]).steps, 1):
            ctx.checkpoint()
            try:
                confirmations.append(await manual.do(step, name, args, ctx))
            except Refused as refusal:
                if number > 1:
                    raise partial_failure(refusal, number) from None
                manual.restore(known)
                raise
        return Result(manual.finish(name, args, confirmations))
