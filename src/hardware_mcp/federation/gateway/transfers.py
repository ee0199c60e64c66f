"""Labware on its way between two benches. It is on one's books, or on the other's, or here in between."""

import asyncio
import contextlib
import secrets

from hardware_mcp.federation.gateway.bench import Site
from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.federation.gateway.link import LinkError
from hardware_mcp.federation.gateway.store import Store, update
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused

KIND = "handover"
_PASSING = ("unavailable", "rate_limited")
_STEP_S = 10.0


class Handovers:
    def __init__(self, directory: Directory, store: Store, tasks: Tasks) -> None:
        self._directory, self._store, self._tasks = directory, store, tasks
        self._at_work: dict[str, asyncio.Task[Json | Refused]] = {}

    async def under_way(self) -> dict[str, Json]:
        """By case-folded barcode: the `parcel`, `from`, `to` and `slot`."""
        return await self._store.all(KIND)

    async def move(self, caller: Caller, barcode: str, source: Site, target: Site, slot: str | None) -> Json:
        parcel = (await source.call(caller, "labware_pack", {"barcode": barcode}))["parcel"]
        way = {"id": secrets.token_hex(8), "from": source.name, "to": target.name, "slot": slot}
        handover = way | {"parcel": parcel, "caller": caller.to_json(), "out": False}
        await target.call(caller, "labware_in", _step(handover, "from") | {"slot": slot, "dry_run": True})
        if not await self._store.swap(KIND, key := barcode.casefold(), None, handover):
            raise on_its_way((await self.under_way()).get(key, handover))
        answer = await asyncio.shield(self._start(key, handover))
        if isinstance(answer, Refused):
            raise answer
        return {"labware": [parcel["barcode"]], "wells": len(parcel["wells"])} | answer

    async def go_on(self) -> None:
        """With those that a lost link or a restart has interrupted."""
        with contextlib.suppress(Refused):
            for key, handover in (await self.under_way()).items():
                self._start(key, handover)

    async def abandon(self, key: str, handover: Json) -> None:
        await update(self._store, KIND, key, lambda old: None if old and old["id"] == handover["id"] else old)

    def _start(self, key: str, handover: Json) -> asyncio.Task[Json | Refused]:
        async def attempt() -> Json | Refused:
            try:
                return await self._finish(key, handover)
            except LinkError as error:
                error.hint = "The move is on record, and is completed when that bench is back."
                return error
            except Refused as refusal:
                return refusal
            finally:
                del self._at_work[handover["id"]]

        if handover["id"] not in self._at_work:
            self._at_work[handover["id"]] = self._tasks.start(attempt())
        return self._at_work[handover["id"]]

    async def _finish(self, key: str, handover: Json) -> Json:
        caller = Caller.from_json(handover["caller"])
        if not handover["out"]:
            source = self._site(handover["from"])
            try:
                await source.call(caller, "labware_out", _step(handover, "to"), _STEP_S)
            except Refused as refusal:
                if _final(refusal):
                    await self._store.swap(KIND, key, handover, None)
                raise
            out = handover | {"out": True}
            await update(self._store, KIND, key, lambda old: old if old and old["id"] != out["id"] else out)
            await source.refresh()
        target, step = self._site(handover["to"]), _step(handover, "from")
        try:
            answer = await target.call(caller, "labware_in", step | {"slot": handover["slot"]}, _STEP_S)
        except Refused as refusal:
            if not _final(refusal):
                raise
            answer = await target.call(caller, "labware_in", step, _STEP_S)
            answer["note"] = f"{refusal.message} It is on the books of {target.name}, in no slot."
        await target.refresh()
        await self.abandon(key, handover)
        return answer

    def _site(self, name: str) -> Site:
        if site := self._directory.site(name):
            return site
        raise LinkError(name, "is no longer linked")


def on_its_way(handover: Json) -> Refused:
    message = f"{handover['parcel']['barcode']} is on its way from {handover['from']} to {handover['to']}."
    return Refused("device_busy", message, hint="That is completed as soon as both benches can be reached.")


def _step(handover: Json, other: str) -> Json:
    return {"handover": handover["id"], "parcel": handover["parcel"], "bench": handover[other]}


def _final(refusal: Refused) -> bool:
    return not isinstance(refusal, LinkError) and refusal.code not in _PASSING
