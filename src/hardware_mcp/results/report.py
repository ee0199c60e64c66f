"""A run's results as a CSV or an HTML file. In both, text stays text, and the page may load nothing."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from html import escape

from hardware_mcp.analysis.plots import Layer, plot, table
from hardware_mcp.experience.export import cell
from hardware_mcp.model.record import Record
from hardware_mcp.plans.assay import ReportParts
from hardware_mcp.results.records import RunResults, SeriesSummary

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


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    """What was not measured is an empty cell. The byte order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)  # For the reason that `write_csv` gives.
    headings = dict.fromkeys(key for row in rows for key in row)
    writer.writerow(map(cell, headings))
    for row in rows:
        writer.writerow(
            cell(" ".join(each) if isinstance(each, list) else each) for each in map(row.get, headings)
        )
    return "\ufeff" + text.getvalue()


def as_html(results: RunResults, assay: ReportParts) -> str:
    """`results` has all rows, and `points` in each series."""
    title = escape(f"{results.experiment_id} ({results.run_id})")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>\n"
        + "\n".join(_body(results, assay))
        + "</html>\n"
    )


def _body(results: RunResults, assay: ReportParts) -> Iterator[str]:
    yield f"<p>{escape(results.objective)}</p>"
    yield f"<p>Status: {escape(results.status)}. {results.finished_at or ''}</p>"
    simulated = ["These values come from simulated instruments."] * results.simulated
    flags = [f"Step {each.step}: {each.message}" for each in results.flags]
    for note in [*simulated, *results.notes, *flags]:
        yield f'<p class="notice">{escape(note)}</p>'
    claims = "".join(
        f'<li>{escape(each.sentence.en)}<br><span lang="zh">{escape(each.sentence.zh)}</span></li>'
        for each in results.conclusions
    )
    marks = [(number, each.value) for number, each in enumerate(results.runs, 1) if each.value is not None]
    progress = plot("The objective, run by run", "run", "objective", [Layer("", marks=marks)])
    yield _section("Conclusions", claims and f"<ul>{claims}</ul>", assay.figure, progress)
    for name, analysis in (results.analyses or {}).items():
        about = table([analysis.model_dump(include={"method", "model", "flags", "error"})])
        fitted = table([{"parameter": key, **each.to_json()} for key, each in analysis.parameters.items()])
        yield _section(f"Analysis {name}", about, fitted, _table(analysis.samples))
    yield _section("Next round", _table(results.next_round.points if results.next_round else ()))
    yield _section("Runs", _table(results.runs))
    for heading, content in assay.sections.items():
        yield _section(heading, content)
    if not results.rows:
        yield _section("Measurements", _table(results.measurements or ()))
    yield _section("Raw data", assay.raw_data, *map(_series, results.series))
    room = table([{key: "unknown" if value is None else value for key, value in results.room}])
    yield _section("Lots, devices and the room", _table(results.lots), _table(results.devices), room)


def _table(records: Sequence[Record]) -> str:
    return table([columns(each) for each in records])


def columns(record: Record) -> dict[str, object]:
    """Its `point` or `condition` is spread over the first columns, and what its well held over the last."""
    data = record.to_json()
    factors = data.pop("point", None) or data.pop("condition", None) or {}
    held = {}
    for name, each in data.pop("concentrations", {}).items():
        unit = f" ({each['unit']})"
        held[f"concentration of {name.removesuffix(unit)}{unit}"] = each["value"]
    kept = data.pop("columns", {})
    first = {(f"condition.{key}" if key in data else key): value for key, value in factors.items()}
    taken = {*first, *held, *type(record).model_fields}
    return first | data | held | {(f"map.{key}" if key in taken else key): text for key, text in kept.items()}


def _section(heading: str, *parts: str) -> str:
    return f"<h2>{escape(heading)}</h2>{''.join(parts)}" if any(parts) else ""


def _series(series: SeriesSummary) -> str:
    start = datetime.fromisoformat(series.since)
    line = [
        ((datetime.fromisoformat(at) - start).total_seconds() / 60, value)
        for at, value in series.points or ()
    ]
    return plot(f"{series.device} {series.property}", "time, min", series.unit or "", [Layer("", line)])
