"""The driver that a `command` section describes."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from hardware_mcp.bridges.command.options import CommandOptions, Halt, Query, Write
from hardware_mcp.bridges.line.values import Template, reading
from hardware_mcp.bridges.mapping.driver import MappedDriver, require_serial
from hardware_mcp.bridges.mapping.values import pick
from hardware_mcp.client.platform import end_group
from hardware_mcp.driver import Args, Context, LinkError, Result, Setup, Value
from hardware_mcp.driver.instrument import nothing_sent
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused, quoted

MAX_OUTPUT = 1024 * 1024
"""Only so much of the end of each output is kept."""
_ENDING_S = 1.0
_CRASHED = 0xC0000000  # Windows gives a status from here on; elsewhere a signal gives a negative code.


class Output(NamedTuple):
    code: int
    text: str
    errors: str


class CommandDriver(MappedDriver):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options: CommandOptions = setup.files.options
        self._program = setup.connection.command_line(setup.lab)
        self._variables = setup.connection.variables(setup.lab)
        self._endings: set[asyncio.Future[tuple[str, str, int]]] = set()
        self._reading = asyncio.Lock()
        self._killed = False
        """The program of the last write was killed, and did not end by itself."""

    async def open(self) -> None:
        if query := self._options.serial:
            found = self._value(query, await self._query(query), "string")
            if found is None:
                raise LinkError.unreachable("The program gives no serial number.")
            if self.setup.serial is not None:
                require_serial(found, self.setup)

    async def close(self) -> None:
        await self._have_ended()

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        outputs: dict[tuple[str, ...], Output] = {}
        values = {}
        for name in names:
            query = self._options.get[name]
            if (key := tuple(query.args)) not in outputs:
                outputs[key] = await self._query(query)
            values[name] = self._value(query, outputs[key], self.capabilities.properties[name].type)
        return values

    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        write = self._options.set.get(name) or self._options.actions[name]
        words = _words(write, args)
        ctx.checkpoint()
        self._killed = False
        try:
            output = await self._run(words)
        except asyncio.CancelledError:
            self._killed = True
            raise
        self._require_success(output)
        data: dict[str, Value] = {}
        if write.expect is not None:
            expect = Pattern(write.expect)
            if (fields := _last_match(expect, output)) is None:
                message = f"The program ended well, but did not say {quoted(write.expect)}."
                if "\ufffd" in output.text:
                    message += f" Its output is not {self._options.encoding}: set `encoding`."
                raise OutcomeUnknown(message)
            data = {
                key: reading(text, expect.kinds[key], None, write.maps.get(key))
                for key, text in fields.items()
            }
        return Result(data, "signal" if write.waits else "acknowledgement")

    async def write_halt(self, halt: Halt) -> None:
        await asyncio.sleep(0)  # The write that was cancelled kills its program now.
        ended = await self._have_ended()
        if halt.args is not None:
            self._require_success(await self._run([Template(each).fill({}, {}) for each in halt.args]))
        elif not (self._killed or halt.until):
            why = "Its halt only kills the program, and none was running."
            nothing_sent(self.setup.files, why, interrupted=bool(self._unfinished))
        if not ended and not await self._have_ended():
            message = "The program was killed, but something that it started is still running."
            raise DeviceFault(message, hint="End that process, and stop the instrument by hand.")

    async def _have_ended(self) -> bool:
        """A killed program's output stays open while anything that it started lives on."""
        if self._endings:
            await asyncio.wait(self._endings, timeout=_ENDING_S)
        return all(each.done() for each in self._endings)

    async def _query(self, query: Query) -> Output:
        try:
            async with self._reading, asyncio.timeout(self._options.timeout_ms / 1000):
                return await self._run([Template(each).fill({}, {}) for each in query.args])
        except TimeoutError:
            raise LinkError("The program did not end in time.") from None

    def _value(self, query: Query, output: Output, declared: str) -> Value:
        if output.code:
            return None
        if query.field is None:
            expect = Pattern(query.expect or "")
            fields = _last_match(expect, output)
            return reading(fields["value"], expect.kinds["value"], declared, query.map) if fields else None
        try:
            found = pick(json.loads(output.text), query.field)
        except (ValueError, RecursionError):
            return None
        if not isinstance(found, int | float | str):
            return None
        return reading(found if isinstance(found, str) else json.dumps(found), "", declared, query.map)

    def _require_success(self, output: Output) -> None:
        last_output = (output.errors.strip() or output.text.strip())[-300:]
        if not 0 <= output.code < _CRASHED:
            raise OutcomeUnknown(
                f"The program crashed or was killed ({output.code}). {last_output}", origin="software"
            )
        if output.code:
            meaning = self._options.exit_codes.get(output.code, "")
            message = f"The program ended with code {output.code}. {meaning} {last_output}"
            raise DeviceFault(" ".join(message.split()), device_codes=[str(output.code)], partial=True)

    async def _run(self, words: list[str]) -> Output:
        try:
            process = await asyncio.create_subprocess_exec(
                *self._program,
                *words,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                cwd=self.setup.lab,
                env=self._variables,
                start_new_session=True,
            )
        except OSError as error:
            raise LinkError.unreachable(f"The program cannot be started: {error}") from None
        ending = asyncio.ensure_future(
            asyncio.gather(self._tail(process.stdout), self._tail(process.stderr), process.wait())
        )
        try:
            text, errors, code = await asyncio.shield(ending)
        except asyncio.CancelledError:
            end_group(process.pid)
            self._endings.add(ending)
            ending.add_done_callback(self._endings.discard)
            raise
        if code in self._options.unreachable_codes:
            raise LinkError.unreachable(f"The program did not reach the instrument. {errors.strip()[-300:]}")
        return Output(code, text, errors)

    async def _tail(self, stream: asyncio.StreamReader | None) -> str:
        kept, size = bytearray(), 0
        while stream and (chunk := await stream.read(MAX_OUTPUT)):
            kept += chunk
            size += len(chunk)
            del kept[:-MAX_OUTPUT]
        text = kept.decode(self._options.encoding, "replace").removeprefix("\ufeff")
        # What is left of a line that was cut could pass for another number.
        return text if size <= MAX_OUTPUT else text.partition("\n")[2]


def _words(write: Write, args: Args) -> list[str]:
    """A value is one argument or part of one, and can never pass for an option."""
    words = []
    for text in write.args:
        template = Template(text)
        word = template.fill(
            {name: str(each) if isinstance(each, Path) else each for name, each in args.items()}, write.maps
        )
        name = template.fields[0][0] if template.fields and text.startswith("{") else None
        if (
            name
            and isinstance(args[name], str)
            and name not in write.maps
            and word.startswith(("-", "@", "/"))
        ):
            message = f"{name} = {quoted(args[name])} would be read as an option."
            raise Refused("invalid_argument", message, hint="Give a text that does not start with -, @ or /.")
        words.append(word)
    return words


def _last_match(expect: Pattern, output: Output) -> dict[str, str] | None:
    matches = map(expect.match, filter(str.strip, reversed(output.text.splitlines())))
    return next((fields for fields in matches if fields is not None), None)
