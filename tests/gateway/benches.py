"""Benches and a gateway on loopback.

async with linked(tmp_path, {"east": {"doser-01": port}, "west": {"doser-02": port}}) as lab:
    await lab.call("get", device="doser-01")            # in this process
with spawned(tmp_path, {...}) as (gateway, benches):    # real daemons: tests.support.daemon.Daemon
"""

import asyncio
import contextlib
import json
from urllib.parse import urlsplit

from hardware_mcp.daemon.wiring import initialise, open_service
from hardware_mcp.model.access import Credentials
from hardware_mcp.transport.listeners import listening
from tests.server.served import Served, until
from tests.support.daemon import Daemon
from tests.support.labs import make_lab


def write_settings(root, settings):
    root.mkdir(parents=True, exist_ok=True)
    (root / "lab.yaml").write_text(json.dumps(settings), encoding="utf-8")


def listing(root, name, url, token, **more):
    """An entry of `benches` for the gateway at `root`."""
    root.mkdir(parents=True, exist_ok=True)
    (root / f"{name}.token").write_text(token, encoding="utf-8")
    return {"name": name, "url": url, "token": {"secret_ref": f"file:{name}.token"}, **more}


class Host:
    """A lab in this process that can be ended and started again, at the same URL."""

    def __init__(self, root):
        self.root, self.operator_token = root, initialise(root)
        self.served = self._task = None

    async def start(self):
        opened, self._end = asyncio.get_running_loop().create_future(), asyncio.Event()

        async def hold():
            async with (
                open_service(self.root) as service,
                listening(service) as address,
                contextlib.AsyncExitStack() as stack,
            ):
                opened.set_result(Served(self.root, service, address, self.operator_token, stack))
                await self._end.wait()

        self._task = asyncio.create_task(hold())
        await asyncio.wait([opened, self._task], return_when=asyncio.FIRST_COMPLETED)
        self.served = opened.result() if opened.done() else self._task.result()
        self.service, self.url = self.served.service, self.served.url
        return self

    async def stop(self):
        if self._task:
            self._end.set()
            task, self._task = self._task, None
            await task

    def caller(self, token=None, agent="tester", via="sdk", **more):
        return self.service.identify(Credentials(via=via, local=True, token=token, agent=agent, **more))

    async def call(self, operation, caller=None, /, **params):
        return await self.service.call(caller or self.caller(), operation, params)

    async def operator(self, operation, /, **params):
        return await self.call(operation, self.caller(self.operator_token), **params)

    async def token(self, name, role="agent", **more):
        return (await self.served.operator("token_create", name=name, role=role, **more))["token"]

    def bench(self, name):
        return self.service.federation.gateway.directory.remote[name]

    async def online(self, name, wanted=True):
        await until(lambda: self.bench(name).online == wanted)


class Wire:
    """A TCP relay in front of a bench. `mode` is `up`, `cut`, `frozen`, or `deaf` (answers are lost)."""

    def __init__(self, url):
        self.mode, self._port, self._tasks = "up", urlsplit(url).port, set()

    async def open(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    def set(self, mode):
        """What was held back is lost with its connection."""
        if mode in ("cut", "up"):
            for task in self._tasks:
                task.cancel()
        self.mode = mode

    async def close(self):
        self._server.close()
        self.set("cut")
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _relay(self, reader, writer):
        async def pump(source, sink, passing):
            with contextlib.suppress(OSError):
                while data := await source.read(65536):
                    if self.mode in passing:
                        sink.write(data)

        self._tasks.add(task := asyncio.current_task())
        writers, pumps = [writer], []
        try:
            with contextlib.suppress(OSError, asyncio.CancelledError):
                if self.mode != "cut":
                    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
                    writers.append(far_writer)
                    pumps.append(asyncio.create_task(pump(reader, far_writer, ("up", "deaf"))))
                    pumps.append(asyncio.create_task(pump(far_reader, writer, ("up",))))
                    await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in pumps:
                each.cancel()
            for each in writers:
                each.close()
            self._tasks.discard(task)


@contextlib.asynccontextmanager
async def linked(root, benches, *, role="operator", settings=None, own=None):
    """The gateway, with `hosts` and `wires` by bench. A bench is a ready folder, or its dosers' ports."""
    async with contextlib.AsyncExitStack() as stack:
        hosts, wires, listed = {}, {}, []
        for name, lab in benches.items():
            hosts[name] = host = Host(make_lab(root / name, lab) if isinstance(lab, dict) else lab)
            stack.push_async_callback(host.stop)
            wires[name] = await Wire((await host.start()).url).open()
            stack.push_async_callback(wires[name].close)
            token = await host.token("hub", role, gateway=True)
            listed.append(listing(root / "gateway", name, wires[name].url, token))
        if own:
            make_lab(root / "gateway", own)
        write_settings(root / "gateway", {"benches": listed, "bench_timeout_s": 30, **(settings or {})})
        gateway = Host(root / "gateway")
        stack.push_async_callback(gateway.stop)
        await gateway.start()
        gateway.hosts, gateway.wires, gateway.listed = hosts, wires, listed
        for name in benches:
            await gateway.online(name)
        yield gateway


@contextlib.contextmanager
def spawned(root, benches, *, role="operator", settings=None):
    """The same as daemons of their own: the gateway, and the benches by name."""
    with contextlib.ExitStack() as stack:
        daemons, listed = {}, []
        for name, lab in benches.items():
            folder = make_lab(root / name, lab) if isinstance(lab, dict) else lab
            daemons[name] = daemon = stack.enter_context(Daemon(folder))
            _, made = daemon.run("token", "create", "hub", "--role", role, "--gateway", token=daemon.token)
            listed.append(listing(root / "gateway", name, daemon.url, made["token"]))
        write_settings(root / "gateway", {"benches": listed, **(settings or {})})
        yield stack.enter_context(Daemon(root / "gateway")), daemons


def code(answer):
    return (answer.get("error") or {}).get("code")


async def eventually(ask, key=None):
    """The first answer of `ask` that is true, or whose `key` is."""
    async with asyncio.timeout(60):
        while not ((answer := await ask()) and (key is None or answer.get(key))):
            await asyncio.sleep(0.02)
    return answer


async def column(lab, key):
    """One column of `discover`, by device."""
    return {each["name"]: each[key] for each in (await lab.call("discover"))["devices"]}


def last_stopper(device):
    return list(device.stops.values())[-1].by if device.stops else None
