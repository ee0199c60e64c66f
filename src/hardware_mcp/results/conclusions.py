"""Conclusions as they are kept in the journal, and as `search` finds them."""

from collections.abc import Iterator, Mapping
from functools import partial

from hardware_mcp.analysis.findings import SeriesFindings
from hardware_mcp.experience.sources import Passage, Source
from hardware_mcp.model.errors import Json
from hardware_mcp.results.records import RunCircumstances


class RunConclusions(RunCircumstances):
    entries: list[SeriesFindings]


class _Entry(RunCircumstances, SeriesFindings):
    pass


def extent(fact: object) -> tuple[int, ...]:
    """How much a stored fact holds. Of two gateways' conclusions on one run, the fuller counts."""
    if not fact:
        return ()
    entries = RunConclusions.model_validate(fact).entries
    return len(entries), sum(len(each.readings) for each in entries)


def sources(stored: Mapping[str, Json]) -> Iterator[Source]:
    for run_id, run in stored.items():
        common = {key: value for key, value in run.items() if key != "entries"}
        for index, entry in enumerate(run.get("entries", ())):
            owner = {"run_id": run_id, "data": common | entry}
            yield Source(f"run {run_id}/{index}", run["finished_at"], owner, partial(_passages, **owner))


def _passages(run_id: str, data: object) -> list[Passage]:
    entry = _Entry.model_validate(data)
    substances = " in ".join(filter(None, (entry.compound, entry.solvent)))
    name = substances if entry.series in substances else f"{entry.series} {substances}".strip()
    sentences = [each.sentence.en for each in entry.claims] + [each.sentence.zh for each in entry.claims]
    values = [value for _, value, _ in entry.readings]
    if values and not sentences:
        y = entry.y
        sentences = [f"{entry.series}: {y.name} was {min(values):.4g} to {max(values):.4g} {y.unit}."]
    room = {key: "unknown" if value is None else f"{value:g}" for key, value in entry.room}
    lots = (f"{each.substance} {each.lot or 'unknown'}" for each in entry.lots)
    devices = (f"{each.name} {each.serial or ''}".strip() for each in entry.devices)
    simulated = ", simulated" if entry.simulated else ""
    lines = [
        entry.objective,
        *sentences,
        f"Run {run_id}, {entry.status} on {(entry.finished_at or '')[:10]}{simulated}.",
        f"Lots: {', '.join(lots) or 'unknown'}. Devices: {', '.join(devices)}.",
        f"Room temperature (°C): {room['temperature_c']}. Humidity (%): {room['humidity_percent']}.",
    ]
    title = f"{entry.experiment_id}: {name}"
    return [Passage("conclusion", f"run {run_id}", "\n".join(filter(None, lines)), title)]
