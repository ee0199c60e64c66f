"""Whether two entries teach the same lesson, judged by the words that they share."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from hardware_mcp.experience.entries import Entry
from hardware_mcp.experience.tokenizer import runs

_SHARED = 0.5
_OPPOSITES = [
    ("above", "below"),
    ("high", "low"),
    ("up", "down"),
    ("faster", "slower"),
    ("高", "低"),
    ("多", "少"),
]


def alike(one: Entry, other: Entry) -> bool:
    if one.key and one.key == other.key:
        return True
    if one.concerned and other.concerned and one.concerned.isdisjoint(other.concerned):
        return False
    shared = len(one.gist & other.gist)
    enough = shared >= max(1, _SHARED * (len(one.gist) + len(other.gist) - shared))
    return enough and not _opposed(one.title, other.title)


def _opposed(one: str, other: str) -> bool:
    first, second = ({*runs(title), *title} for title in (one, other))
    differing = first ^ second
    return any(a in differing and b in differing and (a in first) != (b in first) for a, b in _OPPOSITES)


def groups(entries: Sequence[Entry]) -> list[list[int]]:
    """The entries' places, each grouped with the first entry that it is like."""
    uses = Counter(word for entry in entries for word in entry.gist)
    leaders: dict[str, list[int]] = defaultdict(list)
    found: dict[int, list[int]] = {}
    for place, entry in enumerate(entries):
        # Two entries that share half of their words share one of the rarer half, so few pairs are compared.
        rare = sorted(entry.gist, key=lambda word: (uses[word], word))
        keys = [f"#{entry.key}", *rare[: len(rare) - math.ceil(_SHARED * len(rare)) + 1]]
        near = Counter(leader for key in keys for leader in leaders[key][-50:])
        candidates = [*leaders[keys[0]][:1], *(leader for leader, _ in near.most_common(10))]
        leader = next((each for each in candidates if alike(entries[each], entry)), place)
        found.setdefault(leader, []).append(place)
        if leader == place:
            for key in keys:
                leaders[key].append(place)
    return list(found.values())
