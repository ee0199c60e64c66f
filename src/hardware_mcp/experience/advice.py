"""Chooses the lessons that an agent is shown, within a budget."""

import json
from collections.abc import Iterable

from hardware_mcp.experience.entries import Entry
from hardware_mcp.experience.files import LessonStore
from hardware_mcp.experience.results import DeviceExperience
from hardware_mcp.experience.tokenizer import stems
from hardware_mcp.model.actions import ActionRecord, LessonText
from hardware_mcp.model.policy import DevicePolicy

DESCRIBE_BUDGET = 8000
RECORD_BUDGET = 3000
FREE_TEXT_BUDGET = 2000


def describe(store: LessonStore, device: DevicePolicy, query: str | None) -> DeviceExperience:
    entries = store.of_device(device)
    if wanted := stems(query or ""):
        entries.sort(key=lambda entry: -len(wanted & (entry.gist | stems(entry.concerns))))
    shown = _within(DESCRIBE_BUDGET, entries)
    documents = [store.document(file) for file in reversed(store.files(device))]
    free = "\n\n".join(doc.free_text[: FREE_TEXT_BUDGET + 1] for doc in documents if doc.free_text)
    faults = [text for doc in documents for _, code, text in doc.warnings if code == "unreadable"]
    hint = None
    if faults:
        hint = f"An experience.md cannot be read in full. {faults[0]}"
    elif len(entries) > len(shown) or len(free) > FREE_TEXT_BUDGET:
        hint = "There is more. Use `search`, or `describe` with a `query`."
    return DeviceExperience(
        experience=shown,
        experience_more=len(entries) - len(shown),
        type_version=store.version(device.type),
        experience_text=clipped(free, FREE_TEXT_BUDGET) or None,
        experience_hint=hint,
    )


def lessons_for(store: LessonStore, device: DevicePolicy, record: ActionRecord) -> list[LessonText]:
    """The entries that concern a record's action or its error, those about the error first."""
    action = record.action.casefold()
    codes = {str(code).casefold() for code in record.result.get("device_codes", ())}
    codes |= {record.error.code} if record.error else set()
    names = {name.casefold() for name in (*device.type.actions, *device.type.properties)}
    by_code, by_action = [], []
    for entry in store.of_device(device):
        subjects = entry.concerned or entry.mentioned
        actions = subjects & names
        if actions and action not in actions and entry.concerned:
            continue
        if codes & subjects:
            by_code.append(entry)
        elif action in actions and not (codes and entry.concerned - names):
            by_action.append(entry)
    return _within(RECORD_BUDGET, [*by_code, *by_action][:3])


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _within(budget: int, entries: Iterable[Entry]) -> list[LessonText]:
    shown: list[LessonText] = []
    left = budget
    for entry in entries:
        texts = entry.texts()
        if _size(texts) > budget:
            texts = {part: clipped(text, budget // 7) for part, text in texts.items()}
        left -= _size(texts)
        if left < 0 and shown:
            break
        shown.append(LessonText(**texts))
    return shown


def _size(texts: dict[str, str]) -> int:
    return len(json.dumps(texts, ensure_ascii=False))
