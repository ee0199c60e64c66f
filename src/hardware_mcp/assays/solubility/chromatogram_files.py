"""Reads exported chromatograms: tables, and AIA/ANDI netCDF (ASTM E1947)."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import netcdf_file

from hardware_mcp.assays.solubility.chromatogram import MOST_POINTS, Chromatogram
from hardware_mcp.plugin import Refused, Table, folded, invalid, quoted, read_table, suggest

_MINUTES = {
    r"min(ute)?s?|分钟?": 1.0,
    r"s|sec(ond)?s?|秒": 1 / 60,
    r"ms|msec|milliseconds?|毫秒": 1 / 60_000,
}
_TIME = re.compile(
    r"time|zeit|temps|retention|时间|時間|^(rt|t|min(ute)?s?|sec(ond)?s?)(?![a-z])"
    r"|[(\[](min(ute)?s?|sec(ond)?s?|分钟?|秒)[)\]]"
)
_COUNTER = re.compile(r"(step|index|point|row)\b|n[or]\.|#|序号")
_SIGNAL_UNIT = re.compile(r"(?<![A-Za-z])([mµμu]?AU|[mµμu]V|pA|counts)(?![A-Za-z])")
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,．]*([eE][-+]?\d+)?")
_MOST_BYTES = 16 * MOST_POINTS
_ANDI_MISSING = -9999


def read_chromatogram(
    path: Path,
    *,
    signal: str | None = None,
    time_unit: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Chromatogram:
    """`signal` picks one of several columns. `time_unit` is for a file that does not say."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        message = f"{path} cannot be read: {error.strerror}."
        raise Refused("not_found", message, hint="Check the path.") from None
    if magic == b"\x89HDF":
        raise invalid("It is netCDF-4 or HDF5, which AIA/ANDI is not.", "Export it as AIA or CSV.")
    if magic in (b"CDF\x01", b"CDF\x02"):
        return _from_andi(path, time_unit)
    # Many exports have no headings, so the table is found by its first row of numbers.
    wanted = "rows with a time and a signal"
    return _from_table(read_table(path, _is_point, wanted, sheet=sheet, encoding=encoding), signal, time_unit)


def _is_point(cells: list[str]) -> bool:
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in cells if cell]
    return numbers[0] and sum(numbers) >= 2


def _from_table(found: Table, signal: str | None, time_unit: str | None) -> Chromatogram:
    table = Table(found.title, found.header, [found.header, *found.rows])
    if found.title and len(last := found.title[-1].cells) > 1 and _NUMBER.fullmatch(last[0]):
        raise found.title[-1].refusal(f"{quoted(last[1])} is not a number.", "Correct or remove the row.")
    width = max(len(row.cells) for row in table.rows[:5])
    # Names, and perhaps a row of units below them.
    above = [row for row in table.title[-2:] if len(row.cells) == width]
    while above and not any(_TIME.search(folded(cell)) for cell in above[0].cells):
        above.pop(0)
    if len(above) == 2 and any(map(_NUMBER.fullmatch, above[1].cells[1:])) and not _is_unit(above[1].cell(0)):
        raise above[1].refusal(f"{quoted(above[1].cell(0))} is not a time.", "Correct or remove the row.")
    names = {
        index: " ".join(row.cell(index) for row in above).strip()
        for index in range(width)
        if any(_NUMBER.fullmatch(row.cell(index)) for row in table.rows[:5])
    }
    time = next((index for index, name in names.items() if _TIME.search(folded(name))), min(names))
    scale = _minutes(names.pop(time), time_unit)
    column = _signal_column(names, signal)
    times, values = [], []
    for row in table.rows:
        if len(row.cells) > width:
            raise row.refusal(
                "It has more cells than the rows above.", "Check the separator and decimal mark."
            )
        if not (row.cell(time) and row.cell(column)):
            raise row.refusal("The time or the signal is missing.", "Remove the row, or export it again.")
        times.append(table.number(row, row.cell(time), "time", None) * scale)
        values.append(table.number(row, row.cell(column), "signal", None))
    unit = _SIGNAL_UNIT.search(names[column])
    return Chromatogram(times, values, unit[1] if unit else None)


def _is_unit(text: str) -> bool:
    return any(re.fullmatch(spelling, folded(text).strip("()[]")) for spelling in _MINUTES)


def _signal_column(names: dict[int, str], wanted: str | None) -> int:
    labels = {index: name or f"column {index + 1}" for index, name in names.items()}
    if wanted:
        named = [index for index, label in labels.items() if folded(wanted) == folded(label)]
        found = named or [index for index, label in labels.items() if folded(wanted) in folded(label)]
    else:
        found = [index for index, name in names.items() if not _COUNTER.match(folded(name))]
        # The row numbers that pandas writes have no heading.
        found = [index for index in found if names[index]] or found
    if len(found) != 1:
        hint = f"Name it with --signal. {suggest(wanted or '', labels.values())}"
        raise invalid("It is not clear which column holds the signal.", hint)
    return found[0]


def _minutes(heading: str, given: str | None) -> float:
    for text in (heading, given or ""):
        words = re.findall(r"[a-z]+|毫秒|秒|分钟?", folded(text))
        for spelling, minutes in _MINUTES.items():
            if any(re.fullmatch(spelling, word) for word in words):
                return minutes
    raise invalid("It does not say in which unit its times are.", "Add --time-unit min, s or ms.")


def _from_andi(path: Path, time_unit: str | None) -> Chromatogram:
    if path.stat().st_size > _MOST_BYTES:
        raise invalid(f"It is larger than {_MOST_BYTES // 10**6} MB.", "Export one channel.")
    try:
        with path.open("rb") as file, netcdf_file(file, mmap=False) as andi:
            found = {name: each.data for name, each in andi.variables.items()}
            unit, retention_unit = (_attribute(andi, name) for name in ("detector_unit", "retention_unit"))
        if "ordinate_values" not in found:
            raise invalid("It is netCDF, but holds no ordinate_values.", "Export a chromatogram as AIA/ANDI.")
        values = np.array(found["ordinate_values"], dtype=float)
        interval, delay, limit = (
            _scalar(found.get(name))
            for name in ("actual_sampling_interval", "actual_delay_time", "detector_maximum_value")
        )
        times = np.array(found.get("raw_data_retention", []), dtype=float)
    except Refused:
        raise
    except Exception as error:  # A damaged file fails in as many ways as it has fields.
        raise invalid(f"It is no readable netCDF file: {quoted(error)}.", "Export it again.") from None
    if not times.size or not np.ptp(times):
        if not interval:
            raise invalid("It gives neither times nor a sampling interval.", "Export it again.")
        times = (delay or 0) + interval * np.arange(values.size)
    # Some programs write the trace's own maximum as the detector's.
    limit = None if limit is None or limit <= values.max(initial=0) * 1.0001 else limit
    values[values == _ANDI_MISSING] = np.nan
    return Chromatogram(times * _minutes(retention_unit, time_unit or "s"), values, unit or None, limit)


def _attribute(andi: object, name: str) -> str:
    """Some programs put the name in the plural."""
    return bytes(getattr(andi, name, b"") or getattr(andi, f"{name}s", b"")).decode("latin-1").strip("\0 ")


def _scalar(data: Any) -> float | None:
    value = _ANDI_MISSING if data is None else float(np.ravel(data)[0])
    return value if value != _ANDI_MISSING and abs(value) < 1e30 else None
