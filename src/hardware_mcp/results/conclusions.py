"""Conclusions as they are kept in the journal, and as `search` finds them."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from hardware_mcp.analysis.digits import short
from hardware_mcp.campaigns import views
from hardware_mcp.experience.sources import Passage, Source
from hardware_mcp.model.errors import Json
from hardware_mcp.runs.state import RunState

if TYPE_CHECKING:
    from hardware_mcp.assays.solubility.findings import Findings

MOST_READINGS = 120
"""Of one series. A longer one is thinned evenly: a search result must stay small."""


def kept(findings: "Findings") -> list[Json]:
    entries, claims = [], findings.conclusions()
    for name, points in findings.series.items():
        vial = points[0].row.injection.vial
        points = sorted(points, key=lambda each: each.x or 0)
        count = min(len(points), MOST_READINGS)
        chosen = [points[round(n * (len(points) - 1) / max(count - 1, 1))] for n in range(count)]
        about = {
            "series": name,
            "solvent": vial and vial.label("solvent"),
            "compound": vial and vial.label("compound"),
        }
        readings = [[each.x, each.row.measured.value, each.row.measured.uncertainty] for each in chosen]
        own = [claim for claim in claims if name in claim["series"]][:10]
        entries.append(short(about | findings.quantities | {"readings": readings, "claims": own}))
    return entries


def of_campaign(state: RunState) -> list[Json]:
    """Its best experiment. The measurements themselves are kept under their own runs."""
    claims = views.conclusions(state)
    empty: Json = {"series": "best conditions", "solvent": None, "compound": None, "x": None, "readings": []}
    return [empty | {"y": {"name": each["objective"], "unit": ""}, "claims": [each]} for each in claims]


def sources(remembered: Mapping[str, Json]) -> Iterator[Source]:
    for run_id, run in remembered.items():
        common = {key: value for key, value in run.items() if key != "entries"}
        for index, entry in enumerate(run.get("entries", ())):
            owner = {"run_id": run_id, "data": common | entry}
            yield Source(f"run {run_id}/{index}", run["finished_at"], owner, partial(_passages, **owner))


def _passages(run_id: str, data: Json) -> list[Passage]:
    substances = " in ".join(filter(None, (data["compound"], data["solvent"])))
    name = substances if data["series"] in substances else f"{data['series']} {substances}".strip()
    sentences = [each["sentence"][language] for language in ("en", "zh") for each in data["claims"]]
    values = [value for _, value, _ in data["readings"]]
    if values and not sentences:
        y = data["y"]
        sentences = [f"{data['series']}: {y['name']} was {min(values):.4g} to {max(values):.4g} {y['unit']}."]
    room = {key: "unknown" if value is None else f"{value:g}" for key, value in data["room"].items()}
    lots = (f"{each['substance']} {each['lot'] or 'unknown'}" for each in data["lots"])
    devices = (f"{each['name']} {each['serial'] or ''}".strip() for each in data["devices"])
    lines = [
        data["objective"],
        *sentences,
        f"Run {run_id}, {data['status']} on {data['finished_at'][:10]}"
        + ", simulated" * data["simulated"]
        + ".",
        f"Lots: {', '.join(lots) or 'unknown'}. Devices: {', '.join(devices)}.",
        f"Room temperature (°C): {room['temperature_c']}. Humidity (%): {room['humidity_percent']}.",
    ]
    title = f"{data['experiment_id']}: {name}"
    return [Passage("conclusion", f"run {run_id}", "\n".join(filter(None, lines)), title)]
