"""The driver that a `sila2` section describes. Its library blocks, and clashes with others: see client.py."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from hardware_mcp.bridges.mapping.driver import MappedDriver, require_serial
from hardware_mcp.bridges.mapping.values import filled, pick
from hardware_mcp.bridges.sila2.options import Call, Halt, Query, SilaOptions, Switch
from hardware_mcp.bridges.sila2.trust import trust
from hardware_mcp.driver import Args, Context, DeviceFault, LinkError, Result, Setup, Value
from hardware_mcp.driver.worker import WorkerDriver
from hardware_mcp.driver.worker_transport import missing_module
from hardware_mcp.model.layout import state_dir

_CLIENT = Path(__file__).with_name("client.py")


class SilaDriver(MappedDriver):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options: SilaOptions = setup.files.options
        self._worker = WorkerDriver(setup, _CLIENT, "Client")

    async def open(self) -> None:
        setup, options = self.setup, self._options
        if find_spec("sila2") is None:
            raise LinkError.unreachable(missing_module("sila2", "sila2"))
        for _, message in setup.connection.mistakes():
            raise LinkError.unreachable(message)
        # What the worker looks up on connection, each with the name to report if it is missing.
        queries = {**options.get, "the serial number": options.serial}
        constant = {"the halt": options.halt, "the feed": options.feed}
        start = {
            "properties": [(name, query.property) for name, query in queries.items() if query],
            "commands": [(name, call.command, list(call.parameters)) for name, call in self._calls()],
            "constant": {name: (call.command, call.parameters) for name, call in constant.items() if call},
            "timeout_s": options.timeout_ms / 1000,
            "tls": await trust(setup.connection, setup.lab) if setup.connection.tls else None,
            "lock": lock_identifier(setup.lab) if setup.connection.lock else None,
        }
        self._worker = WorkerDriver(setup, _CLIENT, "Client", extra="sila2", options=start)
        await self._worker.open()
        if options.serial and setup.serial is not None:
            (found,) = await self._query([options.serial])
            require_serial(found, setup)

    async def close(self) -> None:
        await self._worker.close()

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        return dict(zip(names, await self._query([self._options.get[name] for name in names]), strict=True))

    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        write = self._options.set.get(name) or self._options.actions[name]
        call = (
            (write.when_true if args["value"] else write.when_false) if isinstance(write, Switch) else write
        )
        waits = not isinstance(write, Switch) and write.waits
        job = {"parameters": filled(call.parameters, args), "waits": waits}
        return await self._worker.act(call.command, job, ctx)

    async def write_halt(self, halt: Halt) -> None:
        try:
            await self._worker.halt()
        except DeviceFault:
            # Many servers reject a stop while they are at rest, which `until` then shows.
            if not halt.until:
                raise

    async def feed(self) -> None:
        await self._worker.feed()

    async def _query(self, queries: list[Query]) -> list[Value]:
        answers = await self._worker.read(list({query.property for query in queries}))
        return [pick(answers[query.property], query.field) for query in queries]

    def _calls(self) -> Iterator[tuple[str, Call]]:
        for name, write in {**self._options.set, **self._options.actions}.items():
            for call in (write.when_true, write.when_false) if isinstance(write, Switch) else (write,):
                yield name, call


def lock_identifier(lab: Path) -> str:
    """One for the lab, so that a restarted daemon and a second device on the server hold the same lock."""
    file = state_dir(lab) / "sila2-lock"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        file.write_text(secrets.token_hex(16), encoding="utf-8")
    return file.read_text(encoding="utf-8")
