"""The driver that a `ros2` section describes. The node runs in a worker, under a Python that has rclpy."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hardware_mcp.bridges.mapping.driver import MappedDriver
from hardware_mcp.bridges.mapping.values import filled
from hardware_mcp.bridges.ros2.options import Call, Ros2Options
from hardware_mcp.driver import Args, Context, Result, Setup, Value
from hardware_mcp.driver.instrument import nothing_sent
from hardware_mcp.driver.worker import WorkerDriver

_NODE = Path(__file__).with_name("node.py")


class Ros2Driver(MappedDriver):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options: Ros2Options = setup.files.options
        self._calls: dict[str, Call] = {**options.set, **options.actions}
        self._no_goal: str | None = None
        """The last action that began something with a message or a service call, which no cancel ends."""
        # No capability's name holds a blank.
        every = {**self._calls, "the halt": options.halt, "the feed": options.feed}
        calls = [(name, call) for name, call in every.items() if call and call.targets]
        mapping = {
            "get": {name: topic.model_dump() for name, topic in options.get.items()},
            "calls": {name: _for_worker(call, options) for name, call in calls},
            "timeout_s": options.timeout_ms / 1000,
            "rest_s": setup.files.safety.e_stop.timeout_ms / 1000,
        }
        patience_s = 2 * options.longest_read_ms / 1000
        self._worker = WorkerDriver(setup, _NODE, "Device", options=mapping, timeout_s=patience_s)

    async def open(self) -> None:
        await self._worker.open()

    async def close(self) -> None:
        await self._worker.close()

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        return await self._worker.read(names)

    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        call = self._calls[name]
        if name in self.capabilities.actions and not (call.action or self._busy_signal(name)):
            self._no_goal = name
        job = {"fields": call.fields, "progress_end": getattr(call, "progress_end", 1)}
        return await self._worker.act(name, filled(job, args), ctx)

    async def write_halt(self, halt: Call) -> None:
        await self._worker.halt()
        if self._no_goal and not (halt.targets or halt.until):
            why = f"Its halt only cancels goals, and {self._no_goal} is none."
            nothing_sent(self.setup.files, why, interrupted=self._no_goal in self._unfinished)

    async def feed(self) -> None:
        await self._worker.feed()


def _for_worker(call: Call, options: Ros2Options) -> dict[str, object]:
    """With the keys of an `Action`, and its timeout settled."""
    timeout_s = (call.timeout_ms or options.timeout_ms) / 1000
    return {"result": {}, "progress": None, **call.model_dump(), "timeout_s": timeout_s}
