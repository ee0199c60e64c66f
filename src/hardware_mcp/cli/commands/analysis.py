"""Analysis of files, with no lab or daemon: the next experiments, and exported chromatograms."""

from __future__ import annotations

import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command
from hardware_mcp.model.errors import Json, Refused

if TYPE_CHECKING:
    from hardware_mcp.assays.solubility.chromatogram import Chromatogram

_ENCODING = argument("--encoding", help="of a CSV that is not UTF-8, such as gbk, cp1252 or utf-16")


@command(
    "suggest",
    argument(
        "--candidates", type=Path, required=True, metavar="FILE", help="a row for each possible experiment"
    ),
    argument("--results", type=Path, metavar="FILE", help="the rows tried so far, with their outcome"),
    argument("--maximize", metavar="COLUMN"),
    argument("--minimize", metavar="COLUMN"),
    argument("--batch", type=int, default=5, metavar="N", help="how many to suggest (5)"),
    argument("--seed", type=int, default=0, metavar="S", help="the same seed gives the same answer (0)"),
    argument("--candidates-sheet", metavar="NAME", help="which sheet of that workbook"),
    argument("--results-sheet", metavar="NAME", help="which sheet of that workbook"),
    _ENCODING,
)
def suggest(call: Call) -> Output:
    """Choose the next experiments from a table of candidates."""
    args = call.args
    if bool(args.maximize) == bool(args.minimize):
        raise UsageError("Give either --maximize or --minimize.", hint="It names a column of the results.")
    # On matrices this small, further threads only get in each other's way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from hardware_mcp.analysis.optimiser import batches
    from hardware_mcp.analysis.optimiser.tables import read_study

    options = {name: getattr(args, name) for name in ("encoding", "candidates_sheet", "results_sheet")}
    study = read_study(args.candidates, args.results, args.maximize or args.minimize, **options)
    chosen = batches.suggest(
        study.candidates,
        study.results,
        maximize=bool(args.maximize),
        batch=args.batch,
        seed=args.seed,
        pending=study.pending,
    )
    row_of = {id(point): row for point, row in zip(study.candidates, study.rows, strict=True)}
    short = [f"Only {len(chosen)} of the candidates are untried."] if len(chosen) < args.batch else []
    data = {
        "suggestions": [row_of[id(each.point)] for each in chosen],
        "predictions": [
            {"expected": _short(c.expected), "uncertainty": _short(c.uncertainty)} for c in chosen
        ],
        "warnings": study.warnings + short,
    }
    return Output(data, _show_suggestions)


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")


def _show_suggestions(data: Json) -> None:
    pairs = zip(data["suggestions"], data["predictions"], strict=True)
    rows = [[*row.values(), _estimate(each["expected"], each["uncertainty"])] for row, each in pairs]
    display.table([*next(iter(data["suggestions"]), ()), "expected"], rows)
    for warning in data["warnings"]:
        display.say("note", warning, stderr=True)


def _estimate(value: float | None, uncertainty: float) -> str:
    from hardware_mcp.analysis.curves import Estimate

    return "" if value is None else str(Estimate(value, uncertainty))


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def standard(text: str) -> tuple[Path, float]:
    file, _, concentration = text.rpartition("=")
    return Path(file), positive(concentration)


@command(
    "peaks",
    argument("files", nargs="*", type=Path, metavar="FILE", help="CSV, xlsx or AIA/ANDI netCDF"),
    argument(
        "--standard",
        type=standard,
        action="append",
        default=[],
        metavar="FILE=CONCENTRATION",
        help="calibrate with this; repeat it for each standard",
    ),
    argument("--unit", default="", help="of the standards' concentrations"),
    argument("--at", type=positive, metavar="MIN", help="the retention time (the standards' largest peak)"),
    argument("--window", type=positive, metavar="MIN", help="how far from it a peak may be (3%%)"),
    argument("--blank", type=Path, metavar="FILE", help="subtract this run from all others"),
    argument("--signal", metavar="COLUMN", help="which of several signals to read"),
    argument("--time-unit", choices=["min", "s", "ms"], help="for a file that does not say"),
    argument("--sheet", help="which sheet of a workbook"),
    _ENCODING,
)
def peaks(call: Call) -> Output:
    """Integrate exported chromatograms, and give concentrations from standards."""
    args = call.args
    if not (args.files or args.standard):
        raise UsageError("Name at least one file.", hint="See `hwmcp peaks --help`.")
    if (args.at or args.window) and not args.standard:
        raise UsageError("--at and --window choose the peak to calibrate.", hint="Add a --standard.")
    from hardware_mcp.assays.solubility.calibration import Standard, calibrate
    from hardware_mcp.assays.solubility.chromatogram import features

    traces = {path: _read(call, path) for path in [*(path for path, _ in args.standard), *args.files]}
    blank = _read(call, args.blank) if args.blank else None
    units = {trace.unit for trace in [*traces.values(), blank] if trace and trace.unit}
    if len(units) > 1 and (blank or args.standard):
        message = f"The signals are in different units: {', '.join(sorted(units))}."
        raise Refused("invalid_argument", message, hint="Export them all alike.")
    found = {path: features(trace.minus(blank) if blank else trace) for path, trace in traces.items()}
    files = [{"file": str(path), "unit": traces[path].unit, **asdict(each)} for path, each in found.items()]
    if not args.standard:
        return Output({"chromatograms": files}, _show_peaks)
    strongest = found[max(args.standard, key=lambda each: each[1])[0]].peaks
    at = args.at or (max(strongest, key=lambda peak: peak.area).retention_min if strongest else 0)
    line = calibrate(
        [Standard(c, found[path].peak_at(at, args.window)) for path, c in args.standard], args.unit
    )
    for file, each in zip(files, found.values(), strict=True):
        file["concentration"] = asdict(line.concentration(each.peak_at(line.retention_min, args.window)))
    return Output({"chromatograms": files, "calibration": {"id": line.id, **asdict(line)}}, _show_peaks)


def _read(call: Call, path: Path) -> Chromatogram:
    from hardware_mcp.assays.solubility.chromatogram_files import read_chromatogram

    options = {name: getattr(call.args, name) for name in ("signal", "time_unit", "sheet", "encoding")}
    try:
        return read_chromatogram(path, **options)
    except Refused as refusal:
        where = "" if path.name in refusal.message else f"{path.name}: "
        raise Refused(refusal.code, where + refusal.message, hint=refusal.hint) from None


def _show_peaks(data: Json) -> None:
    for each in data["chromatograms"]:
        rows = [
            [
                f"{peak['retention_min']:.3f}",
                _estimate(peak["area"], peak["area_uncertainty"]),
                f"{peak['height']:.4g}",
                f"{peak['purity']:.1%}",
                peak["flags"],
            ]
            for peak in each["peaks"]
        ]
        columns = ["time (min)", f"area ({each['unit'] or 'signal'}·min)", "height", "purity", "flags"]
        display.table(columns, rows, title=each["file"], empty=f"\n{each['file']}: no peaks.")
    if line := data.get("calibration"):
        fit = f"R² {line['r_squared']:.5f}" if line["r_squared"] is not None else "through zero"
        rows = [
            [each["file"], _estimate(found["value"], found["uncertainty"]), found["flags"]]
            for each in data["chromatograms"]
            for found in [each["concentration"]]
        ]
        title = f"At {line['retention_min']:.3f} min, by {line['id']} ({fit})"
        display.table(["file", f"concentration {line['unit']}".strip(), "flags"], rows, title=title)
