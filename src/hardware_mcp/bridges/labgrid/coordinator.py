"""One stream to a labgrid coordinator, shared by all its places, and the calls that change them."""

import asyncio
import contextlib
import itertools
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from hardware_mcp.driver.interface import LinkError
from hardware_mcp.model.errors import Refused

_CALL_S = 15.0
_KEEP_RESERVATION_S = 10.0
"""The coordinator drops a reservation that has not been polled for a minute."""
_FIRST_PRIORITY = 1000.0
_OPTIONS = [
    # The coordinator knows a client by its TCP connection, so no two identities may share one.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.keepalive_time_ms", 7500),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_open: dict[tuple[asyncio.AbstractEventLoop, str], "Coordinator"] = {}


def _import() -> SimpleNamespace:
    try:
        return SimpleNamespace(
            grpc=import_module("grpc"),
            messages=import_module("labgrid.remote.generated.labgrid_coordinator_pb2"),
            stubs=import_module("labgrid.remote.generated.labgrid_coordinator_pb2_grpc"),
            common=import_module("labgrid.remote.common"),
        )
    except ImportError as error:
        raise LinkError.unreachable(f"Boards need the extra labgrid, on Linux or macOS ({error}).") from None


@contextlib.asynccontextmanager
async def connected(address: str, lost: Callable[[str], None]) -> AsyncIterator["Coordinator"]:
    """The coordinator, with its places known. Its stream ends when its last user leaves."""
    if not address:
        message = "Neither connection.yaml nor the daemon's LG_COORDINATOR names a coordinator."
        raise LinkError.unreachable(message)
    key = (asyncio.get_running_loop(), address)
    if key not in _open or _open[key].following.done():
        _open[key] = Coordinator(address)
    coordinator = _open[key]
    coordinator.users.append(lost)
    try:
        await coordinator.known.wait()
        if coordinator.problem:
            raise LinkError.unreachable(coordinator.problem)
        yield coordinator
    finally:
        coordinator.users.remove(lost)
        if not coordinator.users:
            if _open.get(key) is coordinator:
                del _open[key]
            coordinator.following.cancel()
            await asyncio.wait([coordinator.following])


class Coordinator:
    def __init__(self, address: str) -> None:
        self.address = address
        self.places: dict[str, Any] = {}
        """labgrid's `Place` messages."""
        self.reserved_by: dict[str, str] = {}
        """The identity behind each reservation that this daemon has made."""
        self.watchers: defaultdict[str | None, list[Callable[[], None]]] = defaultdict(list)
        """By place. Those under None hear when a place comes or goes."""
        self.users: list[Callable[[str], None]] = []
        self.problem: str | None = None
        self.known = asyncio.Event()
        self._groups: defaultdict[str, dict[tuple[str, str], Any]] = defaultdict(dict)
        self._syncs: dict[int, asyncio.Event] = {}
        self._numbers = itertools.count(2)
        self._writing = asyncio.Lock()
        self.following = asyncio.create_task(self._follow())

    async def change(self, method: str, *, identity: str | None = None, **fields: Any) -> Any:
        """A call, under an identity if it needs one. `places` shows its effect when it returns."""
        if identity is None:
            answer = await self.call(method, **fields)
        else:
            async with self._session(identity) as (stub, stream):
                await stream.read()
                answer = await self.call(method, stub, **fields)
        await self._catch_up()
        return answer

    @contextlib.asynccontextmanager
    async def reservation(self, identity: str, tags: Mapping[str, str], first: bool) -> AsyncIterator[None]:
        filters = {"main": self._lib.messages.Reservation.Filter(filter=tags)}
        priority = _FIRST_PRIORITY if first else 0.0

        async def create() -> str:
            made = await self.change("CreateReservation", identity=identity, filters=filters, prio=priority)
            self.reserved_by[made.reservation.token] = identity
            return str(made.reservation.token)

        async def renew() -> None:
            with contextlib.suppress(Refused, LinkError):
                token = await asyncio.shield(created)
                while True:
                    await asyncio.sleep(_KEEP_RESERVATION_S)
                    await self.call("PollReservation", token=token)

        async def cancel() -> None:
            with contextlib.suppress(Refused, LinkError):
                await self.change("CancelReservation", token=await created)
                del self.reserved_by[created.result()]

        created, renewal = asyncio.create_task(create()), asyncio.create_task(renew())
        try:
            with contextlib.suppress(LinkError):  # Its places go offline, and that is what the caller hears.
                await asyncio.shield(created)
            yield
        finally:
            renewal.cancel()
            await asyncio.shield(cancel())

    async def reservations(self, tags: Mapping[str, str] | None = None) -> str:
        """Those that a place with these tags could satisfy or, with None, all."""
        lines = []
        for reservation in (await self.call("GetReservations")).reservations:
            wanted = dict(reservation.filters["main"].filter)
            if tags is None or wanted.items() <= tags.items():
                state = self._lib.common.ReservationState(reservation.state).name
                lines.append(f"{reservation.owner} {state} {reservation.allocations.get('main') or wanted}")
        return "; ".join(lines)

    def resources(self, place: str) -> Iterator[str]:
        """`Class/name` of each resource that the place matches."""
        for wire in self.places[place].matches:
            match = self._lib.common.ResourceMatch.from_pb2(wire)
            # Most matches name their group, so listing all places need not try each on every resource.
            groups = self._groups if set(match.group) & set("*?[") else {match.group} & self._groups.keys()
            for group in groups:
                for (exporter, name), resource in self._groups[group].items():
                    if match.ismatch((exporter, group, resource.cls, name)):
                        yield f"{resource.cls}/{match.rename or name}" + ("" if resource.avail else " (away)")

    async def call(self, method: str, stub: Any = None, /, **fields: Any) -> Any:
        """`stub` is that of a session under another identity than the observer's."""
        grpc, request = self._lib.grpc, getattr(self._lib.messages, f"{method}Request")(**fields)
        try:
            return await getattr(stub or self._stub, method)(request, timeout=_CALL_S)
        except grpc.aio.UsageError:
            raise LinkError.unreachable(self.problem or "The link has been closed.") from None
        except grpc.RpcError as error:
            codes = ("INVALID_ARGUMENT", "ALREADY_EXISTS", "FAILED_PRECONDITION", "PERMISSION_DENIED")
            if error.code().name not in codes:
                raise LinkError(f"The coordinator did not answer {method}: {error.details()}") from None
            code = "leased" if method == "AcquirePlace" else "invalid_argument"
            hint = "`discover` shows the places as they are now."
            raise Refused(code, f"The coordinator refused: {error.details()}.", hint=hint) from None

    async def _catch_up(self) -> None:
        grpc, number = self._lib.grpc, next(self._numbers)
        sync = self._lib.messages.ClientInMessage(sync={"id": number})
        self._syncs[number] = arrived = asyncio.Event()
        try:
            async with asyncio.timeout(_CALL_S):
                async with self._writing:
                    # Cancelling a write would end the stream for every place.
                    await asyncio.shield(self._stream.write(sync))
                await arrived.wait()
        except (TimeoutError, asyncio.InvalidStateError, grpc.RpcError, grpc.aio.UsageError):
            raise LinkError(self.problem or "The coordinator did not answer in time.") from None
        finally:
            del self._syncs[number]

    @contextlib.asynccontextmanager
    async def _session(self, identity: str, *subscriptions: str) -> AsyncIterator[tuple[Any, Any]]:
        """The coordinator answers with a sync once it has taken in all of this."""
        grpc, message = self._lib.grpc, self._lib.messages.ClientInMessage
        async with grpc.aio.insecure_channel(self.address, options=_OPTIONS) as channel:
            stub = self._lib.stubs.CoordinatorStub(channel)
            stream = stub.ClientStream()
            try:
                async with asyncio.timeout(_CALL_S):
                    await stream.write(message(startup={"name": identity, "version": "hardware-mcp"}))
                    for each in subscriptions:
                        await stream.write(message(subscribe={each: True}))
                    await stream.write(message(sync={"id": 1}))
                yield stub, stream
            except (TimeoutError, asyncio.InvalidStateError, grpc.RpcError):
                raise LinkError(f"The coordinator at {self.address} does not answer.", lost=True) from None
            finally:
                stream.cancel()

    async def _follow(self) -> None:
        problem = f"The coordinator at {self.address} has gone."
        try:
            self._lib = await asyncio.to_thread(_import)
            async with self._session("hwmcp/observer", "all_places", "all_resources") as (stub, stream):
                self._stub, self._stream = stub, stream
                while (message := await stream.read()) is not self._lib.grpc.aio.EOF:
                    for update in message.updates:
                        self._take(update)
                    if message.HasField("sync"):
                        self._syncs.get(message.sync.id, self.known).set()
        except LinkError as error:
            problem = str(error)
        finally:
            self.problem = problem
            for waiting in (self.known, *self._syncs.values()):
                waiting.set()
            for lost in list(self.users):
                lost(problem)

    def _take(self, update: Any) -> None:
        kind = update.WhichOneof("kind")
        if kind == "resource":
            path = update.resource.path
            self._groups[path.group_name][path.exporter_name, path.resource_name] = update.resource
        elif kind == "del_resource":
            path = update.del_resource
            self._groups[path.group_name].pop((path.exporter_name, path.resource_name), None)
        elif kind == "place":
            name, is_new = update.place.name, update.place.name not in self.places
            self.places[name] = update.place
            self._notify(name, *([None] if is_new else []))
        elif kind == "del_place":
            self.places.pop(update.del_place, None)
            self._notify(update.del_place, None)

    def _notify(self, *keys: str | None) -> None:
        for key in keys:
            for changed in list(self.watchers.get(key, ())):
                changed()
