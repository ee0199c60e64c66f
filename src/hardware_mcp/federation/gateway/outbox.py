"""What a bench must get before anything else, however long it is away: a stop, a release, a run's end."""

import asyncio
import contextlib
import hashlib
import json
import secrets
from dataclasses import replace

from hardware_mcp.api.operation import RequestT, ResultT
from hardware_mcp.api.operations.stop import stop
from hardware_mcp.federation.gateway.client import CALL_S, RemoteClient
from hardware_mcp.federation.gateway.link import Call, LinkError
from hardware_mcp.federation.gateway.store import Kind, Store
from hardware_mcp.kernel.results import StopReport
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Grant, StoredCaller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.record import Record

# What is delivered sooner is never stored, so that no other gateway delivers it a second time.
_STORE_AFTER_S = 0.5
_STORE_S = 2.0
Delivery = asyncio.Task[StopReport | Refused | None]
"""A stop's report, or why the bench did not take the message. After a `LinkError` it is sent again."""


class Message(Record):
    id: str
    bench: str
    """Case-folded."""
    operation: str
    params: Json
    caller: StoredCaller
    grants: tuple[Grant, ...]

    @property
    def key(self) -> str:
        """A repeat replaces the earlier message, so they cannot pile up. PostgreSQL takes only short keys."""
        params = {name: value for name, value in self.params.items() if name != "reason"}
        text = json.dumps([self.bench, self.operation, self.caller.name, params], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


MESSAGES = Kind("owed", Message)


class Outbox:
    """Its messages are kept in memory too, so that a stop does not depend on the store."""

    def __init__(self, store: Store, tasks: Tasks) -> None:
        self._messages, self._tasks = store.collection(MESSAGES), tasks
        self._pending: dict[str, Message] = {}
        self._stored: set[str] = set()
        self._delivered: set[str] = set()
        """The ids of those that the store still lists."""
        self._deliveries: dict[str, Delivery] = {}
        self._syncing = asyncio.Lock()

    def pending(self, bench: RemoteClient) -> list[Message]:
        return [message for message in self._pending.values() if message.bench == bench.name.casefold()]

    def has_stop(self, bench: RemoteClient) -> bool:
        return any(message.operation == stop.name for message in self.pending(bench))

    def enqueue(self, bench: RemoteClient, call: Call[RequestT, ResultT]) -> Delivery:
        """It is sent at once."""
        message = Message(
            id=secrets.token_hex(8),
            bench=bench.name.casefold(),
            operation=call.operation.name,
            params=call.params,
            caller=call.caller,
            grants=call.caller.grants,
        )
        self._pending[message.key] = message
        delivery = self._start(bench, message)
        self._tasks.start(self._store_unless_delivered(delivery))
        return delivery

    def deliver(self, bench: RemoteClient) -> list[Delivery]:
        return [self._start(bench, message) for message in self.pending(bench)]

    def discard(self, bench: RemoteClient) -> None:
        for message in self.pending(bench):
            self._remove(message)

    async def sync(self) -> bool:
        """Store what is new here, and learn what other gateways have enqueued or delivered."""
        with contextlib.suppress(Refused, TimeoutError):
            async with asyncio.timeout(_STORE_S), self._syncing:
                await self._sync()
                return True
        return False

    async def _sync(self) -> None:
        for key, message in list(self._pending.items()):
            if message.id not in self._stored and self._pending.get(key) is message:
                await self._messages.put(key, message)
                self._stored.add(message.id)
        listed = await self._messages.all()
        unstored = {key: message for key, message in self._pending.items() if message.id not in self._stored}
        undelivered = {key: message for key, message in listed.items() if message.id not in self._delivered}
        self._pending = undelivered | unstored
        self._stored = {message.id for message in listed.values()}
        self._delivered &= self._stored
        for key, message in listed.items():
            if message.id in self._delivered:
                await self._messages.swap(key, message, None)

    async def _store_unless_delivered(self, delivery: Delivery) -> None:
        await asyncio.wait([delivery], timeout=_STORE_AFTER_S)
        if self._pending:
            await self.sync()

    def _start(self, bench: RemoteClient, message: Message) -> Delivery:
        if message.id not in self._deliveries:
            self._deliveries[message.id] = self._tasks.start(self._attempt(bench, message))
        return self._deliveries[message.id]

    async def _attempt(self, bench: RemoteClient, message: Message) -> StopReport | Refused | None:
        outcome: StopReport | Refused | None
        try:
            outcome = await _send(bench, message)
        except Refused as refusal:
            outcome = refusal
            if refusal.code in ("unavailable", "rate_limited"):
                outcome = LinkError(bench.name, f"could not take it: {refusal.message[:200].rstrip('.')}")
        finally:
            del self._deliveries[message.id]
        if not isinstance(outcome, LinkError):
            self._remove(message)
        elif bench.online:
            bench.mark_offline(outcome.message)
        return outcome

    def _remove(self, message: Message) -> None:
        self._delivered.add(message.id)
        if self._pending.get(message.key, message).id == message.id:
            self._pending.pop(message.key, None)
        if message.id in self._stored:
            self._tasks.start(self.sync())


async def _send(bench: RemoteClient, message: Message) -> StopReport | None:
    """A refusal ends a message only if it is about that request, and not one that every request gets."""
    if bench.link is None:
        raise bench.unreached()
    caller = replace(message.caller, grants=message.grants)
    try:
        answer = await bench.link.post(message.operation, caller, message.params, CALL_S)
    except Refused as refusal:
        if refusal.code == "not_permitted":
            try:
                await bench.link.ping(caller, CALL_S)
            except Refused:
                raise LinkError(bench.name, f"refuses: {refusal.message[:200].rstrip('.')}") from None
        raise
    return bench.link.parse(StopReport, answer) if message.operation == stop.name else None
