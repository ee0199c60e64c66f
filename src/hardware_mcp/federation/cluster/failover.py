"""Takes the runs over when this gateway becomes the leader, and lets go of them when it no longer is."""

import asyncio
import logging
import time
from functools import partial

from hardware_mcp.api.service import Service
from hardware_mcp.federation.cluster.cluster import SYNC_S, Cluster
from hardware_mcp.federation.cluster.forwarding import Forwarder
from hardware_mcp.federation.cluster.repositories import LeaderRepository, ReaderRepository
from hardware_mcp.federation.gateway.store import Kind
from hardware_mcp.journal.events import Event
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.results.service import SHARED_FACTS

_RECOVER_S, _PRUNE_S = 2.0, 600.0
_log = logging.getLogger(__name__)


class Failover:
    def __init__(self, service: Service, cluster: Cluster, forwarder: Forwarder) -> None:
        self._cluster, self._forwarder, self._root = cluster, forwarder, service.policy.root
        self._journal, self._results = service.kernel.journal, service.results
        self._runs = service.runs.executor
        for kind in set(SHARED_FACTS.values()):
            cluster.replica.subscribe(Kind(kind, dict), partial(self._learn_result, kind))
        self._unsubscribe = self._journal.subscribe(self._share_result)

    async def start(self) -> None:
        await self._cluster.start()
        self._cluster.tasks.start(self._watch())

    async def close(self) -> None:
        self._unsubscribe()
        await self._cluster.tasks.close()

    def _share_result(self, event: Event) -> None:
        if (kind := SHARED_FACTS.get(event.kind)) and self._cluster.term:
            run_id = event.data["run_id"]
            self._cluster.unpublished[Kind(kind, dict), run_id] = self._results.fact(kind, run_id)

    def _learn_result(self, kind: str, run_id: str, fact: Json | None) -> None:
        if fact is not None:
            self._results.learn(kind, run_id, fact)

    async def _watch(self) -> None:
        cluster, recover_at, prune_at = self._cluster, 0.0, 0.0
        while True:
            try:
                if cluster.term and not cluster.is_leader:
                    self._journal.note(self._journal.event(EventKind.RUNS_HANDED_OVER, term=cluster.term))
                    await self._runs.change_repository(partial(ReaderRepository, cluster))
                    cluster.term = None
                elif cluster.lease.ours and not (cluster.term or cluster.problem):
                    await self._take_over()
                elif cluster.is_leader and not cluster.problem:
                    if not cluster.lease.ready:
                        await cluster.election.declare_ready(cluster.lease.term)
                    if time.monotonic() > recover_at:
                        recover_at = time.monotonic() + _RECOVER_S
                        await self._runs.recover()
                    if time.monotonic() > prune_at:
                        prune_at = time.monotonic() + _PRUNE_S
                        await cluster.replica.prune()
            except Refused as refusal:
                _log.error("The runs cannot be conducted here: %s", refusal.message)
                await asyncio.sleep(_RECOVER_S)
            await asyncio.sleep(SYNC_S / 5)

    async def _take_over(self) -> None:
        cluster, term = self._cluster, self._cluster.lease.term
        repository = LeaderRepository(cluster, self._root, self._runs, self._forwarder)
        try:
            await repository.open()
        except BaseException as error:
            await repository.close()
            if isinstance(error, Refused):
                await cluster.election.resign()  # Another gateway may do better.
            raise
        cluster.unpublished.clear()
        cluster.term = term
        self._journal.note(self._journal.event(EventKind.RUNS_TAKEN_OVER, term=term))
        await self._runs.change_repository(lambda root, runs: repository)
        cluster.tasks.start(self._results.remember())
