"""What a bench must be told before anything else, however long it is away: a stop, or a release."""

import asyncio
import contextlib
import hashlib
import json
import secrets

from hardware_mcp.federation.gateway.bench import CALL_S, Bench
from hardware_mcp.federation.gateway.link import LinkError
from hardware_mcp.federation.gateway.store import Store, update
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller, Grant
from hardware_mcp.model.errors import Json, Refused

KIND = "owed"
# What is delivered sooner is never stored, so that no other gateway delivers it a second time.
_STORE_AFTER_S = 0.5
_STORE_S = 2.0


class Debts:
    """They are kept in memory too, so that a stop does not depend on the store."""

    def __init__(self, store: Store, tasks: Tasks) -> None:
        self._store, self._tasks = store, tasks
        self._owed: dict[str, Json] = {}
        self._stored: set[str] = set()
        self._paid: set[str] = set()
        """The ids of those that the store still lists."""
        self._sending: dict[str, asyncio.Task[Json | Refused]] = {}
        self._syncing = asyncio.Lock()

    def of(self, bench: Bench) -> list[Json]:
        return [debt for debt in self._owed.values() if debt["bench"] == bench.name.casefold()]

    def owe(self, bench: Bench, caller: Caller, operation: str, params: Json) -> asyncio.Task[Json | Refused]:
        """Send it now. If the task gives a `LinkError`, it is sent again when the bench is back."""
        debt = {
            "id": secrets.token_hex(8),
            "bench": bench.name.casefold(),
            "operation": operation,
            "params": params,
            "caller": caller.to_json(),
            "grants": [grant.model_dump() for grant in caller.grants],
        }
        self._owed[_key(debt)] = debt
        sending = self._send(bench, debt)
        self._tasks.start(self._store_unless(sending))
        return sending

    def pay(self, bench: Bench) -> list[asyncio.Task[Json | Refused]]:
        return [self._send(bench, debt) for debt in self.of(bench)]

    def forgive(self, bench: Bench) -> None:
        for debt in self.of(bench):
            self._settle(debt)

    async def sync(self) -> bool:
        """Tell the store what is new here, and learn what other gateways owe or have paid."""
        with contextlib.suppress(Refused, TimeoutError):
            async with asyncio.timeout(_STORE_S), self._syncing:
                await self._sync()
                return True
        return False

    async def _sync(self) -> None:
        for key, debt in list(self._owed.items()):
            if debt["id"] not in self._stored and self._owed.get(key) is debt:
                await update(self._store, KIND, key, lambda _, debt=debt: debt)  # type: ignore[misc]
                self._stored.add(debt["id"])
        listed = await self._store.all(KIND)
        unstored = {key: debt for key, debt in self._owed.items() if debt["id"] not in self._stored}
        self._owed = {key: debt for key, debt in listed.items() if debt["id"] not in self._paid} | unstored
        self._stored = {debt["id"] for debt in listed.values()}
        self._paid &= self._stored
        for key, debt in listed.items():
            if debt["id"] in self._paid:
                await self._store.swap(KIND, key, debt, None)

    async def _store_unless(self, sending: asyncio.Task[Json | Refused]) -> None:
        await asyncio.wait([sending], timeout=_STORE_AFTER_S)
        if self._owed:
            await self.sync()

    def _send(self, bench: Bench, debt: Json) -> asyncio.Task[Json | Refused]:
        if debt["id"] not in self._sending:
            self._sending[debt["id"]] = self._tasks.start(self._deliver(bench, debt))
        return self._sending[debt["id"]]

    async def _deliver(self, bench: Bench, debt: Json) -> Json | Refused:
        answer: Json | Refused
        try:
            answer = await _tell(bench, debt)
        except Refused as refusal:
            answer = refusal
        finally:
            del self._sending[debt["id"]]
        if isinstance(answer, Refused) and answer.code in ("unavailable", "rate_limited"):
            answer = LinkError(bench.name, f"could not take it: {answer.message[:200].rstrip('.')}")
        elif debt["operation"] == "stop" and isinstance(answer, dict) and "confirmed" not in answer:
            answer = LinkError(bench.name, "did not answer as a lab does")
        if not isinstance(answer, LinkError):
            self._settle(debt)
        elif bench.follower and bench.online:
            bench.follower.lose(answer.message)
        return answer

    def _settle(self, debt: Json) -> None:
        self._paid.add(debt["id"])
        if self._owed.get(_key(debt), {}).get("id") == debt["id"]:
            del self._owed[_key(debt)]
        if debt["id"] in self._stored:
            self._tasks.start(self.sync())


async def _tell(bench: Bench, debt: Json) -> Json:
    """A refusal settles a debt only if it is about the request, and not one that every request gets."""
    if bench.link is None:
        raise bench.unreached()
    grants = tuple(Grant(**each) for each in debt["grants"])
    caller = Caller.from_json(debt["caller"] | {"grants": grants})
    try:
        return await bench.link.call(caller, debt["operation"], debt["params"], CALL_S)
    except Refused as refusal:
        if refusal.code == "not_permitted":
            try:
                await bench.link.call(caller, "ping", {}, CALL_S)
            except Refused:
                raise LinkError(bench.name, f"refuses: {refusal.message[:200].rstrip('.')}") from None
        raise


def _key(debt: Json) -> str:
    """Asking again replaces the earlier debt, so they cannot pile up. PostgreSQL takes only short keys."""
    what = {key: value for key, value in debt["params"].items() if key != "reason"}
    text = json.dumps([debt["bench"], debt["operation"], debt["caller"]["name"], what], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
