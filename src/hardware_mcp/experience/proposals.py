"""Proposals wait in the journal until an operator confirms or rejects them."""

import asyncio
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from hardware_mcp.experience import files
from hardware_mcp.experience.entries import PARTS, Entry
from hardware_mcp.experience.files import LessonStore
from hardware_mcp.experience.results import (
    Proposal,
    ProposalConfirmed,
    ProposalReceipt,
    ProposalRejected,
    SimilarLesson,
)
from hardware_mcp.experience.similarity import alike
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.journal import Journal
from hardware_mcp.model.access import Caller, same_agent
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.model.secrets import scrub
from hardware_mcp.model.text import folded

MAX_TITLE = 200
MAX_PART = 2000
MAX_CITED = 50
MAX_PENDING = 20
MAX_PENDING_IN_LAB = 500
_FACT = "proposal"
# What a terminal would obey, or would let a text look other than it is, when an operator reads it.
_HIDDEN = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffd]")


class Proposals:
    def __init__(self, journal: Journal, store: LessonStore) -> None:
        self._journal, self._store = journal, store
        self._waiting = journal.read.facts_as(_FACT, Proposal)
        self.lock = asyncio.Lock()
        """Held from the check to the commit of every change."""

    def pending(self) -> list[Proposal]:
        return sorted(self._waiting.values(), key=lambda proposal: proposal.proposed_at)

    def _find(self, proposal_id: str) -> Proposal:
        found = self._waiting.get(proposal_id)
        if found is None:
            raise Refused(
                "not_found",
                f"No proposal {quoted(proposal_id)} is waiting.",
                hint="`hwmcp experience list` shows those that are.",
            )
        return found

    async def propose(
        self, caller: Caller, device: DevicePolicy, entry: Entry, action_ids: list[str]
    ) -> ProposalReceipt:
        entry = checked(entry)
        self._require_actions(action_ids)
        async with self.lock:
            known = await asyncio.to_thread(self._known, device, entry)
            pending = self.pending()
            own = [other for other in pending if same_agent(other.proposed_by, caller.name)]
            # A client may repeat a call after reconnecting.
            content = device.name, entry, action_ids
            proposal = next(
                (old for old in own if (old.device, _entry(old), old.action_ids) == content), None
            )
            if proposal is None:
                _require_room(len(own), len(pending))
                waiting = [other for other in pending if other.device == device.name]
                similar = [SimilarLesson(title=old.title) for old in known if _repeats(entry, old)][:5]
                similar += [
                    SimilarLesson(proposal_id=old.id) for old in waiting if _repeats(entry, _entry(old))
                ][:5]
                # Every agent can follow the events, so the text stays out of them until it is confirmed.
                proposal_id = "p-" + secrets.token_hex(4)
                event = self._journal.event(
                    EventKind.EXPERIENCE_PROPOSED, device.name, caller.name, id=proposal_id
                )
                proposal = Proposal(
                    id=proposal_id,
                    device=device.name,
                    **_fields(entry),
                    action_ids=action_ids,
                    proposed_by=caller.name,
                    proposed_at=event.at,
                    similar=similar,
                )
                await self._commit(event, proposal_id, proposal)
        hint = "No other agent sees it until an operator runs `hwmcp experience confirm`."
        if proposal.similar:
            hint += " It is much like what `similar` names. To update an entry, give its title as `replaces`."
        return ProposalReceipt(proposal_id=proposal.id, similar=proposal.similar, hint=hint)

    async def confirm(
        self, caller: Caller, lab: LabPolicy, proposal_id: str, edits: Mapping[str, str]
    ) -> ProposalConfirmed:
        async with self.lock:
            proposal = self._find(proposal_id)
            device = lab.devices.get(proposal.device)
            if device is None or not device.source.is_dir():
                message = f"The lab no longer has the device {proposal.device}."
                raise Refused("not_found", message, hint="Reject the proposal.")
            entry = checked(_entry(proposal.model_copy(update=edits)))
            edited = entry != _entry(proposal)
            event = self._journal.event(
                EventKind.EXPERIENCE_CONFIRMED, device.name, caller.name, id=proposal_id
            )
            cited = f" Cites {', '.join(map(quoted, proposal.action_ids))}." if proposal.action_ids else ""
            recorded = (
                f"{proposal_id}, proposed by {proposal.proposed_by}, {'edited and ' if edited else ''}"
                f"confirmed by {caller.name} on {event.at[:10]}.{cited}"
            )
            file = device.source / files.FILE
            # After a crash between the two writes, confirming again must not add the entry twice.
            document = await asyncio.to_thread(self._store.document, file)
            if not any(old.recorded.startswith(proposal_id) for old in document.entries):
                await asyncio.to_thread(files.append, file, replace(entry, recorded=recorded))
            event.data.update(
                title=entry.title, edited=edited, proposed_by=proposal.proposed_by, confirmed_by=caller.name
            )
            await self._commit(event, proposal_id, None)
        return ProposalConfirmed(device=device.name, file=files.shown(self._store.lab, file), **event.data)

    async def reject(self, caller: Caller, proposal_id: str, reason: str | None) -> ProposalRejected:
        async with self.lock:
            proposal = self._find(proposal_id)
            event = self._journal.event(EventKind.EXPERIENCE_REJECTED, proposal.device, caller.name)
            event.data.update(id=proposal_id, proposed_by=proposal.proposed_by, reason=scrub(reason))
            await self._commit(event, proposal_id, None)
        return ProposalRejected(rejected_by=caller.name, **event.data)

    async def _commit(self, event: Event, proposal_id: str, proposal: Proposal | None) -> None:
        async def commit() -> None:
            await self._journal.commit(event, {_FACT: {proposal_id: proposal}})
            if proposal:
                self._waiting[proposal_id] = proposal
            else:
                self._waiting.pop(proposal_id, None)

        # It is written also if the caller leaves.
        await asyncio.shield(commit())

    def _known(self, device: DevicePolicy, entry: Entry) -> list[Entry]:
        """The entries in force that are like this one. Refuses if it would end one that is not there."""
        known = self._store.lessons(self._store.files(device))
        ended = entry.replaces or entry.retires
        if ended and folded(ended) not in {each.key for each in known}:
            raise Refused(
                "not_found",
                f"{device.name} has no entry with the title {quoted(ended)}.",
                hint=suggest(ended, (each.title for each in known[-200:])),
            )
        return [each for each in known if alike(entry, each)]

    def _require_actions(self, action_ids: Sequence[str]) -> None:
        if len(action_ids) > MAX_CITED:
            raise invalid(f"{len(action_ids)} actions are cited, and {MAX_CITED} may be.", "Cite fewer.")
        if missing := [each for each in action_ids if self._journal.read.record(each) is None]:
            raise Refused(
                "not_found",
                f"No action has the id {quoted(missing[0])}.",
                hint="Cite only ids that `history` lists.",
            )


