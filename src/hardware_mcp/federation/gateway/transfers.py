"""Labware on its way between two benches. It is in one's inventory, or the other's, or here in between."""

import asyncio
import contextlib
import secrets
from typing import Any

from pydantic import Field

from hardware_mcp.api.operations.bench import labware as api
from hardware_mcp.federation.gateway.client import BenchClient
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.link import Call, LinkError
from hardware_mcp.federation.gateway.store import Kind, Store
from hardware_mcp.kernel.inventory.results import InventoryEdited
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller, StoredCaller
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.record import Omitted, Record

_STEP_S = 10.0


class LabwareTransfer(Record):
    id: str
    source: str = Field(alias="from")
    target: str = Field(alias="to")
    slot: str | None
    labware: api.PackedLabware = Field(alias="parcel")
    caller: StoredCaller
    has_left: bool = Field(default=False, alias="out")

    def departure(self) -> Call[api.LabwareOutRequest, api.LabwareSent]:
        request = api.LabwareOutRequest(handover=self.id, parcel=self.labware, bench=self.target)
        return Call(api.labware_out, self.caller, request)

    def arrival(self, **options: Any) -> Call[api.LabwareInRequest, api.LabwareReceived]:
        request = api.LabwareInRequest(handover=self.id, parcel=self.labware, bench=self.source, **options)
        return Call(api.labware_in, self.caller, request)

    def in_the_way(self) -> Refused:
        message = f"{self.labware.barcode} is on its way from {self.source} to {self.target}."
        hint = "That is completed as soon as both benches can be reached."
        return Refused("device_busy", message, hint=hint)


class LabwareMoved(InventoryEdited):
    note: Omitted[str] = None


TRANSFERS = Kind("handover", LabwareTransfer)


class LabwareTransfers:
    def __init__(self, directory: Directory, store: Store, tasks: Tasks) -> None:
        self.under_way = store.collection(TRANSFERS)
        """By case-folded barcode."""
        self._directory, self._tasks = directory, tasks
        self._attempts: dict[str, asyncio.Task[LabwareMoved | Refused]] = {}

    async def move(
        self, caller: Caller, barcode: str, source: BenchClient, target: BenchClient, slot: str | None
    ) -> LabwareMoved:
        packed = await source.call(Call(api.labware_pack, caller, api.LabwarePackRequest(barcode=barcode)))
        transfer = LabwareTransfer(
            id=secrets.token_hex(8),
            source=source.name,
            target=target.name,
            slot=slot,
            labware=packed.parcel,
            caller=caller,
        )
        await target.call(transfer.arrival(slot=slot, dry_run=True))
        key = barcode.casefold()
        if not await self.under_way.swap(key, None, transfer):
            raise (await self.under_way.get(key) or transfer).in_the_way()
        outcome = await asyncio.shield(self._start(key, transfer))
        if isinstance(outcome, Refused):
            raise outcome
        return outcome

    async def resume(self) -> None:
        """Those that a lost link or a restart has interrupted."""
        with contextlib.suppress(Refused):
            for key, transfer in (await self.under_way.all()).items():
                self._start(key, transfer)

    async def remove(self, key: str, transfer: LabwareTransfer) -> None:
        await self.under_way.update(key, lambda old: None if old and old.id == transfer.id else old)

    def _start(self, key: str, transfer: LabwareTransfer) -> asyncio.Task[LabwareMoved | Refused]:
        async def attempt() -> LabwareMoved | Refused:
            try:
                if not transfer.has_left:
                    await self._leave(key, transfer)
                return await self._arrive(key, transfer)
            except LinkError as error:
                error.hint = "The move is on record, and is completed when that bench is back."
                return error
            except Refused as refusal:
                return refusal
            finally:
                del self._attempts[transfer.id]

        if transfer.id not in self._attempts:
            self._attempts[transfer.id] = self._tasks.start(attempt())
        return self._attempts[transfer.id]

    async def _leave(self, key: str, transfer: LabwareTransfer) -> None:
        source = self._bench(transfer.source)
        try:
            await source.call(transfer.departure(), _STEP_S)
        except Refused as refusal:
            if _is_final(refusal):
                await self.under_way.swap(key, transfer, None)
            raise
        left = transfer.model_copy(update={"has_left": True})
        await self.under_way.update(key, lambda old: old if old and old.id != left.id else left)
        await source.refresh()

    async def _arrive(self, key: str, transfer: LabwareTransfer) -> LabwareMoved:
        target, note = self._bench(transfer.target), None
        try:
            received = await target.call(transfer.arrival(slot=transfer.slot), _STEP_S)
        except Refused as refusal:
            if not _is_final(refusal):
                raise
            received = await target.call(transfer.arrival(), _STEP_S)
            note = f"{refusal.message} It is on the books of {target.name}, in no slot."
        await target.refresh()
        await self.remove(key, transfer)
        labware, uncertain = transfer.labware, received.still_uncertain
        return LabwareMoved(
            labware=[labware.barcode], wells=len(labware.wells), still_uncertain=uncertain, note=note
        )

    def _bench(self, name: str) -> BenchClient:
        if bench := self._directory.bench(name):
            return bench
        raise LinkError(name, "is no longer linked")


def _is_final(refusal: Refused) -> bool:
    return not isinstance(refusal, LinkError) and refusal.code not in ("unavailable", "rate_limited")
