"""The screen's share of the HTML report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hardware_mcp.assays.solubility.chromatogram_files import read_chromatogram
from hardware_mcp.assays.solubility.findings import InjectionRow
from hardware_mcp.plugin import AssayReport, Layer, Locate, Pairs, ReportParts, plot, table, thinned

_DRAWN_TRACES = 6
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


def report_parts(report: AssayReport, curves: Mapping[str, Pairs], locate: Locate) -> ReportParts:
    rows = [each for each in report.rows if isinstance(each, InjectionRow)]
    shown = [row.to_json() | {"chromatogram": (row.chromatogram or "")[:12]} for row in rows]
    sections = {
        "Calibration": _controls(rows) + table([each.to_json() for each in report.calibrations]),
        "Measurements": table([{name: row[key] for key, name in _MEASURED.items()} for row in shown]),
    }
    ids = [row.chromatogram for row in rows if row.peaks is not None and row.chromatogram]
    traces = {each: trace(locate(each)) for each in ids[:: max(1, -(-len(ids) // _DRAWN_TRACES))]}
    drawn = {f"{row.vial or row.role}, step {row.step}": row.chromatogram for row in rows}
    layers = [Layer(name, traces[id_]) for name, id_ in drawn.items() if id_ in traces]
    chromatograms = plot("Some of the chromatograms", "time, min", "signal", layers)
    return ReportParts(_concentrations(report, rows, curves), sections, chromatograms)


def trace(file: Path) -> list[tuple[float, float]]:
    read = read_chromatogram(file)
    return thinned(zip(map(float, read.time_min), map(float, read.signal), strict=True), len(read.signal))


def _concentrations(report: AssayReport, rows: Sequence[InjectionRow], curves: Mapping[str, Pairs]) -> str:
    marks: dict[str, dict[bool, list[tuple[float, float]]]] = {}
    for row in rows:
        if row.sample and row.concentration_mg_ml is not None:
            by_use = marks.setdefault(row.sample, {True: [], False: []})
            x = (row.condition or {}).get(report.x.name, row.temperature_c) if report.x else row.step
            by_use[row.used] += [] if x is None else [(x, row.concentration_mg_ml)]
    layers = [Layer(name, curves.get(name, ()), each[True], each[False]) for name, each in marks.items()]
    note = " (hollow points are not used)" if any(each.hollow for each in layers) else ""
    label = f"{report.x.name}, {report.x.unit}" if report.x else "step"
    return plot(report.y.name.capitalize() + note, label, f"{report.y.name}, {report.y.unit}", layers)


def _controls(rows: Sequence[InjectionRow]) -> str:
    marks: dict[str, list[tuple[float, float]]] = {}
    for number, row in enumerate(rows, 1):
        if row.role == "control" and row.concentration_mg_ml is not None and row.expected_mg_ml:
            error = 100 * (row.concentration_mg_ml / row.expected_mg_ml - 1)
            marks.setdefault(row.calibration or "", []).append((number, error))
    layers = [Layer(name, marks=each) for name, each in marks.items()]
    return plot("Controls", "injection", "error, %", layers)
