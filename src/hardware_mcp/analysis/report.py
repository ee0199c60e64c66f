"""A run's results as one HTML file. Every value passes through `escape`, and the page may load nothing."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from html import escape

from hardware_mcp.analysis.plots import Layer, Pairs, plot
from hardware_mcp.model.errors import Json

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1f23; background: #fff; max-width: 1160px;
  margin: 2em auto; padding: 0 1em }
h2 { border-bottom: 1px solid #ddd; margin-top: 1.6em }
figure { display: inline-block; width: 560px; max-width: 100%; margin: .5em 1em .5em 0; vertical-align: top }
svg text { font-size: 12px; fill: #444 } .grid { stroke: #e6e6e6 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 2px 8px; text-align: left; border-bottom: 1px solid #eee }
.notice { background: #fff4d6; padding: .4em .8em } [lang=zh] { color: #555 }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MEASURED = {
    "run_id": "Run",
    "step": "Step",
    "role": "Role",
    "vial": "Vial",
    "temperature_c": "°C",
    "expected_mg_ml": "Expected",
    "concentration_mg_ml": "mg/mL",
    "uncertainty_mg_ml": "±",
    "retention_min": "Retention, min",
    "area": "Area",
    "purity": "Purity",
    "calibration": "Calibration",
    "flags": "Flags",
    "chromatogram": "Chromatogram",
}


def as_html(data: Json, curves: Mapping[str, Pairs], traces: Mapping[str, Pairs]) -> str:
    """`data` is what `results` gives, with all rows, and with `points` in each series."""
    title = escape(f"{data['experiment_id']} ({data['run_id']})")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>\n"
        + "\n".join(_body(data, curves, traces))
        + "</html>\n"
    )


def _body(data: Json, curves: Mapping[str, Pairs], traces: Mapping[str, Pairs]) -> Iterator[str]:
    rows = data["rows"]
    yield f"<p>{escape(data['objective'])}</p>"
    yield f"<p>Status: {escape(data['status'])}. {data['finished_at'] or ''}</p>"
    simulated = ["These values come from simulated instruments."] * data["simulated"]
    for note in [*simulated, *data["notes"], *(f"Step {f['step']}: {f['message']}" for f in data["flags"])]:
        yield f'<p class="notice">{escape(note)}</p>'
    claims = "".join(
        f'<li>{escape(each["en"])}<br><span lang="zh">{escape(each["zh"])}</span></li>'
        for each in (claim["sentence"] for claim in data["conclusions"])
    )
    yield _section("Conclusions", claims and f"<ul>{claims}</ul>", _measured(data, curves), _progress(data))
    suggested = (data["next_round"] or {}).get("points", ())
    yield _section("Next round", _table([each["point"] | _but(each, "point") for each in suggested]))
    yield _section("Runs", _table([(each["point"] or {}) | _but(each, "point") for each in data["runs"]]))
    yield _section("Calibration", _controls(rows), _table(data["calibrations"]))
    shown = [row | {"chromatogram": (row["chromatogram"] or "")[:12]} for row in rows]
    yield _section("Measurements", _table([{name: row[k] for k, name in _MEASURED.items()} for row in shown]))
    drawn = {f"{row['vial'] or row['role']}, step {row['step']}": row["chromatogram"] for row in rows}
    layers = [Layer(name, traces[id_]) for name, id_ in drawn.items() if id_ in traces]
    chromatograms = plot("Some of the chromatograms", "time, min", "signal", layers)
    yield _section("Raw data", chromatograms, *map(_series, data["series"]))
    room = [{key: "unknown" if value is None else value for key, value in data["room"].items()}]
    yield _section("Lots, devices and the room", *map(_table, (data["lots"], data["devices"], room)))


def _but(data: Json, key: str) -> Json:
    return {name: value for name, value in data.items() if name != key}


def _section(heading: str, *parts: str) -> str:
    return f"<h2>{heading}</h2>{''.join(parts)}" if any(parts) else ""


def _measured(data: Json, curves: Mapping[str, Pairs]) -> str:
    rows = [row for row in data["rows"] if row["sample"] and row["concentration_mg_ml"] is not None]
    key, label = ("temperature_c", "temperature, °C") if data["x"] else ("step", "step")

    def marks(name: str, used: bool) -> Pairs:
        own = (row for row in rows if (row["sample"], row["used"]) == (name, used) and row[key] is not None)
        return [(row[key], row["concentration_mg_ml"]) for row in own]

    names = dict.fromkeys(row["sample"] for row in rows)
    layers = [Layer(name, curves.get(name, ()), marks(name, True), marks(name, False)) for name in names]
    title = data["y"]["name"].capitalize() + " (hollow points are not used)" * any(
        each.hollow for each in layers
    )
    return plot(title, label, f"{data['y']['name']}, {data['y']['unit']}", layers)


def _progress(data: Json) -> str:
    marks = [(n, each["value"]) for n, each in enumerate(data["runs"], 1) if each["value"] is not None]
    return plot("The objective, run by run", "run", "objective", [Layer("", marks=marks)])


def _controls(rows: Sequence[Json]) -> str:
    layers: dict[str, list[tuple[float, float]]] = {}
    for number, row in enumerate(rows, 1):
        if row["role"] == "control" and row["concentration_mg_ml"] is not None:
            error = 100 * (row["concentration_mg_ml"] / row["expected_mg_ml"] - 1)
            layers.setdefault(row["calibration"], []).append((number, error))
    return plot(
        "Controls", "injection", "error, %", [Layer(name, marks=each) for name, each in layers.items()]
    )


def _series(series: Json) -> str:
    start = datetime.fromisoformat(series["since"])
    line = [
        ((datetime.fromisoformat(at) - start).total_seconds() / 60, value) for at, value in series["points"]
    ]
    return plot(f"{series['device']} {series['property']}", "time, min", series["unit"], [Layer("", line)])


def _table(rows: Sequence[Json]) -> str:
    """Columns in which no row has anything are left out."""
    columns = [key for key in (rows[0] if rows else ()) if any(_text(row.get(key)) for row in rows)]
    head = "".join(f"<th>{escape(key)}</th>" for key in columns)
    body = "".join(
        "<tr>" + "".join(f"<td>{escape(_text(row.get(key)))}</td>" for key in columns) + "</tr>"
        for row in rows
    )
    return f'<div class="wide"><table><tr>{head}</tr>{body}</table></div><br>' if columns else ""


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
