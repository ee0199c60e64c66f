"""The inventory as facts in the journal. The kinds of these facts and their fields are stored names."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import PlainSerializer, TypeAdapter

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.inventory import InventoryState, InventoryStep, Item, Key, Writes, key_of, text_of
from hardware_mcp.model.record import Record
from hardware_mcp.safety.inventory_transaction import Change

ITEMS, UNCERTAIN, CLAIMS = "inventory", "inventory_doubt", "inventory_claim"


class StoredUncertainty(Record):
    action_id: str
    intended: Item | None = None
    """The item that the action was about to write."""


class StoredClaim(Record):
    """What a dispatched action is about to change, for a restart. Its key is the action's number."""

    action_id: str
    writes: dict[str, Item | None]
    steps: list[Annotated[InventoryStep, PlainSerializer(InventoryStep.for_driver)]]

    def change(self) -> Change:
        return Change({key_of(name): item for name, item in self.writes.items()}, self.steps)


def load_state(reader: Reader) -> InventoryState:
    state, items = InventoryState(), TypeAdapter(dict[str, Item]).validate_python(reader.facts(ITEMS))
    state.apply({key_of(name): item for name, item in items.items()})
    for name, fact in reader.facts_as(UNCERTAIN, StoredUncertainty).items():
        key = key_of(name)
        state.uncertain[key], state.intended_writes[key] = fact.action_id, fact.intended
    return state


def written(writes: Writes, certain: Iterable[Key]) -> Facts:
    return {
        ITEMS: {text_of(key): item for key, item in writes.items()},
        UNCERTAIN: dict.fromkeys(map(text_of, certain)),
    }


def uncertain(intended: Writes, action_id: str) -> Facts:
    return {
        UNCERTAIN: {
            text_of(key): StoredUncertainty(action_id=action_id, intended=item)
            for key, item in intended.items()
        }
    }


def claimed(number: int, action_id: str, change: Change) -> Facts:
    writes = {text_of(key): item for key, item in change.writes.items()}
    return {CLAIMS: {str(number): StoredClaim(action_id=action_id, writes=writes, steps=change.steps)}}


def released(numbers: Iterable[int]) -> Facts:
    return {CLAIMS: dict.fromkeys(map(str, numbers))}
