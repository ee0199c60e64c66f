"""Which bench has an action_id. Each bench makes an id act once on it; this makes it act on one bench."""

import contextlib
import secrets
from typing import TypeVar

from pydantic import Field

from hardware_mcp.api.operations.actions import WaitRequest, WriteRequest, wait
from hardware_mcp.federation.gateway.client import BenchClient
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.link import Call, Lost, Unreached
from hardware_mcp.federation.gateway.store import Kind, Store
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.record import Record

WriteT = TypeVar("WriteT", bound=WriteRequest)
_HINT = "This request was not carried out. If it is new work, give it a new action_id."


class Claim(Record):
    bench: str
    """Case-folded."""
    open: int = 1
    """How many requests with this id have gone there and had no answer."""
    taken: bool = False
    """One of them was not refused."""
    turn: str = Field(default_factory=lambda: secrets.token_hex(4))
    """It changes with every request."""

    @property
    def may_have_acted(self) -> bool:
        return bool(self.open or self.taken)


CLAIMS = Kind("action", Claim)


class ActionIds:
    def __init__(self, kernel: Kernel, directory: Directory, store: Store) -> None:
        self._kernel, self._directory, self._claims = kernel, directory, store.collection(CLAIMS)

    async def bench_of(self, action_id: str) -> BenchClient | None:
        claim = await self._claims.get(action_id)
        return self._directory.bench(claim.bench) if claim else None

    async def may_have_acted(self, action_id: str) -> bool:
        claim = await self._claims.get(action_id)
        return claim is None or claim.may_have_acted

    async def may_have_acted_on(self, bench: BenchClient, action_id: str) -> bool:
        return await self.bench_of(action_id) is bench and await self.may_have_acted(action_id)

    async def send(self, bench: BenchClient, call: Call[WriteT, ActionRecord]) -> ActionRecord:
        action_id = call.request.action_id
        sent_before = await self._claim(call.caller, bench, action_id)
        try:
            record = await bench.call(call)
        except Lost:
            raise
        except Refused as refusal:
            await self._close(action_id, taken=False)
            if sent_before and isinstance(refusal, Unreached):
                # "Nothing was sent" would be taken to hold for the first request too.
                raise Lost(bench.name, "cannot be asked what became of this id") from None
            raise
        # An action that has ended keeps its id for good, so its claim can stay as it is.
        if not (record.status.uses_id and record.status.is_final):
            await self._close(action_id, taken=record.status.uses_id)
        return record

    async def mark_used(self, bench: BenchClient, action_id: str) -> None:
        """The bench has used it, perhaps for somebody who did not come through a gateway."""
        used = Claim(bench=bench.name.casefold(), open=0, taken=True)
        with contextlib.suppress(Refused):
            await self._claims.update(action_id, lambda old: old if old and old.may_have_acted else used)

    async def _claim(self, caller: Caller, bench: BenchClient, action_id: str) -> bool:
        """Whether an earlier request with this id may have acted there."""
        local = self._directory.local
        if bench is not local and (record := self._kernel.records.used(action_id)):
            raise _conflict(local, record)
        old, new = None, Claim(bench=bench.name.casefold())
        while not await self._claims.swap(action_id, old, new):
            old, new = await self._claims.get(action_id), Claim(bench=new.bench)
            if old and old.bench == new.bench:
                new.open, new.taken = old.open + 1, old.taken
            elif old and old.may_have_acted:
                await self._require_unused(caller, action_id, old)
        return new.open > 1 or new.taken

    async def _require_unused(self, caller: Caller, action_id: str, claim: Claim) -> None:
        owner, record = self._directory.bench(claim.bench), None
        if owner:
            with contextlib.suppress(Refused):
                record = await owner.call(Call(wait, caller, WaitRequest(action_id=action_id, wait_s=0)), 5)
            if isinstance(record, ActionRecord) and record.status.uses_id:
                raise _conflict(owner, record)
        if claim.open or not isinstance(record, ActionRecord):
            message = f"The id {quoted(action_id)} was sent to the bench {claim.bench}, and may have acted."
            raise Refused("action_id_conflict", message, hint=_HINT)

    async def _close(self, action_id: str, *, taken: bool) -> None:
        def closed(claim: Claim | None) -> Claim | None:
            return claim and claim.model_copy(update={"open": claim.open - 1, "taken": claim.taken or taken})

        # If this fails the id stays with its bench, which is safe.
        with contextlib.suppress(Refused):
            await self._claims.update(action_id, closed)


def _conflict(bench: BenchClient, record: ActionRecord) -> Refused:
    message = (
        f"The id {record.action_id!r} was used by {record.agent} at {record.requested_at} for "
        f"{record.action} {quoted(record.args, 200)} on {bench.name}/{record.device}: {record.status}."
    )
    return Refused("action_id_conflict", message, hint=_HINT)
