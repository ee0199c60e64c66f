"""The driver that a `visa` section describes. Values become text here, and the worker talks to VISA."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hardware_mcp.bridges.line.options import ValueMap
from hardware_mcp.bridges.line.values import Template, parse_fields, reading
from hardware_mcp.bridges.mapping.driver import MappedDriver
from hardware_mcp.bridges.visa.options import Action, Commands, Halt, Setter, VisaOptions
from hardware_mcp.driver import Args, Context, LinkError, OutcomeUnknown, Result, Setup, Value
from hardware_mcp.driver.framing import frame
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.driver.readings import is_overload
from hardware_mcp.driver.worker import WorkerDriver
from hardware_mcp.model.errors import quoted

_SESSION = Path(__file__).with_name("session.py")
_RESERVED = ";,\"'#?"
"""In a text value these would end it, add a parameter, or begin a command, a block or a query."""


class VisaDriver(MappedDriver):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options: VisaOptions = setup.files.options
        discovery = setup.files.protocol.question
        assert discovery is not None
        self._options, self._discovery = options, discovery
        self._queries = {
            name: (Template(query.send).fill({}, {}), Pattern(query.expect))
            for name, query in options.get.items()
        }
        session = {
            **options.model_dump(
                include={"terminator", "reply_terminator", "timeout_ms", "error_query", "opc"}
            ),
            "address": setup.connection.address,
            "question": discovery.send,
            "halt": _filled(options.halt, {}, {}),
            "feed": _filled(options.feed, {}, {}),
        }
        # A query that times out is followed by the question that finds the place again.
        patience_s = 3 * options.timeout_ms / 1000
        self._worker = WorkerDriver(
            setup, _SESSION, "Scpi", extra="visa", options=session, timeout_s=patience_s
        )

    async def identify(self) -> str:
        """Connect, and give the answer to the `discovery` question."""
        await self._worker.open()
        return str((await self._worker.read([self._discovery.send]))[self._discovery.send])

    async def open(self) -> None:
        question, expect, identity = self._discovery.send, self._discovery.expect, await self.identify()
        fields, wanted = Pattern(expect).match(identity), self.setup.serial
        if fields is None:
            problem = (
                f"The instrument answered {quoted(question)} with {quoted(identity)}, not {quoted(expect)}."
            )
        elif wanted is not None and fields.get("serial", wanted) != wanted:
            problem = f"This is the unit {quoted(fields['serial'])}, and instance.md names {quoted(wanted)}."
        else:
            return
        raise LinkError.unreachable(problem)

    async def close(self) -> None:
        await self._worker.close()

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        queries = {name: self._queries[name][0] for name in names}
        replies = await self._worker.read(list(dict.fromkeys(queries.values())))
        values = {name: self._value(name, replies[query]) for name, query in queries.items()}
        if None in values.values():
            # A stray line may have passed for one reply, and then each later one answers another query.
            replies = await self._worker.read([self._discovery.send, *filter(replies.get, replies)])
            values = {name: self._value(name, replies.get(query)) for name, query in queries.items()}
        return values

    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        write: Setter | Action = self._options.set.get(name) or self._options.actions[name]
        expect, fetch = (write.expect, write.fetch) if isinstance(write, Action) else (None, None)
        job = {
            "commands": _filled(write, args, write.maps),
            "answered": bool(expect and not fetch),
            "fetch": fetch and Template(fetch).fill({}, {}),
            "opc": write.opc or self._options.opc,
            "timeout_ms": write.timeout_ms or self._options.timeout_ms,
        }
        done = await self._worker.act(name, job, ctx)
        reply = done.data["reply"]
        fields = parse_fields(Pattern(expect), reply, write.maps) if expect else {}
        if fields is None:
            raise OutcomeUnknown(f"The instrument answered {quoted(reply)}, not {quoted(expect)}.")
        return replace(done, data=fields)

    async def write_halt(self, halt: Halt) -> None:
        await self._worker.halt()

    async def feed(self) -> None:
        await self._worker.feed()

    def _value(self, name: str, reply: Value) -> Value:
        expect = self._queries[name][1]
        fields = expect.match(reply) if isinstance(reply, str) else None
        if fields is None or is_overload(fields["value"]):
            return None
        declared = self.capabilities.properties[name].type
        return reading(fields["value"], expect.kinds["value"], declared, self._options.get[name].map)


def _filled(write: Commands | None, args: Args, maps: dict[str, ValueMap]) -> list[str]:
    texts = [Template(each).fill(args, maps, _RESERVED) for each in (write.commands if write else ())]
    return [frame(each, "\n", "ascii").decode().removesuffix("\n") for each in texts]
