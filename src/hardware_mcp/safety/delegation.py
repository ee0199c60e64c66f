"""What a gateway's caller has on a bench: only what both it and the gateway's token were granted."""

from collections.abc import Iterable, Iterator
from itertools import product

from hardware_mcp.model.access import Grant


def narrowed(token: Iterable[Grant], caller: Iterable[Grant]) -> tuple[Grant, ...]:
    return tuple(grant for one, other in product(token, caller) for grant in _common(one, other))


def _common(one: Grant, other: Grant) -> Iterator[Grant]:
    categories = [each for each in one.categories if each in other.categories]
    if not categories or any(other.tags.get(key, value) != value for key, value in one.tags.items()):
        return
    devices = _both(_folded(one.devices), _folded(other.devices))
    for hours in _common_hours(one.hours, other.hours):
        yield Grant(
            categories=categories,
            devices=devices,
            tags=one.tags | other.tags,
            hours=hours,
            images=_both(one.images, other.images),
        )


def _folded(names: list[str] | None) -> list[str] | None:
    return None if names is None else [name.casefold() for name in names]


def _both(one: list[str] | None, other: list[str] | None) -> list[str] | None:
    """None admits everything."""
    if one is None or other is None:
        return other if one is None else one
    return sorted(set(one) & set(other))


def _common_hours(one: str | None, other: str | None) -> list[str | None]:
    if one is None or other is None:
        return [one or other]
    spans = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in product(_spans(one), _spans(other))]
    # With no hour in common there is still a grant, for no time at all: its holder may stop the device.
    return [f"{start}-{end}" for start, end in spans if start < end] or ["00:00-00:00"]


def _spans(hours: str) -> list[tuple[str, str]]:
    start, end = hours.split("-")
    return [(start, end)] if start <= end else [(start, "24:00"), ("00:00", end)]
