"""A scripted instrument on a loopback port, and drivers made without a daemon."""

import asyncio
import contextlib
import socket
from pathlib import Path

from ruamel.yaml import YAML

from hardware_mcp.bridges import line, python
from hardware_mcp.driver import Setup
from hardware_mcp.model.capabilities import CapabilitiesFile
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.protocol import ProtocolFile, TypeFiles
from hardware_mcp.model.safety import SafetyFile

INFOS = {"line": line.INFO, "python": python.INFO}
IDENTITY = "ACME,SN1"
DISCOVERY = "discovery: {send: 'ID?', expect: 'ACME,{serial}'}\n"


class Peer:
    """`script` maps a command to its reply: text, raw bytes, None, or a list of those to use up in turn."""

    def __init__(self, script=None, terminator=b"\r\n"):
        self.script = {"ID?": IDENTITY, **(script or {})}
        self.received = []
        self.connections = 0
        self._terminator = terminator
        self._held = None
        self._hold_at = None
        self._writers = []

    async def __aenter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self._server = await asyncio.start_server(self._serve, sock=listener)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self.hang_up()

    def address(self, kind="tcp"):
        if kind == "serial":
            return {"kind": "serial", "port": f"socket://127.0.0.1:{self.port}"}
        return {"kind": "tcp", "host": "127.0.0.1", "port": self.port}

    def stall_at(self, command):
        """From this command on, replies queue up until `release`."""
        self._hold_at = command

    def release(self, count=None):
        held, self._hold_at = self._held, None
        self._held = None if count is None else held[count:]
        self.say(b"".join(held[:count]))

    def say(self, data):
        self._writers[-1].write(data)

    async def hang_up(self):
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.sleep(0)

    async def got(self, command, count=1):
        await until(lambda: self.received.count(command) >= count)

    async def _serve(self, reader, writer):
        self.connections += 1
        self._writers.append(writer)
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
            while True:
                self._take((await reader.readuntil(self._terminator)).removesuffix(self._terminator).decode())

    def _take(self, command):
        self.received.append(command)
        if command == self._hold_at and self._held is None:
            self._held = []
        reply = self.script.get(command)
        if isinstance(reply, list):
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        if reply is not None:
            data = reply if isinstance(reply, bytes) else reply.encode() + b"\r\n"
            self.say(data) if self._held is None else self._held.append(data)


class Reports(list):
    def clear(self, code):
        self.append(("clear", code))

    def __getattr__(self, name):
        return lambda *args, **named: self.append((name, *args, *named.values()))


class Ctx:
    clock = Clock()
    remaining_s = 60.0

    def __init__(self):
        self.calls = []

    def progress(self, fraction=None, message=""):
        self.calls.append((fraction, message))

    @property
    def inventory(self):
        return {}

    def checkpoint(self):
        self.calls.append("checkpoint")

    async def until(self, condition, *, stable_s=0):
        self.calls.append((condition, stable_s))


async def until(holds):
    async with asyncio.timeout(30):
        while not holds():
            await asyncio.sleep(0.002)


async def cancel(task):
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


def type_files(protocol, capabilities="{}", safety="{}", folder=Path()):
    load = YAML(typ="safe").load
    data = load(protocol)
    options = INFOS[data["driver"]].options.model_validate(data.pop(data["driver"], {}))
    return TypeFiles(
        folder,
        ProtocolFile.model_validate(data),
        options,
        CapabilitiesFile.model_validate(load(capabilities)),
        SafetyFile.model_validate(load(safety)),
    )


def setup_for(files, connection, serial="SN1"):
    where = INFOS[files.protocol.driver].connection.model_validate(files.protocol.transport | connection)
    return Setup("unit", serial, files, where, files.folder, Clock(), Reports())


@contextlib.asynccontextmanager
async def opened(thing):
    await thing.open()
    try:
        yield thing
    finally:
        await thing.close()
