"""What every simulator has, whatever it speaks: state, a memory of what it received, and faults."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from copy import deepcopy
from typing import Any, ClassVar, TypeVar, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError, validate_call

from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.sim.world import World

MAX_RECEIVED = 10_000
_STRICT = ConfigDict(strict=True)
_Method = TypeVar("_Method", bound=Callable[..., None])
_Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Coroutine[Any, Any, None]]
log = logging.getLogger(__name__)


def fault(method: _Method) -> _Method:
    """Offer a simulator's method to `inject`, under its own name and with its own arguments."""
    vars(method)["is_fault"] = True
    return method


class Simulator(ABC):
    """A simulated instrument. Its annotated class attributes are its state, which `change` can set."""

    def __init__(self, name: str, serial: str | None, clock: Clock) -> None:
        self.name = name
        self.serial = serial
        self.clock = clock
        self.world = World(clock)
        """Its own, until it is put into a shared one, which happens before `start`."""
        self.received: deque[str] = deque(maxlen=MAX_RECEIVED)
        self._tasks: set[asyncio.Task[None]] = set()
        self.__servers: list[asyncio.Server] = []
        self._kinds = {
            key: kind
            for key, kind in get_type_hints(type(self)).items()
            if not key.startswith("_") and get_origin(kind) is not ClassVar
        }
        for key in self._kinds:
            setattr(self, key, deepcopy(getattr(self, key)))

    @abstractmethod
    async def start(self) -> Mapping[str, Any]:
        """Begin to serve, on loopback only. Give the keys of connection.yaml that reach this simulator."""

    async def stop(self) -> None:
        for server in self.__servers:
            server.close()
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something that takes time, such as a motion. It ends when the simulator does."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def serve_tcp(self, serve: _Handler) -> int:
        """Serve each connection to a loopback port until the simulator stops, and give that port."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self.spawn(serve(reader, writer)).add_done_callback(lambda _: writer.close())

        self.__servers.append(await asyncio.start_server(accept, "127.0.0.1", 0))
        return int(self.__servers[-1].sockets[0].getsockname()[1])

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("The simulator of %s failed.", self.name, exc_info=task.exception())

    @property
    def state(self) -> Json:
        return {key: getattr(self, key) for key in self._kinds}

    def change(self, /, **state: Any) -> None:
        """Change the instrument from outside, as a hand would. All values are taken, or none."""
        checked = {}
        for key, value in state.items():
            if key not in self._kinds:
                message = f"The simulator has no state named {quoted(key)}."
                raise Refused("not_found", message, hint=suggest(key, self._kinds))
            try:
                checked[key] = TypeAdapter(self._kinds[key]).validate_python(value, strict=True)
            except ValidationError as error:
                raise _invalid(f"{key} cannot be {quoted(value)}.", error) from None
        for key, value in checked.items():
            setattr(self, key, value)

    def inject(self, name: str, /, **options: Any) -> None:
        """Bring about one of the simulator's faults."""
        faults = {
            key
            for base in type(self).__mro__
            for key, each in vars(base).items()
            if hasattr(each, "is_fault")
        }
        if name not in faults:
            message = f"The simulator has no fault named {quoted(name)}."
            raise Refused("not_found", message, hint=suggest(name, faults))
        try:
            validate_call(config=_STRICT)(getattr(self, name))(**options)
        except ValidationError as error:
            raise _invalid(f"The fault {name} cannot take {quoted(options)}.", error) from None


def _invalid(message: str, error: ValidationError) -> Refused:
    first = error.errors()[0]
    where = "".join(f"{part}: " for part in first["loc"])
    return Refused("invalid_argument", message, hint=f"{where}{first['msg']}.")
