"""The temperature and pressure series that were kept while a run went on."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.errors import Json
from hardware_mcp.model.policy import DevicePolicy

T = TypeVar("T")
_UNITS = {"degC", "degF", "K", "°C", "bar", "mbar", "Pa", "hPa", "kPa", "MPa", "psi", "atm", "torr"}
_DRAWN_POINTS = 600
_SAMPLES = (
    "FROM series WHERE device = :device AND property = :property AND at >= :since AND at < :until"
    " AND value != 'null'"
)


def series(
    journal: Reader, devices: Iterable[DevicePolicy], since: str, until: str, *, points: bool
) -> list[Json]:
    """Each has what `history` needs to give all of it. `points` adds enough to draw it, extremes included."""
    found = []
    for device in devices:
        for name in (name for name, spec in device.type.properties.items() if spec.unit in _UNITS):
            where = {"device": device.name, "property": name, "since": since, "until": until}
            if count := journal.db.execute(f"SELECT count(*) {_SAMPLES}", where).fetchone()[0]:
                rows = journal.db.execute(f"SELECT at, value {_SAMPLES} ORDER BY id", where)
                pairs = thinned(((at, json.loads(value)) for at, value in rows), count)
                values, unit = [value for _, value in pairs], device.type.properties[name].unit
                about = {"unit": unit, "count": count, "min": min(values), "max": max(values)}
                found.append(where | about | ({"points": pairs} if points else {}))
    return found


def thinned(pairs: Iterable[tuple[T, float]], count: int) -> list[tuple[T, float]]:
    """Takes a span at a time, so that a month of samples is never in memory."""
    size, rest = max(1, 2 * count // _DRAWN_POINTS), iter(pairs)
    kept = []
    while span := list(islice(rest, size)):
        values = [value for _, value in span]
        kept += [span[index] for index in sorted({values.index(min(values)), values.index(max(values))})]
    return kept
