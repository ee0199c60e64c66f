"""The experience loop as the daemon holds it. Whatever may take long runs off the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from hardware_mcp.experience import advice, promotion, results
from hardware_mcp.experience.analysis.log_scan import analyse
from hardware_mcp.experience.files import LessonStore
from hardware_mcp.experience.proposals import Proposals
from hardware_mcp.experience.search import Index
from hardware_mcp.experience.sources import Source, sources
from hardware_mcp.journal.database import unusable
from hardware_mcp.journal.reader import reading
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller, same_agent
from hardware_mcp.model.actions import ActionRecord, LessonText
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.text import folded

T = TypeVar("T")
MAX_FINDINGS = 25
_FEW_LESSONS = 50


class Experience:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._store = LessonStore(kernel.policy.root)
        self.proposals = Proposals(kernel.journal, self._store)
        self._index = Index(kernel.policy.root, self._checkpoint)
        # One thread each: PDFium is not thread-safe, and a search should not wait for a long analysis.
        self._searching = ThreadPoolExecutor(1, "search")
        self._analysing = ThreadPoolExecutor(1, "analysis")
        self._advising = ThreadPoolExecutor(1, "advice")
        self._closing = False

    async def close(self) -> None:
        self._closing = True
        for threads in (self._searching, self._analysing, self._advising):
            await asyncio.to_thread(threads.shutdown)
        self._index.close()

    async def describe(self, policy: DevicePolicy, query: str | None = None) -> results.DeviceExperience:
        return await self._advise(policy, lambda: advice.describe(self._store, policy, query))

    async def lessons_for(self, policy: DevicePolicy, record: ActionRecord) -> list[LessonText]:
        return await self._advise(policy, lambda: advice.lessons_for(self._store, policy, record))

    async def _advise(self, policy: DevicePolicy, choose: Callable[[], T]) -> T:
        """Only a few lessons, which have been parsed already, are looked through on the event loop."""
        files = self._store.files(policy)
        if self._store.is_current(files) and len(self._store.lessons(files)) <= _FEW_LESSONS:
            return choose()
        return await asyncio.wrap_future(self._advising.submit(choose))

    def pending(self, caller: Caller, device: str | None) -> list[results.Proposal]:
        """An operator sees every proposal, and anyone else only their own."""
        name = device and self._kernel.visible(caller, device).name
        return [
            proposal
            for proposal in self.proposals.pending()
            if name in (None, proposal.device)
            and (caller.is_at_least("operator") or same_agent(proposal.proposed_by, caller.name))
        ]

    async def offers(self, caller: Caller) -> list[promotion.Offer]:
        offers = promotion.offers(self._store, self._devices(caller, None))
        return await asyncio.wrap_future(self._searching.submit(list, offers))

    async def promote(self, caller: Caller, offer_id: str) -> results.LessonPromoted:
        journal = self._kernel.journal
        async with self.proposals.lock:
            offer = next((offer for offer in await self.offers(caller) if offer.id == offer_id), None)
            if offer is None:
                raise Refused(
                    "not_found",
                    f"No lesson is on offer as {quoted(offer_id)}. Its text may have changed.",
                    hint="`hwmcp experience promote` shows what is on offer.",
                )
            data = {"id": offer_id, "type": offer.type.name, "title": offer.entry.title}
            event = journal.event(
                EventKind.EXPERIENCE_PROMOTED, None, caller.name, **data, devices=list(offer.lessons)
            )
            recorded = f"Promoted from {', '.join(offer.lessons)} by {caller.name} on {event.at[:10]}."
            event.data["version"] = await asyncio.to_thread(promotion.promote, self._store, offer, recorded)
            await journal.commit(event, happened=True)
        return results.LessonPromoted(**event.data)

    async def search(
        self, caller: Caller, query: str, device: str | None, limit: int, more: Iterable[Source]
    ) -> results.SearchResults:
        """`more` is searched beside the devices' own files."""
        covered = chain(sources(self._store, self._devices(caller, device)), more)
        return await asyncio.wrap_future(
            self._searching.submit(lambda: self._index.search(query, list(covered), limit))
        )

    async def analyze(self, caller: Caller, device: str | None, since: str) -> results.LogAnalysis:
        devices = self._devices(caller, device)
        await self._kernel.journal.settled()
        return await asyncio.wrap_future(self._analysing.submit(self._analyze, devices, since))

    def _analyze(self, devices: Sequence[DevicePolicy], since: str) -> results.LogAnalysis:
        policy, count, findings = self._kernel.policy, 0, []
        speed = policy.settings.simulation.speed
        for device in devices:
            try:
                with reading(policy.root) as reader:
                    actions, found = analyse(
                        reader, device, since=since, speed=speed, checkpoint=self._checkpoint
                    )
            except sqlite3.Error as error:
                raise unusable(error) from None
            titles = {entry.key for entry in self._store.of_device(device)}
            for finding in found:
                finding.known = folded(finding.proposal.title) in titles
            findings += found
            count += actions
        findings.sort(key=lambda finding: finding.known)
        return results.LogAnalysis(findings=findings[:MAX_FINDINGS], total=len(findings), actions=count)

    def _devices(self, caller: Caller, name: str | None) -> list[DevicePolicy]:
        return [self._kernel.visible(caller, name)] if name else self._kernel.visible_policies(caller)

    def _checkpoint(self) -> None:
        """Long work in a thread calls this often, so that it ends when the daemon does."""
        if self._closing:
            raise Refused("unavailable", "The daemon is shutting down.", hint="Repeat the request.")
