"""The temperature and pressure series that were kept while a run went on."""

import json
from collections.abc import Iterable

from hardware_mcp.analysis.plots import thinned
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.results.records import SeriesSummary

_UNITS = {"degC", "degF", "K", "°C", "bar", "mbar", "Pa", "hPa", "kPa", "MPa", "psi", "atm", "torr"}
_SAMPLES = (
    "FROM series WHERE device = :device AND property = :property AND at >= :since AND at < :until"
    " AND value != 'null'"
)


def series(
    journal: Reader, devices: Iterable[DevicePolicy], since: str, until: str, *, points: bool
) -> list[SeriesSummary]:
    found = []
    for device in devices:
        for name in (name for name, spec in device.type.properties.items() if spec.unit in _UNITS):
            where = {"device": device.name, "property": name, "since": since, "until": until}
            if count := journal.db.execute(f"SELECT count(*) {_SAMPLES}", where).fetchone()[0]:
                rows = journal.db.execute(f"SELECT at, value {_SAMPLES} ORDER BY id", where)
                pairs = thinned(((at, json.loads(value)) for at, value in rows), count)
                values, unit = [value for _, value in pairs], device.type.properties[name].unit
                summary = SeriesSummary(
                    device=device.name,
                    property=name,
                    since=since,
                    until=until,
                    unit=unit,
                    count=count,
                    min=min(values),
                    max=max(values),
                )
                summary.points = pairs if points else None
                found.append(summary)
    return found
