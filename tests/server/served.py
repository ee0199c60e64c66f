"""A lab served in this process, and raw clients of its local socket."""

import asyncio
import contextlib
import itertools
import json

import httpx2

from hardware_mcp.daemon.wiring import initialise, open_service
from hardware_mcp.model.access import Credentials
from hardware_mcp.transport.listeners import listening

OLD, NEW = "2025-11-25", "2026-07-28"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": NEW,
    "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
    "io.modelcontextprotocol/clientCapabilities": {},
}
INITIALIZE = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}}
DEADLINE_S = 30


def dose(action_id, **more):
    arguments = {"device": "doser-01", "action": "dispense", "args": {"volume_ul": 100}}
    return {**arguments, "action_id": action_id, **more}


async def until(condition):
    async with asyncio.timeout(DEADLINE_S):
        while not condition():
            await asyncio.sleep(0.005)


class Socket:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer
        self.seen = []
        self._ids = itertools.count(1)
        self.meta = {}

    @classmethod
    async def open(cls, address, **hello):
        self = cls(*await asyncio.open_connection("127.0.0.1", address["port"], limit=2**24))
        self.send({"secret": address["secret"], "protocol": "api", "agent": "tester", **hello})
        self.greeting = await self.next()
        self.seen.clear()
        return self

    def send(self, message):
        self.writer.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")

    async def next(self):
        """The next message, or None if the daemon has closed the connection."""
        self.raw = await asyncio.wait_for(self.reader.readline(), DEADLINE_S)
        if not self.raw:
            return None
        self.seen.append(json.loads(self.raw))
        return self.seen[-1]

    async def first(self, matches):
        found = next(filter(matches, self.seen), None)
        while found is None:
            message = await self.next()
            assert message is not None, "the daemon closed the connection"
            found = message if matches(message) else None
        return found

    async def answer(self, request_id):
        return await self.first(lambda message: message.get("id", ...) == request_id)

    def ask(self, operation, **params):
        self.send({"id": (request_id := next(self._ids)), "operation": operation, "params": params})
        return request_id

    async def call(self, operation, **params):
        return (await self.answer(self.ask(operation, **params)))["result"]

    def request(self, method, meta=None, **params):
        if self.meta or meta:
            params["_meta"] = self.meta | (meta or {})
        self.send(
            {"jsonrpc": "2.0", "id": (request_id := next(self._ids)), "method": method, "params": params}
        )
        return request_id

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    async def rpc(self, method, **params):
        return await self.answer(self.request(method, **params))

    async def start_mcp(self, revision):
        if revision == NEW:
            self.meta = ENVELOPE
        else:
            await self.rpc("initialize", **INITIALIZE)
            self.notify("notifications/initialized")
        return self

    async def tool(self, tool, /, **arguments):
        return result_of(await self.rpc("tools/call", name=tool, arguments=arguments))

    async def resource(self, uri):
        return json.loads((await self.rpc("resources/read", uri=uri))["result"]["contents"][0]["text"])

    def close(self):
        self.writer.transport.abort()


def result_of(response):
    result = json.loads(response["result"]["content"][0]["text"])
    assert response["result"]["isError"] == (result.get("status") in ("refused", "failed", "unknown"))
    return result


class Served:
    def __init__(self, root, service, address, operator_token, stack):
        self.root, self.service, self.address, self.operator_token = root, service, address, operator_token
        self.url = address["url"]
        self._stack = stack
        self._operator = service.identify(Credentials(via="cli", token=operator_token))

    async def operator(self, operation, **params):
        result = await self.service.call(self._operator, operation, params)
        assert result.get("status") != "refused", result
        return result

    async def apply(self):
        await self.operator("apply", digest=(await self.operator("apply"))["digest"])

    async def token(self, name, role="agent"):
        return (await self.operator("token_create", name=name, role=role))["token"]

    async def socket(self, **hello):
        connection = await Socket.open(self.address, **hello)
        self._stack.callback(connection.close)
        return connection

    async def mcp(self, revision=OLD, **hello):
        return await (await self.socket(protocol="mcp", **hello)).start_mcp(revision)

    async def http(self, token=None, verify=False):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx2.AsyncClient(
            base_url=self.url, headers=headers, timeout=DEADLINE_S, trust_env=False, verify=verify
        )
        return await self._stack.enter_async_context(client)


@contextlib.asynccontextmanager
async def serve(root, settings=None):
    if settings is not None:
        (root / "lab.yaml").write_text(json.dumps(settings), encoding="utf-8")
    token = initialise(root)
    async with (
        open_service(root) as service,
        listening(service) as address,
        contextlib.AsyncExitStack() as stack,
    ):
        yield Served(root, service, address, token, stack)
