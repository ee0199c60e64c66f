"""The driver that an `opcua` section describes. Its nodes are resolved on connection."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping, Sequence

from asyncua import ua

from hardware_mcp.bridges.mapping.driver import MappedDriver, require_serial
from hardware_mcp.bridges.mapping.values import filled
from hardware_mcp.bridges.opcua.machines import Machine
from hardware_mcp.bridges.opcua.nodes import Method, Nodes, Unmapped, Variable
from hardware_mcp.bridges.opcua.options import Action, Command, Halt, OpcUaOptions, Setter, Write
from hardware_mcp.bridges.opcua.programs import Runner
from hardware_mcp.bridges.opcua.readings import Readings
from hardware_mcp.bridges.opcua.session import Session
from hardware_mcp.bridges.opcua.values import decode, encode
from hardware_mcp.driver import Args, Context, DeviceFault, LinkError, Refused, Result, Setup, Value

_SERIAL = "the serial number"


class OpcUaDriver(MappedDriver):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options: OpcUaOptions = setup.files.options
        self._session = Session(setup)
        self._nodes = Nodes(self._session, setup.connection.root)
        self._readings = Readings(self._session, self._nodes)
        self._variables: dict[str, Variable] = {}
        self._methods: dict[str, Method] = {}
        self._switches: dict[str, Machine] = {}
        self._runners: dict[str, Runner] = {}
        self._stopped: list[Machine] = []

    async def open(self) -> None:
        options, serial = self._options, self.setup.serial
        await self._session.open()
        problems: list[str] = []
        with _collect_problems(problems, "`root`"):
            await self._nodes.find("")
        if not problems:
            for name, reading in [*options.get.items(), (_SERIAL, options.serial)]:
                with _collect_problems(problems, name):
                    if reading:
                        await self._readings.add(name, reading)
            singles = {"the halt": options.halt, "the feed": options.feed}
            for name, command in {**options.set, **options.actions, **singles}.items():
                with _collect_problems(problems, name):
                    if command:
                        await self._resolve(name, command)
        if problems:
            raise LinkError.unreachable(f"The server does not fit the type. {' '.join(problems)}")
        if options.serial and serial is not None:
            require_serial((await self._readings.read([_SERIAL]))[_SERIAL], self.setup)
        await self._readings.subscribe(self.setup.report)

    async def close(self) -> None:
        await self._session.close()

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        return await self._readings.read(names)

    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        if machine := self._switches.get(name):
            await machine.switch(args["value"], ctx)
            return Result()
        command = self._options.set.get(name) or self._options.actions[name]
        # Every value is fitted before the first is sent.
        values, request = self._fitted(command, args)
        sent = False
        try:
            for variable, value in values:
                await self._session.write(variable.node, value, f"Writing {variable.name}", ctx)
                sent = True
            if runner := self._runners.get(name):
                return await runner.run(args, ctx, judged=bool(self._options.actions[name].until))
            if request is None or command.method is None:
                return Result()
            waits = isinstance(command, Action) and command.waits
            answer = await self._session.call(request, command.method, ctx, waits=waits)
        except LinkError as error:
            error.sent |= sent
            raise
        outputs = zip(self._methods[command.method].outputs, answer.OutputArguments or [], strict=False)
        finished = waits and answer.StatusCode.value != ua.StatusCodes.GoodCompletesAsynchronously
        data = {key: decode(each) for key, each in outputs}
        return Result(data, "signal" if finished else "acknowledgement")

    async def write_halt(self, halt: Halt) -> None:
        """A server may carry requests out in any order, so one that was unanswered may follow the halt."""
        overtaken = set(self._session.unanswered)
        await self._halt_once(halt)
        if overtaken:
            await asyncio.wait(overtaken)
            await self._halt_once(halt)

    async def feed(self) -> None:
        if self._options.feed:
            await self._send(self._options.feed)

    async def _halt_once(self, halt: Halt) -> None:
        async def command() -> None:
            try:
                await self._send(halt)
            except DeviceFault:
                # Many servers reject a stop while they are at rest, which `until` then shows.
                if not halt.until:
                    raise

        parts = [command(), *(machine.stop() for machine in self._stopped)]
        for ended in await asyncio.gather(*parts, return_exceptions=True):
            if ended:
                raise ended

    async def _send(self, command: Command) -> None:
        values, request = self._fitted(command, {})
        for variable, value in values:
            await self._session.write(variable.node, value, f"Writing {variable.name}", None)
        if request:
            await self._session.call(request, command.method or "", None)

    def _fitted(
        self, command: Command, args: Args
    ) -> tuple[list[tuple[Variable, ua.Variant]], ua.CallMethodRequest | None]:
        assignments = [(self._variables[each.node], filled(each.value, args)) for each in _writes(command)]
        values = [(variable, encode(value, variable.kind, variable.name)) for variable, value in assignments]
        method = self._methods[command.method] if command.method else None
        return values, method.request(filled(command.arguments, args)) if method else None

    async def _resolve(self, name: str, command: Command) -> None:
        session, nodes = self._session, self._nodes
        for each in _writes(command):
            self._variables[each.node] = await nodes.variable(each.node)
        if command.method:
            self._methods[command.method] = await nodes.method(command.method, command.arguments)
        if isinstance(command, Setter):
            if command.runs:
                self._switches[name] = await Machine.find(session, nodes, command.runs, "Start", "Stop")
        elif isinstance(command, Action):
            if command.program:
                self._runners[name] = await Runner.find(session, nodes, command.program)
        else:
            # A halt or a feed that does not fit must not be found out when it is needed.
            self._fitted(command, {})
        if isinstance(command, Halt):
            self._stopped = [await Machine.find(session, nodes, each, "Stop") for each in command.stop]


def _writes(command: Command) -> list[Write]:
    if isinstance(command, Setter) and command.node:
        return [Write(node=command.node, value="args.value")]
    return command.writes


@contextlib.contextmanager
def _collect_problems(problems: list[str], name: str) -> Iterator[None]:
    try:
        yield
    except (Unmapped, Refused) as error:
        problems.append(f"For {name}: {error}")
