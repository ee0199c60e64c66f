"""The driver that a `line` section describes."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

from hardware_mcp.bridges.line.options import Action, Command, Halt, LineOptions, Setter, ValueMap
from hardware_mcp.bridges.line.values import Template, parse_fields, parse_value
from hardware_mcp.bridges.mapping.check import fault_inputs
from hardware_mcp.bridges.mapping.driver import MappedDriver
from hardware_mcp.driver import Args, Context, DeviceFault, Link, LinkError, Result, Setup, Value
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.driver.readings import is_overload
from hardware_mcp.driver.synchroniser import Unexpected
from hardware_mcp.model.errors import quoted

_template, _pattern = lru_cache(1024)(Template), lru_cache(1024)(Pattern)


class LineDriver(MappedDriver):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options: LineOptions = setup.files.options
        self._options = options
        self._errors = [Pattern(text) for text in options.errors]
        self._meanings = {str(code): meaning for code, meaning in options.error_codes.items()}
        self._queries = {
            name: (Template(query.send).fill({}, {}), Pattern(query.expect), _seconds(query.timeout_ms))
            for name, query in options.get.items()
        }
        self._alarms = [(alarm, self.condition(alarm.when, None)) for alarm in options.alarms]
        self._fault_inputs = fault_inputs(setup.files)
        self._raised: set[str] = set()
        unsolicited = [Pattern(text) for text in options.unsolicited]
        self._link = Link(
            setup,
            terminator=options.terminator,
            reply_terminator=options.reply_end,
            timeout_s=options.timeout_ms / 1000,
            gap_s=options.gap_ms / 1000,
            encoding=options.encoding,
            unsolicited=lambda line: any(each.match(line) is not None for each in unsolicited),
        )

    async def open(self) -> None:
        await self._link.open()

    async def close(self) -> None:
        await self._link.close()

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        if self._unfinished:  # A fault in mid-action must show, whether or not its property is polled.
            names = list(dict.fromkeys([*names, *self._fault_inputs]))
        replies: dict[str, str | None] = {}
        values: dict[str, Value] = {}
        silence = None
        for name in names:
            command, _, timeout_s = self._queries[name]
            if command not in replies:
                replies[command] = None
                try:
                    accept = partial(self._answers, name)
                    replies[command] = await self._link.query(command, accept=accept, timeout_s=timeout_s)
                except Unexpected:
                    pass
                except LinkError as error:
                    if error.lost:
                        raise
                    silence = error
            reply = replies[command]
            values[name] = None if reply is None or self._fault(reply) else self._value(name, reply)
        if silence and not any(replies.values()):
            raise silence
        values = {name: None if is_overload(value) else value for name, value in values.items()}
        self._judge_alarms(values)
        return values

    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        write: Setter | Action = self._options.set.get(name) or self._options.actions[name]
        command = _template(write.send).fill(args, write.maps, self._options.reserved)
        return Result(await self._send(command, write, write.maps, _seconds(write.timeout_ms)))

    async def write_halt(self, halt: Halt) -> None:
        command = Template(halt.send).fill({}, {})
        accept = None if halt.expect is None else partial(self._acknowledges, Pattern(halt.expect), {})
        reply = await self._link.halt(command, accept=accept, gap_s=_seconds(halt.gap_ms))
        if reply is not None and (fault := self._fault(reply)):
            raise fault

    async def feed(self) -> None:
        if feed := self._options.feed:
            await self._send(Template(feed.send).fill({}, {}), feed, {}, None)

    async def _send(
        self, command: str, spec: Command, maps: dict[str, ValueMap], timeout_s: float | None
    ) -> dict[str, Value]:
        """Write once, and give the fields of the reply."""
        gap_s = _seconds(spec.gap_ms)
        if spec.expect is None:
            lines = await self._link.tell(command, listen=bool(self._errors), gap_s=gap_s)
            for fault in filter(None, map(self._fault, lines)):
                raise fault
            for line in filter(None, lines):
                raise Unexpected(f"The instrument answered {quoted(command)} with {quoted(line)}.")
            return {}
        expect = _pattern(spec.expect)
        accept = partial(self._acknowledges, expect, maps)
        reply = await self._link.ask(command, accept=accept, timeout_s=timeout_s, gap_s=gap_s)
        if error := self._fault(reply):
            raise error
        return parse_fields(expect, reply, maps) or {}

    def _acknowledges(self, expect: Pattern, maps: dict[str, ValueMap], line: str) -> bool:
        if not line:
            return not expect.text
        return parse_fields(expect, line, maps) is not None or self._fault(line) is not None

    def _answers(self, name: str, line: str) -> bool:
        """Whether a line is the reply to a property's query, though perhaps one without a reading."""
        expect = self._queries[name][1]
        fields = expect.match(line) if line else None
        if fields is not None and (
            expect.has_fixed_text
            or self._value(name, line) is not None
            or fields["value"] in map(str, self._options.get[name].map)
        ):
            return True
        return self._fault(line) is not None

    def _value(self, name: str, line: str) -> Value:
        declared = self.capabilities.properties[name].type
        return parse_value(self._queries[name][1], line, declared, self._options.get[name].map)

    def _fault(self, line: str) -> DeviceFault | None:
        for pattern in self._errors:
            if (fields := pattern.match(line)) is None:
                continue
            code = fields.get("code", line)
            # A pattern such as "{code}" fits any line, so there only the listed codes are errors.
            if pattern.has_fixed_text or code in self._meanings:
                message = f"The instrument answered {quoted(line)}. {self._meanings.get(code, '')}"
                return DeviceFault(message.strip(), device_codes=[code[:80]])
        return None

    def _judge_alarms(self, values: Mapping[str, Value]) -> None:
        for alarm, when in self._alarms:
            active = when.evaluate(values)
            # A fault is reported for as long as it stands, so that a reset cannot hide it.
            if active and (alarm.fault or alarm.code not in self._raised):
                self._raised.add(alarm.code)
                self.setup.report.alarm(alarm.code, alarm.message, fault=alarm.fault)
            elif active is False and alarm.code in self._raised:
                self._raised.remove(alarm.code)
                if not alarm.fault:
                    self.setup.report.clear(alarm.code)


def _seconds(millis: int | None) -> float | None:
    return None if millis is None else millis / 1000
