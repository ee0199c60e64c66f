"""The inventory as facts in the journal. The kinds of these facts and their fields are stored names."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import PlainSerializer

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.errors import Json
from hardware_mcp.model.inventory import (
    InventoryState,
    InventoryStep,
    Key,
    Writes,
    key_of,
    restored,
    stored,
    text_of,
)
from hardware_mcp.model.record import Record
from hardware_mcp.safety.inventory_draft import Change

ITEMS, UNCERTAIN, CLAIMS = "inventory", "inventory_doubt", "inventory_claim"


class StoredUncertainty(Record):
    action_id: str
    intended: Json | None = None
    """The item that the action was about to write. The fact's key says of which kind it is."""


class StoredClaim(Record):
    """What a dispatched action is about to change, for a restart. Its key is the action's number."""

    action_id: str
    writes: dict[str, Json | None]
    steps: list[Annotated[InventoryStep, PlainSerializer(InventoryStep.for_driver)]]

    def change(self) -> Change:
        return Change(
            {key_of(name): restored(key_of(name)[0], data) for name, data in self.writes.items()}, self.steps
        )


def load_state(reader: Reader) -> InventoryState:
    state = InventoryState()
    state.apply({key_of(name): restored(key_of(name)[0], data) for name, data in reader.facts(ITEMS).items()})
    for name, fact in reader.facts_as(UNCERTAIN, StoredUncertainty).items():
        key = key_of(name)
        state.uncertain[key], state.intended_writes[key] = fact.action_id, restored(key[0], fact.intended)
    return state


def written(writes: Writes, certain: Iterable[Key]) -> Facts:
    return {
        ITEMS: {text_of(key): stored(item) for key, item in writes.items()},
        UNCERTAIN: dict.fromkeys(map(text_of, certain)),
    }


def uncertain(intended: Writes, action_id: str) -> Facts:
    return {
        UNCERTAIN: {
            text_of(key): StoredUncertainty(action_id=action_id, intended=stored(item))
            for key, item in intended.items()
        }
    }


def claimed(number: int, action_id: str, change: Change) -> Facts:
    writes = {text_of(key): stored(item) for key, item in change.writes.items()}
    return {CLAIMS: {str(number): StoredClaim(action_id=action_id, writes=writes, steps=change.steps)}}


def released(numbers: Iterable[int]) -> Facts:
    return {CLAIMS: dict.fromkeys(map(str, numbers))}
