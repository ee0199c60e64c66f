"""This gateway among the others: it keeps up with the shared database, and knows who the leader is."""

import asyncio
import contextlib
import copy
import itertools
import secrets
import time
from typing import Any

from hardware_mcp.api.auth import Tokens
from hardware_mcp.federation.cluster.database import Connection, checked_url, unusable
from hardware_mcp.federation.cluster.leadership import Election, LeaderLease
from hardware_mcp.federation.cluster.store import EVENTS, Changes, Replica, SharedStore
from hardware_mcp.federation.cluster.tokens import SharedTokens
from hardware_mcp.federation.cluster.workflows import LeaderClient
from hardware_mcp.federation.gateway.store import Kind
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.secrets import Secret
from hardware_mcp.runs.records import RunBrief

SYNC_S = 0.25
BRIEFS = Kind("run", RunBrief)
# When the database is back, the other gateways get this long to store a stop that is still in their outbox.
_CATCH_UP_S = 2.5


class Cluster:
    def __init__(self, kernel: Kernel, tokens: Tokens, database: Secret) -> None:
        self._kernel, self._journal, root = kernel, kernel.journal, kernel.policy.root
        self.url = checked_url(database.reveal(root))
        self.store = SharedStore(root, self.url, lambda: self.problem)
        # A connection of its own, so that the store's traffic never delays the lease.
        self._db = Connection(self.url)
        self.election, self.replica = Election(self._db), Replica(self._db)
        self.client, self.tasks = LeaderClient(self.url), Tasks()
        self.briefs = self.replica.copy_of(BRIEFS)
        self.problem: Refused | None = None
        """Why the last attempt to use the database failed."""
        self.lease = LeaderLease()
        self.term: int | None = None
        """The term whose runs this process has in memory."""
        self.has_runs = False
        """Runs have been under way here since the last `sync`."""
        self.unpublished: dict[tuple[Kind[Any], str], object] = {}
        self._tokens = SharedTokens(root, tokens, self.replica)
        self._origin, self._numbers = secrets.token_hex(8), itertools.count()
        self._syncing, self._failures = asyncio.Lock(), 0
        self._back_at = time.monotonic()
        self.replica.subscribe(EVENTS, self._copy_event)

    @property
    def lease_s(self) -> float:
        return self._kernel.policy.settings.runs.takeover_s

    @property
    def is_leader(self) -> bool:
        """As of the last `sync`."""
        return self.lease.ours and self.lease.term == self.term

    async def start(self) -> None:
        """A database that is down does not keep the gateway from starting."""
        await self.try_sync()
        self.tasks.start(self._keep_up())

    async def close(self) -> None:
        """After the runs have been stored, so that the next leader need not wait for the lease."""
        with contextlib.suppress(Refused):
            if not self.problem:
                await self._flush()
                await self.election.resign()
        self._db.close()
        self.client.close()

    async def sync(self) -> None:
        """Everything that is then known was read after this was called."""
        failures = self._failures
        async with self._syncing:
            if self.problem and self._failures != failures:
                raise Refused(self.problem.code, self.problem.message, hint=self.problem.hint)
            try:
                await self._sync()
            except Refused as refusal:
                if not self.problem:
                    self._journal.note(self._journal.event(EventKind.DATABASE_LOST, message=refusal.message))
                self.problem, self._failures = refusal, self._failures + 1
                raise
            if self.problem:
                self._journal.note(self._journal.event(EventKind.DATABASE_BACK))
                self.problem, self._back_at = None, time.monotonic()

    async def try_sync(self) -> bool:
        """It does not wait for a database that is known to be down."""
        with contextlib.suppress(Refused):
            if not self.problem:
                await self.sync()
        return not self.problem

    async def _sync(self) -> None:
        has_runs, self.has_runs = self.has_runs, False
        await self.election.claim(self.lease_s, has_runs=has_runs)
        await self._flush()
        while True:
            lease = await self.election.lease()
            await self.replica.pull(lease.revision)
            self.lease, changes = lease, self._tokens.changes()
            if not changes:
                return self._tokens.adopt()
            await self.replica.publish(changes)

    async def _flush(self) -> None:
        """What a former leader had yet to publish is dropped."""
        if sent := dict(self.unpublished):
            await self.replica.publish(sent, self.term or 0)
            queued = self.unpublished.items()
            self.unpublished = {key: value for key, value in queued if sent.get(key, ...) is not value}

    async def permit(self) -> float:
        """For how long this gateway is sure to stay the leader."""
        await asyncio.sleep(self._back_at + _CATCH_UP_S - time.monotonic())
        await self.sync()
        if not self.is_leader or time.monotonic() < self._back_at + _CATCH_UP_S:
            raise Refused("unavailable", "This gateway does not conduct the runs now.", hint="Ask again.")
        return self.lease.left_s

    async def commit(self, changes: Changes) -> None:
        """They are in the database when this returns."""
        async with self._syncing:
            await self._flush()
            if not await self.replica.publish(changes, self.term or 0):
                raise unusable("another gateway has just taken the runs over")

    def changes(self, event: Event, brief: RunBrief) -> Changes:
        key = f"{self._origin}-{next(self._numbers):012}"
        return {(BRIEFS, brief.run_id): brief, (EVENTS, key): copy.deepcopy(event)}

    def _copy_event(self, key: str, event: Event | None) -> None:
        if event and not key.startswith(self._origin):
            self._journal.note(event)

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(SYNC_S)
            with contextlib.suppress(Refused):
                await self.sync()