def checked(entry: Entry) -> Entry:
    """Without secrets, and with plain line ends."""
    texts = {}
    for name, text in _fields(entry).items():
        limit = MAX_PART if name in PARTS or name == "concerns" else MAX_TITLE
        if len(text) > limit:
            raise invalid(f"{name} has {len(text)} characters, and may have {limit}.", "Shorten it.")
        if hidden := _HIDDEN.search(text):
            raise invalid(f"{name} holds the character {hidden[0]!a}.", "Use plain text.")
        lines = [line.strip() for line in scrub(text).strip().splitlines()]
        texts[name] = "\n".join(lines) if name in PARTS else " ".join(" ".join(lines).split())
        if not texts[name] and name in ("title", *PARTS):
            raise invalid(f"{name} is empty.", "An entry needs a title and all five parts.")
    if entry.replaces and entry.retires:
        raise invalid("Both replaces and retires were given.", "Give one of them.")
    return Entry(**texts, file=entry.file, line=entry.line)


def _require_room(own: int, in_lab: int) -> None:
    if own >= MAX_PENDING or in_lab >= MAX_PENDING_IN_LAB:
        raise Refused(
            "limit_exceeded",
            f"{own} of your proposals and {in_lab} in all are waiting. The limits are {MAX_PENDING} an agent "
            f"and {MAX_PENDING_IN_LAB} a lab.",
            hint="Ask an operator to go through `hwmcp experience list`.",
        )


def _repeats(entry: Entry, other: Entry) -> bool:
    return not entry.retires and other.key != folded(entry.replaces) and alike(entry, other)


def _fields(entry: Entry) -> dict[str, str]:
    return {name: text for name, text in asdict(entry).items() if name not in ("recorded", "file", "line")}


def _entry(proposal: Proposal) -> Entry:
    return Entry(**{name: getattr(proposal, name) for name in _fields(Entry(""))})
