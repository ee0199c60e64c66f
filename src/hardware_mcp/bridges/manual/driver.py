"""Has each step done by a robot or a person, and remembers what they reported."""

import asyncio
import re
from collections.abc import Mapping, Sequence

from hardware_mcp.bridges.manual.options import Entered, HandsConnection, ManualOptions, Step
from hardware_mcp.bridges.mapping.values import parameter
from hardware_mcp.driver import Args, Context, DeviceFault, Instrument, Refused, Result, Setup, Value
from hardware_mcp.model.instructions import Confirmation, Wanted, entered
from hardware_mcp.sim.panel import ask_simulator

FIELD = re.compile(r"\{(\w+)\}")


class ManualSteps:
    def __init__(self, setup: Setup, sources: Mapping[str, Entered]) -> None:
        self._setup, self._sources = setup, sources
        self._capabilities = setup.files.capabilities
        self._connection: HandsConnection = setup.connection
        self._known: dict[str, tuple[Value, float]] = {}

    def reading(self, name: str) -> Value:
        source = self._sources[name]
        if name not in self._known:
            return source.constant
        value, at = self._known[name]
        stale = source.valid_ms and self._setup.clock.monotonic() - at > source.valid_ms / 1000
        return None if stale else value

    def forget(self, write: str, args: Args) -> dict[str, tuple[Value, float]]:
        """What a write changes is unknown from the moment somebody is asked. Gives what was known."""
        return {name: self._known.pop(name) for name in self._effects(write, args) if name in self._known}

    def restore(self, known: Mapping[str, tuple[Value, float]]) -> None:
        self._known |= known

    def _remember(self, values: Mapping[str, Value]) -> None:
        now = self._setup.clock.monotonic()
        self._known |= {name: (value, now) for name, value in values.items() if name in self._sources}

    def finish(
        self, write: str, args: Args, confirmations: list[Confirmation]
    ) -> dict[str, Value | list[str]]:
        """Remember what the write has brought about, and give its result."""
        readings = {name: value for each in confirmations for name, value in each.readings.items()}
        names = list(dict.fromkeys(each.by for each in confirmations))
        self._remember(self._effects(write, args) | readings)
        return {**readings, "done_by": names} if names else dict(readings)

    def _effects(self, write: str, args: Args) -> dict[str, Value]:
        action = self._capabilities.actions.get(write)
        effects = action.effects if action else {write: "args.value"}
        return {name: args.get(key) if (key := parameter(each)) else each for name, each in effects.items()}

    async def do(self, step: Step, write: str, args: Args, ctx: Context) -> Confirmation:
        """Raises Refused if nobody did any of it."""
        assert step.ask
        properties, connection = self._capabilities.properties, self._connection
        wanted = {name: Wanted(properties[name], *self._sources[name].range or ()) for name in step.enter}
        robot = await ctx.delegate(step.task) if step.task else None
        done = Confirmation(robot, {}) if robot else None
        if done is None and not (connection.stand_in and connection.simulator_port):
            done = await ctx.instruct(self._instruction(step.ask, args), wanted)
        if port := connection.simulator_port:
            request = {"action": write, "args": dict(args), "task": step.task}
            answer = await asyncio.to_thread(ask_simulator, port, "hand", **request)
            if answer.declined is not None:
                raise Refused("not_permitted", f"The simulated person declined: {answer.declined}", hint="")
            taken = {name: value for name, value in answer.readings.items() if name in wanted}
            done = done or Confirmation("simulator", entered(wanted, taken))
        assert done
        self._remember(done.readings)
        return done

    def _instruction(self, text: str, args: Args) -> str:
        """A caller's text stands in quotes, so that it cannot pass for part of the instruction."""

        def word(field: re.Match[str]) -> str:
            value = args.get(field[1])
            if value is None:
                return self._setup.name if field[1] == "device" else "(not given)"
            if isinstance(value, bool):
                return "on" if value else "off"
            return repr(value) if isinstance(value, str) else f"{value:.15g}"

        return FIELD.sub(word, text)


def partial_failure(refusal: Refused, number: int) -> DeviceFault:
    """A refusal says that nothing was done, which holds only of a first step."""
    message = f"Step {number} was not done, but those before it were. {refusal.message}"
    return DeviceFault(message, code="not_confirmed", partial=True)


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
