"""The temperature and pressure series that were kept while a run went on."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from hardware_mcp.journal.reader import reading
from hardware_mcp.model.errors import Json
from hardware_mcp.model.policy import DevicePolicy

T = TypeVar("T")
_UNITS = {"degC", "degF", "K", "°C", "bar", "mbar", "Pa", "hPa", "kPa", "MPa", "psi", "atm", "torr"}
_DRAWN_POINTS = 600


def series(lab: Path, devices: Iterable[DevicePolicy], since: str, until: str, *, points: bool) -> list[Json]:
    """Each has what `history` needs to give all of it. `points` adds enough to draw it, extremes included."""
    found = []
    with reading(lab) as journal:
        for device in devices:
            for name, spec in device.type.properties.items():
                if spec.unit not in _UNITS:
                    continue
                samples = (each for _, each in journal.series(device.name, name, since=since, until=until))
                pairs = [(each["at"], each["value"]) for each in samples if each["value"] is not None][::-1]
                if pairs:
                    where = {"device": device.name, "property": name, "since": since, "until": until}
                    values = [value for _, value in pairs]
                    about = {"unit": spec.unit, "count": len(pairs), "min": min(values), "max": max(values)}
                    found.append(where | about | ({"points": thinned(pairs)} if points else {}))
    return found


def thinned(pairs: list[tuple[T, float]]) -> list[tuple[T, float]]:
    size = max(1, 2 * len(pairs) // _DRAWN_POINTS)
    spans = (range(start, min(start + size, len(pairs))) for start in range(0, len(pairs), size))
    kept = {pick(span, key=lambda index: pairs[index][1]) for span in spans for pick in (min, max)}
    return [pairs[index] for index in sorted(kept)]
