"""Proposals wait in the journal until an operator confirms or rejects them."""

import asyncio
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from hardware_mcp.experience import files
from hardware_mcp.experience.entries import PARTS, Entry
from hardware_mcp.experience.files import Shelf
from hardware_mcp.experience.likeness import alike
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.journal import Journal
from hardware_mcp.model.access import Caller, same_agent
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.policy import DevicePolicy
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
    def __init__(self, journal: Journal, shelf: Shelf) -> None:
        self._journal, self._shelf = journal, shelf
        self._waiting = journal.read.facts(_FACT)
        self.lock = asyncio.Lock()
        """Held from the check to the commit of every change."""

    def pending(self) -> list[Json]:
        return sorted(self._waiting.values(), key=lambda each: each["proposed_at"])

    def find(self, proposal_id: str) -> Json:
        found = self._waiting.get(proposal_id)
        if found is None:
            raise Refused(
                "not_found",
                f"No proposal {quoted(proposal_id)} is waiting.",
                hint="`hwmcp experience list` shows those that are.",
            )
        return found

    async def propose(
        self, caller: Caller, device: DevicePolicy, entry: Entry, action_ids: Sequence[str]
    ) -> Json:
        entry = checked(entry)
        self._require_actions(action_ids)
        async with self.lock:
            known = await asyncio.to_thread(self._known, device, entry)
            pending = self.pending()
            own = [each for each in pending if same_agent(each["proposed_by"], caller.name)]
            content = {"device": device.name, **_fields(entry), "action_ids": list(action_ids)}
            # A client may repeat a call after reconnecting.
            proposal = next((each for each in own if content.items() <= each.items()), None)
            if proposal is None:
                _require_room(len(own), len(pending))
                waiting = [each for each in pending if each["device"] == device.name]
                similar = [{"title": each.title} for each in known if _repeats(entry, each)][:5]
                similar += [{"proposal_id": each["id"]} for each in waiting if _repeats(entry, _entry(each))][
                    :5
                ]
                event = self._journal.event("experience_proposed", device.name, caller.name)
                event.data["id"] = "p-" + secrets.token_hex(4)
                proposal = event.data | content
                proposal |= {"proposed_by": caller.name, "proposed_at": event.at, "similar": similar}
                # Every agent can follow the events, so the text stays out of them until it is confirmed.
                await self._commit(event, proposal["id"], proposal)
        hint = "No other agent sees it until an operator runs `hwmcp experience confirm`."
        if proposal["similar"]:
            hint += " It is much like what `similar` names. To update an entry, give its title as `replaces`."
        return {"proposal_id": proposal["id"], "similar": proposal["similar"], "hint": hint}

    async def confirm(
        self, caller: Caller, device: DevicePolicy, proposal_id: str, edits: Mapping[str, str]
    ) -> Json:
        async with self.lock:
            proposal = self.find(proposal_id)
            entry = checked(_entry({**proposal, **edits}))
            edited = entry != _entry(proposal)
            event = self._journal.event("experience_confirmed", device.name, caller.name, id=proposal_id)
            cited = (
                f" Cites {', '.join(map(quoted, proposal['action_ids']))}." if proposal["action_ids"] else ""
            )
            recorded = (
                f"{proposal_id}, proposed by {proposal['proposed_by']}, {'edited and ' if edited else ''}"
                f"confirmed by {caller.name} on {event.at[:10]}.{cited}"
            )
            file = device.source / files.FILE
            # After a crash between the two writes, confirming again must not add the entry twice.
            document = await asyncio.to_thread(self._shelf.document, file)
            if not any(each.recorded.startswith(proposal_id) for each in document.entries):
                await asyncio.to_thread(files.append, file, replace(entry, recorded=recorded))
            people = {"proposed_by": proposal["proposed_by"], "confirmed_by": caller.name}
            event.data.update(title=entry.title, edited=edited, **people)
            await self._commit(event, proposal_id, None)
        return {"device": device.name, "file": files.shown(self._shelf.lab, file), **event.data}

    async def reject(self, caller: Caller, proposal_id: str, reason: str | None) -> Json:
        async with self.lock:
            proposal = self.find(proposal_id)
            data = {"id": proposal_id, "proposed_by": proposal["proposed_by"], "reason": scrub(reason)}
            event = self._journal.event("experience_rejected", proposal["device"], caller.name, **data)
            await self._commit(event, proposal_id, None)
        return data | {"rejected_by": caller.name}

    async def _commit(self, event: Event, proposal_id: str, proposal: Json | None) -> None:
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
        known = [lesson.entry for lesson in self._shelf.lessons(self._shelf.files(device))]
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
            raise _invalid(f"{len(action_ids)} actions are cited, and {MAX_CITED} may be.", "Cite fewer.")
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
            raise _invalid(f"{name} has {len(text)} characters, and may have {limit}.", "Shorten it.")
        if hidden := _HIDDEN.search(text):
            raise _invalid(f"{name} holds the character {hidden[0]!a}.", "Use plain text.")
        lines = [line.strip() for line in scrub(text).strip().splitlines()]
        texts[name] = "\n".join(lines) if name in PARTS else " ".join(" ".join(lines).split())
        if not texts[name] and name in ("title", *PARTS):
            raise _invalid(f"{name} is empty.", "An entry needs a title and all five parts.")
    if entry.replaces and entry.retires:
        raise _invalid("Both replaces and retires were given.", "Give one of them.")
    return Entry(line=0, **texts)


def _invalid(message: str, hint: str) -> Refused:
    return Refused("invalid_argument", message, hint=hint)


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
    return {name: text for name, text in asdict(entry).items() if name not in ("line", "recorded")}


def _entry(proposal: Json) -> Entry:
    return Entry(**{name: proposal[name] for name in _fields(Entry(""))})
