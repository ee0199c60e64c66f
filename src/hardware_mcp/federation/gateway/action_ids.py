"""Which bench has an action_id. Each bench makes an id act once on it; this makes it act on one bench."""

import contextlib
import secrets

from hardware_mcp.federation.gateway.bench import Site
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.link import Lost, Unreached
from hardware_mcp.federation.gateway.store import Store, update
from hardware_mcp.kernel.job import UNSETTLED
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted

KIND = "action"
_UNUSED = ("refused", "accepted")
_HINT = "This request was not carried out. If it is new work, give it a new action_id."


class ActionIds:
    """A claim has its `bench`, the number of requests there that are `open` (no answer has been seen),
    whether one was `taken` (not refused), and a `turn` that changes with every request."""

    def __init__(self, kernel: Kernel, directory: Directory, store: Store) -> None:
        self._kernel, self._directory, self._store = kernel, directory, store

    async def site(self, action_id: str) -> Site | None:
        claim = await self._store.get(KIND, action_id)
        return self._directory.site(claim["bench"]) if claim else None

    async def may_have_acted(self, action_id: str) -> bool:
        claim = await self._store.get(KIND, action_id)
        return claim is None or bool(claim["open"] or claim["taken"])

    async def may_have_acted_on(self, site: Site, action_id: str) -> bool:
        return await self.site(action_id) is site and await self.may_have_acted(action_id)

    async def send(self, caller: Caller, site: Site, operation: str, params: Json) -> Json:
        """`Site.call` for a request that has an `action_id`."""
        sent_before = await self._claim(caller, site, action_id := params["action_id"])
        try:
            record = await site.call(caller, operation, params)
        except Lost:
            raise
        except Refused as refusal:
            await self._answered(action_id, taken=False)
            if sent_before and isinstance(refusal, Unreached):
                # "Nothing was sent" would be taken to hold for the first request too.
                raise Lost(site.name, "cannot be asked what became of this id") from None
            raise
        # An action that has ended keeps its id for good, so its claim can stay as it is.
        if record.get("status") in (*_UNUSED, *UNSETTLED):
            await self._answered(action_id, taken=record["status"] in UNSETTLED)
        return record

    async def seen(self, site: Site, action_id: str) -> None:
        """The bench has used it, perhaps for somebody who did not come through a gateway."""

        def taken(claim: Json | None) -> Json | None:
            free = claim is None or not (claim["open"] or claim["taken"])
            return _new(site) | {"open": 0, "taken": True} if free else claim

        with contextlib.suppress(Refused):
            await update(self._store, KIND, action_id, taken)

    async def _claim(self, caller: Caller, site: Site, action_id: str) -> bool:
        """Whether an earlier request with this id may have acted there."""
        if site is not self._directory.here and (own := self._kernel.records.used(action_id)):
            raise self._conflict(self._directory.here, own)
        old, new = None, _new(site)
        while not await self._store.swap(KIND, action_id, old, new):
            old, new = await self._store.get(KIND, action_id), _new(site)
            if old and old["bench"] == new["bench"]:
                new |= {"open": old["open"] + 1, "taken": old["taken"]}
            elif old and (old["open"] or old["taken"]):
                await self._require_unused(caller, action_id, old)
        return bool(new["open"] > 1 or new["taken"])

    async def _require_unused(self, caller: Caller, action_id: str, claim: Json) -> None:
        owner, record = self._directory.site(claim["bench"]), None
        if owner:
            with contextlib.suppress(Refused):
                record = await owner.call(caller, "wait", {"action_id": action_id, "wait_s": 0}, 5)
        if owner and record and record.get("status") not in _UNUSED:
            raise self._conflict(owner, record)
        if claim["open"] or record is None:
            message = (
                f"The id {quoted(action_id)} was sent to the bench {claim['bench']}, and may have acted."
            )
            raise Refused("action_id_conflict", message, hint=_HINT)

    async def _answered(self, action_id: str, *, taken: bool) -> None:
        def closed(claim: Json | None) -> Json | None:
            return claim and claim | {"open": claim["open"] - 1, "taken": claim["taken"] or taken}

        # If this fails the id stays with its bench, which is safe.
        with contextlib.suppress(Refused):
            await update(self._store, KIND, action_id, closed)

    @staticmethod
    def _conflict(site: Site, record: Json) -> Refused:
        told = record.get
        return Refused(
            "action_id_conflict",
            f"The id {told('action_id')!r} was used by {told('agent')} at {told('requested_at')} for "
            f"{told('action')} {quoted(told('args'), 200)} on {site.name}/{told('device')}: "
            f"{told('status')}.",
            hint=_HINT,
        )


def _new(site: Site) -> Json:
    return {"bench": site.name.casefold(), "open": 1, "taken": False, "turn": secrets.token_hex(4)}
