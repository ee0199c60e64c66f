"""This gateway among the others: it keeps up with the database, and conducts the runs while it may."""

import asyncio
import contextlib
import itertools
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path

from hardware_mcp.api.auth import Tokens
from hardware_mcp.federation.cluster.database import checked_url, unusable
from hardware_mcp.federation.cluster.leadership import EVENT, Lease, Ledger
from hardware_mcp.federation.cluster.repositories import Conducting, Others, Reading
from hardware_mcp.federation.cluster.store import SharedStore
from hardware_mcp.federation.cluster.tokens import SharedTokens
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.secrets import Secret
from hardware_mcp.results.service import SHARED_FACTS, Results
from hardware_mcp.runs.repository import LiveRuns
from hardware_mcp.runs.service import Runs

LOOK_S = 0.25
_BRIEF = "run"
# When the database is back, the other gateways get this long to tell it of a stop that they still owe.
_CATCH_UP_S = 2.5
_RECOVER_S, _PRUNE_S = 2.0, 600.0
_log = logging.getLogger(__name__)


class Cluster:
    answer_others: Callable[[Json], Awaitable[Json]]

    def __init__(self, kernel: Kernel, tokens: Tokens, database: Secret) -> None:
        self._kernel, self._root = kernel, kernel.policy.root
        self.url = checked_url(database.reveal(self._root))
        self.store = SharedStore(self._root, self.url, lambda: self.problem)
        self.others = Others(self.url)
        self.problem: Refused | None = None
        """Why the last attempt to use the database failed."""
        self.lease = Lease(False, 0, False, 0, None, 0)
        self.term: int | None = None
        """The term whose runs this process has in memory."""
        self.beat = False
        self.tasks = Tasks()
        self._ledger = Ledger(self.url)
        self._tokens = SharedTokens(self._root, tokens, self._ledger)
        self._outbox: dict[tuple[str, str], Json | None] = {}
        self._origin, self._numbers = secrets.token_hex(8), itertools.count()
        self._syncing, self._failures = asyncio.Lock(), 0
        self._back_at = time.monotonic()
        self._results: Results | None = None

    @property
    def lease_s(self) -> float:
        return self._kernel.policy.settings.runs.takeover_s

    @property
    def briefs(self) -> dict[str, Json]:
        return self._ledger.facts[_BRIEF]

    @property
    def conducts(self) -> bool:
        """As of the last `sync`."""
        return self.lease.ours and self.lease.term == self.term

    def reader(self, root: Path, runs: LiveRuns) -> Reading:
        return Reading(root, self, runs)

    async def start(self, runs: Runs, results: Results) -> None:
        """A database that is down does not keep the gateway from starting."""
        self._results = results
        self._unsubscribe = self._kernel.journal.subscribe(self._share_results)
        with contextlib.suppress(Refused):
            await self.sync()
        self.tasks.start(self._keep_up())
        self.tasks.start(self._take_turns(runs))

    async def stand_still(self) -> None:
        self._unsubscribe()
        await self.tasks.close()

    async def close(self) -> None:
        """After the runs have been stored, so that the next conductor need not wait for the lease."""
        with contextlib.suppress(Refused):
            if not self.problem:
                await self._flush()
                await self._ledger.resign()
        self._ledger.close()
        self.others.client.close()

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
                    self._note("database_lost", message=refusal.message)
                self.problem, self._failures = refusal, self._failures + 1
                raise
            if self.problem:
                self._note("database_back")
                self.problem, self._back_at = None, time.monotonic()

    async def _sync(self) -> None:
        beat, self.beat = self.beat, False
        await self._ledger.claim(self.lease_s, beat)
        await self._flush()
        while True:
            self.lease, news = await self._ledger.look()
            for kind, key, value in news:
                if value and kind == EVENT and not key.startswith(self._origin):
                    self._kernel.journal.note(Event(**value))
                elif value is not None and kind in SHARED_FACTS.values() and self._results:
                    self._results.learn(kind, key, value)
            if not (changes := self._tokens.changes()):
                return self._tokens.adopt()
            await self._ledger.put(changes)

    async def _flush(self) -> None:
        """What a former conductor still had to say is dropped."""
        if outbox := dict(self._outbox):
            await self._ledger.put(outbox, self.term or 0)
            self._outbox = {
                key: each for key, each in self._outbox.items() if outbox.get(key, ...) is not each
            }

    async def holds(self, term: int) -> bool:
        await self.sync()
        return self.lease.ours and self.lease.term == term

    async def permit(self) -> float:
        await asyncio.sleep(self._back_at + _CATCH_UP_S - time.monotonic())
        await self.sync()
        if not self.conducts or time.monotonic() < self._back_at + _CATCH_UP_S:
            raise Refused("unavailable", "This gateway does not conduct the runs now.", hint="Ask again.")
        return self.lease.left_s

    async def answer(self, term: int, request: Json) -> Json:
        return await self.answer_others(request) if term == self.term else {"again": True}

    async def enter(self, event: Event, brief: Json) -> None:
        async with self._syncing:
            await self._flush()
            if not await self._ledger.put(
                {(_BRIEF, brief["run_id"]): brief} | self._news(event), self.term or 0
            ):
                raise unusable("another gateway has just taken the runs over")

    def note(self, event: Event | None, run_id: str, brief: Json | None) -> None:
        self._outbox |= {(_BRIEF, run_id): brief} | (self._news(event) if event else {})

    def _news(self, event: Event) -> dict[tuple[str, str], Json]:
        return {(EVENT, f"{self._origin}-{next(self._numbers):012}"): asdict(event)}

    def _share_results(self, event: Event) -> None:
        if (kind := SHARED_FACTS.get(event.kind)) and self._results and self.term:
            self._outbox[kind, event.data["run_id"]] = self._results.fact(kind, event.data["run_id"])

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(LOOK_S)
            with contextlib.suppress(Refused):
                await self.sync()

    async def _take_turns(self, runs: Runs) -> None:
        recover_at = prune_at = 0.0
        while True:
            try:
                if self.term and not self.conducts:
                    self._note("runs_handed_over", term=self.term)
                    await runs.change_repository(self.reader)
                    self.term = None
                elif self.lease.ours and not (self.term or self.problem):
                    await self._take_over(runs, self.lease)
                elif self.conducts and not self.problem:
                    if not self.lease.ready:
                        await self._ledger.declare_ready(self.lease.term)
                    if time.monotonic() > recover_at:
                        recover_at = time.monotonic() + _RECOVER_S
                        await runs.recover()
                    if time.monotonic() > prune_at:
                        prune_at = time.monotonic() + _PRUNE_S
                        await self._ledger.prune()
            except Refused as refusal:
                _log.error("The runs cannot be conducted here: %s", refusal.message)
                await asyncio.sleep(_RECOVER_S)
            await asyncio.sleep(LOOK_S / 5)

    async def _take_over(self, runs: Runs, lease: Lease) -> None:
        keeper = Conducting(self._root, self, lease, runs)
        try:
            await keeper.open()
        except BaseException as error:
            await keeper.close()
            if isinstance(error, Refused):
                await self._ledger.resign()  # Another gateway may do better.
            raise
        self._outbox.clear()
        self.term = lease.term
        self._note("runs_taken_over", term=lease.term)
        await runs.change_repository(lambda root, runs: keeper)
        if self._results:
            self.tasks.start(self._results.remember())

    def _note(self, kind: str, **data: object) -> None:
        self._kernel.journal.note(self._kernel.journal.event(kind, **data))
