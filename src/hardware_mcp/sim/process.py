"""The process that serves a lab's simulators: `python -m hardware_mcp.sim.process LAB`."""

import asyncio
import json
import os
import secrets
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import validate_call
from pydantic_core import to_json

from hardware_mcp.client.platform import write_private
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.sim.control import TIMEOUT_S, Address, Recipe, address_file
from hardware_mcp.sim.loading import make_simulator
from hardware_mcp.sim.simulator import Simulator
from hardware_mcp.sim.world import Reaches, World

MAX_REQUEST = 4 * 1024 * 1024
_WATCH_S = 0.5


class _Served(NamedTuple):
    recipe: Recipe
    simulator: Simulator
    address: Json


class _Bench:
    """The simulators. Each public method is an operation of the control channel."""

    def __init__(self) -> None:
        self._policy: str | None = None
        self._served: dict[str, _Served] = {}
        self._broken: dict[str, Refused] = {}
        self._world = World(Clock())
        self._is_set_up = False

    async def serves(self, policy: str) -> bool:
        return policy == self._policy

    @validate_call
    async def serve(self, policy: str | None, folders: dict[str, str], recipes: dict[str, Recipe]) -> None:
        """Serve these devices and no others. One whose recipe has not changed keeps its state and port."""
        for name in [name for name, each in self._served.items() if each.recipe != recipes.get(name)]:
            await self._served.pop(name).simulator.stop()
        self._broken.clear()
        for name in recipes.keys() - self._served.keys():
            recipe, folder, clock = recipes[name], Path(folders[name]), Clock(recipes[name].speed)
            self._world.retime(clock)
            try:
                simulator = make_simulator(folder, name, recipe.serial, clock, recipe.settings, self._world)
                self._served[name] = _Served(recipe, simulator, dict(await simulator.start()))
            except Exception as error:
                self._broken[name] = _as_refusal(error)
        self._policy = policy

    async def address(self, device: str) -> Json:
        return self._find(device).address

    async def received(self, device: str) -> list[str]:
        return list(self._find(device).simulator.received)

    async def state(self, device: str) -> Json:
        return self._find(device).simulator.state

    async def change(self, device: str, state: Json) -> None:
        self._find(device).simulator.change(**state)

    async def inject(self, device: str, name: str, options: Json) -> None:
        self._find(device).simulator.inject(name, **options)

    async def world(self) -> Json:
        return self._world.to_json()

    async def is_set_up(self) -> bool:
        return self._is_set_up

    async def set_up(self, reaches: Reaches) -> None:
        self._world.reaches, self._is_set_up = reaches, True

    async def arrange(self, **visit: Any) -> None:
        self._world.arrange(**visit)

    def _find(self, device: str) -> _Served:
        if device in self._broken:
            raise self._broken[device].with_traceback(None)
        for name, served in self._served.items():
            if name.casefold() == device.casefold():
                return served
        message = f"No simulator serves {quoted(device)}."
        raise Refused("not_found", message, hint=suggest(device, self._served))


def _as_refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    message = f"The simulator failed: {type(error).__name__}: {error}"
    return Refused("unavailable", message, hint="Correct the type's simulation/simulator.py.")


class _Host:
    def __init__(self, lab: Path) -> None:
        self._file = address_file(lab)
        self._secret = secrets.token_urlsafe(32)
        self._bench = _Bench()
        self._lock = asyncio.Lock()
        self._ending = asyncio.Event()

    async def run(self) -> None:
        server = await asyncio.start_server(self._answer, "127.0.0.1", 0, limit=MAX_REQUEST)
        address = Address(os.getpid(), server.sockets[0].getsockname()[1], self._secret)
        write_private(self._file, json.dumps(address._asdict()))
        while not self._ending.is_set() and self._wanted():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ending.wait(), _WATCH_S)
        server.close()
        await self._bench.serve(None, {}, {})

    def _wanted(self) -> bool:
        """False once the lab folder is deleted or moved, or another process has taken over."""
        try:
            return self._secret.encode() in self._file.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            return True

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, KeyError, TypeError):
            request = json.loads(await asyncio.wait_for(reader.readline(), TIMEOUT_S))
            if not secrets.compare_digest(request["secret"], self._secret):
                return
            try:
                async with self._lock:
                    answer = {"result": await self._execute(request["operation"], **request["params"])}
            except Exception as error:
                answer = {"refused": _as_refusal(error).to_json()}
            writer.write(to_json(answer, fallback=repr) + b"\n")
            await writer.drain()

    async def _execute(self, operation: str, /, **params: Any) -> Any:
        if operation != "end":
            return await getattr(self._bench, operation)(**params)
        await self._bench.serve(None, {}, {})
        self._file.unlink(missing_ok=True)
        self._ending.set()
        return None


if __name__ == "__main__":
    asyncio.run(_Host(Path(sys.argv[1])).run())
