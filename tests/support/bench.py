"""A lab's whole service in the test's own process, with no socket in between."""

import asyncio
import itertools
from contextlib import AsyncExitStack
from datetime import timedelta

from hardware_mcp.daemon.wiring import initialise, open_service
from hardware_mcp.model.access import Credentials
from hardware_mcp.model.clock import Clock


class PushedClock(Clock):
    """People's time, which a test can push on. Its two hands move apart when the wall clock is set."""

    ahead_s = wall_ahead_s = 0.0

    def now(self):
        return super().now() + timedelta(seconds=self.ahead_s + self.wall_ahead_s)

    def monotonic(self):
        return super().monotonic() + self.ahead_s


class Bench:
    """`async with Bench(root) as bench` initialises the lab and serves it.

    `await bench.agent.invoke("doser-01", "prime")`, `await bench.operator("reset")`, `bench.caller("other")`.
    """

    def __init__(self, root, **options):
        self.root = root
        self.clock = PushedClock()
        self.operator_token = initialise(root)
        self.agent = self.caller("agent-a")
        self.operator = self.caller(token=self.operator_token)
        self.ids = (f"id-{number}" for number in itertools.count(1))
        self._options = options
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        self.service = await self._stack.enter_async_context(
            open_service(self.root, self.clock, **self._options)
        )
        self.kernel = self.service.kernel
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def restart(self, *, leave_on=False):
        if leave_on:
            await self.kernel.secure(leave_on=True)
        await self.__aexit__()
        await self.__aenter__()

    def caller(self, agent=None, via="sdk", local=True, **presented):
        return BenchCaller(self, Credentials(via=via, local=local, agent=agent, **presented))

    def advance(self, seconds):
        """With the daemon awake. To have it sleep through them, add them to `clock.ahead_s`."""
        runs, until = list(self.service.runs.live.values()), self.clock.ahead_s + seconds
        while runs and self.clock.ahead_s + 5 < until:
            self.clock.ahead_s += 5
            for run in runs:
                run.notice_outage()
        self.clock.ahead_s = until
        self.kernel.tick()

    async def apply(self):
        shown = await self.operator("apply")
        return await self.operator("apply", digest=shown["digest"]) if "digest" in shown else shown

    async def state(self, device="doser-01"):
        return self.kernel.devices.real(device).state

    async def events(self, *kinds):
        await self.kernel.journal.settled()
        return list(self.kernel.journal.read.events(kinds=kinds))


class BenchCaller:
    def __init__(self, bench, credentials):
        self.bench, self.credentials = bench, credentials

    def identify(self):
        return self.bench.service.identify(self.credentials)

    async def __call__(self, operation, /, **params):
        return await self.bench.service.call(self.identify(), operation, params)

    async def invoke(self, device, action, args=None, **options):
        options = {"action_id": next(self.bench.ids), **options}
        return await self("invoke", device=device, action=action, args=args, **options)

    async def set(self, device, name, value, **options):
        options = {"action_id": next(self.bench.ids), **options}
        return await self("set", device=device, name=name, value=value, **options)

    async def get(self, device, name):
        answer = await self("get", device=device, names=[name])
        assert "readings" in answer, answer
        return answer["readings"][name]["value"]


def code(answer):
    """How an answer ended: its status and, if it has one, its error's code."""
    return (answer["status"], answer["error"]["code"]) if answer.get("error") else answer.get("status")


async def eventually(condition, timeout_s=30):
    """Wait for something that another task or thread is about to make true."""
    async with asyncio.timeout(timeout_s):
        while not (result := condition()):
            await asyncio.sleep(0.005)
    return result
