"""A review from a script: the answers file, blank and filled in."""

import json
from pathlib import Path

from hardware_mcp.catalog import InvalidLab, Mistake
from hardware_mcp.catalog.yaml_reader import read
from hardware_mcp.model.errors import invalid, quoted, suggest
from hardware_mcp.onboarding.generator.draft_limits import FORMS
from hardware_mcp.onboarding.generator.names import one_line
from hardware_mcp.onboarding.generator.review import SECTIONS, Item, Review


def describe(item: Item) -> list[str]:
    """The item, its source and its possible answers, a line each."""
    now = item.now if isinstance(item.now, str) else json.dumps(item.now, ensure_ascii=False)
    lines = [now, f"Source, {item.source.where}: {item.source.quote}"] if item.source else [now]
    choices = [*item.choices, FORMS] if item.section == "limits" else item.choices
    return [one_line(each, 5000) for each in (*lines, f"Answer: {', '.join(choices) or 'in your own words'}")]


def blank(items: list[Item]) -> str:
    lines = []
    for section in SECTIONS:
        lines.append(f"{section}:")
        for item in (each for each in items if each.section == section):
            lines += [*(f"  # {line}" for line in describe(item)), f"  {json.dumps(item.key)}:", ""]
    return "\n".join(lines) + "\n"


def apply(review: Review, file: Path) -> None:
    """An answer that is left blank stays open."""
    mistakes: list[Mistake] = []
    node = read(file, str(file), mistakes)
    if node is None or mistakes:
        raise InvalidLab(mistakes)
    answers = node.data()
    for name, entries in answers.items():
        if name not in SECTIONS or not isinstance(entries, dict | None):
            message = f"In {file}, {quoted(name)} is no section with lines of `key: answer`."
            raise invalid(message, suggest(name, SECTIONS))
    for section in SECTIONS:
        for key, answer in (answers.get(section) or {}).items():
            if answer is not None:
                review.answer(section, key, answer)
    review.save()
