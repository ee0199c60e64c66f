"""The inventory as facts in the journal. The kinds of these facts and their fields are stored names."""

from collections.abc import Iterable, Iterator

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.errors import Json
from hardware_mcp.model.inventory import (
    InventoryState,
    InventoryStep,
    Item,
    Key,
    Writes,
    key_of,
    restored,
    stored,
    text_of,
)
from hardware_mcp.safety.inventory_draft import Change

ITEMS, UNCERTAIN, CLAIMS = "inventory", "inventory_doubt", "inventory_claim"


def load_state(reader: Reader) -> InventoryState:
    state = InventoryState()
    state.apply(_writes(reader.facts(ITEMS)))
    for name, fact in reader.facts(UNCERTAIN).items():
        key = key_of(name)
        state.uncertain[key] = fact["action_id"]
        state.intended_writes[key] = restored(key[0], fact.get("intended"))
    return state


def load_claims(reader: Reader) -> Iterator[tuple[int, str, Change]]:
    """The number and id of each action that was dispatched, and what it was about to change."""
    for number, fact in reader.facts(CLAIMS).items():
        steps = list(map(InventoryStep.model_validate, fact["steps"]))
        yield int(number), fact["action_id"], Change(_writes(fact["writes"]), steps)


def written(writes: Writes, certain: Iterable[Key]) -> Facts:
    items = {text_of(key): stored(item) for key, item in writes.items()}
    return {ITEMS: items, UNCERTAIN: dict.fromkeys(map(text_of, certain))}


def uncertain(intended: Writes, action_id: str) -> Facts:
    return {
        UNCERTAIN: {
            text_of(key): {"action_id": action_id, "intended": stored(item)} for key, item in intended.items()
        }
    }


def claimed(number: int, action_id: str, change: Change) -> Facts:
    writes, steps = written(change.writes, ())[ITEMS], [step.for_driver() for step in change.steps]
    return {CLAIMS: {str(number): {"action_id": action_id, "writes": writes, "steps": steps}}}


def released(numbers: Iterable[int]) -> Facts:
    return {CLAIMS: dict.fromkeys(map(str, numbers))}


def _writes(facts: Json) -> dict[Key, Item | None]:
    return {key_of(name): restored(key_of(name)[0], data) for name, data in facts.items()}
