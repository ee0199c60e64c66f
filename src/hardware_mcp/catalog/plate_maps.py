"""Reads a plate map, a list or grids, into the rows of the operation `inventory_load`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hardware_mcp.catalog.tables import Row, Table, heading, read_table
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.labware import ROWS, position
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.values import convert

MAX_ENTRIES = 5000
Entry = dict[str, Scalar]
"""What the map says of one well, by column."""
_HEADINGS = {
    "well": "well wells wellid wellname wellposition position pos 孔 孔位 孔号 位置",
    "row": "row 行 行号",
    "column": "column col 列 列号",
    "barcode": "barcode plate plateid platename platebarcode labware 条码 条形码 板 板号 孔板",
    "kind": "kind platetype labwaretype 板型 孔板类型 耗材类型",
    "slot": "slot 槽位 板位",
    "lid": "lid 盖 盖子",
    "seal": "seal sealtype 封膜",
    "sample": "sample samples sampleid samplename 样品 样本 样品名 样品名称 样本名称 样品编号 样本编号",
    "substance": "substance compound reagent liquid solvent content contents 物质 试剂 化合物 溶剂 内容物",
    "lot": "lot lotnumber lotno batch 批号 批次",
    "volume_ul": "volume* volumes* vol* 体积*",
    "mass_mg": "mass* weight* 质量* 重量*",
}
_SPELLINGS = {column: set(spellings.split()) for column, spellings in _HEADINGS.items()}
_UNITS = {"volume_ul": "uL", "mass_mg": "mg"}
_IN_WELLS = ("sample", "substance", "lot", *_UNITS)
_NOTHING = {"", "-", "–", "—", "/", "empty", "空"}
_COLUMN = re.compile(r"(\d{1,2})(?:[.,]0+)?")
_VOLUME = re.compile(r"[\d.,]+ ?([nuµμm]?l|[微毫]?升)", re.IGNORECASE)
_WANTED = "a row of headings such as well, sample and volume, or the column numbers 1, 2, 3… of a grid"


@dataclass(frozen=True)
class PlateMap:
    rows: list[Entry]
    ignored: list[str]
    """The headings of columns that mean nothing here."""


def read_plate_map(
    path: Path, common: Mapping[str, Scalar], *, sheet: str | None = None, encoding: str | None = None
) -> PlateMap:
    """`common` is what the file leaves out, by column: the barcode, the kind, a volume for each well."""
    table = read_table(
        path, lambda cells: _is_list(cells) or _is_grid(cells), _WANTED, sheet=sheet, encoding=encoding
    )
    grid = _is_grid(table.header.cells)
    found = list(islice(_grids(table) if grid else _list(table), MAX_ENTRIES + 1))
    if found[MAX_ENTRIES:]:
        raise found[-1][0].refusal(
            f"A map has at most {MAX_ENTRIES} entries.", "Load fewer plates at a time."
        )
    if not found:
        raise table.header.refusal("There is nothing under this header.", "Check that it is the right file.")
    barcodes = {values["barcode"] for _, values in found if "barcode" in values}
    defaults = {"barcode": barcodes.pop()} if len(barcodes) == 1 else {}
    seen: dict[tuple[object, ...], Row] = {}
    for row, values in found:
        _complete(row, values, defaults | dict(common))
        same = (str(values["barcode"]).casefold(), *(values.get(key) for key in ("well", "substance", "lot")))
        if (first := seen.setdefault(same, row)) is not row:
            message = f"{values.get('well', values['barcode'])} stands on line {first.line} too."
            raise row.refusal(message, "A well has one line for each substance and lot in it.")
    ignored = [] if grid else [each for each in table.header.cells if each and not heading(each, _SPELLINGS)]
    return PlateMap([values | {"line": row.line} for row, values in found], ignored)


def _complete(row: Row, values: Entry, common: Entry) -> None:
    used = not values.keys().isdisjoint(_IN_WELLS)
    for column, value in common.items():
        if column in _IN_WELLS:
            values |= {column: value} if used and column not in values else {}
        elif str(values.setdefault(column, value)).casefold() != str(value).casefold():
            message = f"Its {column} is {quoted(values[column])}, but {quoted(value)} was asked for."
            raise row.refusal(message, "Give it in one place only.")
    if "barcode" not in values:
        raise row.refusal(
            "It has no barcode.", "Fill in a column `barcode` on every line, or give --barcode."
        )


def _is_list(cells: list[str]) -> bool:
    known = {found[0] for cell in cells if (found := heading(cell, _SPELLINGS))}
    return len(known) > 1 and bool({"well", "row", "barcode"} & known) and not _is_grid(cells)


def _numbers(cells: list[str]) -> dict[int, int]:
    """A grid's column numbers, by their place in the row."""
    return {index: int(found[1]) for index, cell in enumerate(cells) if (found := _COLUMN.fullmatch(cell))}


def _is_grid(cells: list[str]) -> bool:
    numbers = list(_numbers(cells).values())
    words = [cell for cell in cells if cell][: -len(numbers)]
    counted = (
        len(numbers) > 1 and numbers == list(range(1, len(numbers) + 1)) and _COLUMN.fullmatch(cells[-1])
    )
    return bool(counted) and len(words) <= 1 and not (words and words[0].upper() in ROWS)


def _list(table: Table) -> Iterator[tuple[Row, Entry]]:
    columns = table.columns(_SPELLINGS)
    for row in (row for row in table.rows if row.cells != table.header.cells):
        values: Entry = {}
        for name, column in columns.items():
            values |= _value(table, row, name, row.cell(column.index), column.unit)
        joined = f"{values.pop('row', '')}{values.pop('column', '')}"
        if well := values.get("well") or joined:
            values["well"] = _well(row, str(well))
        if values:
            yield row, values


def _grids(table: Table) -> Iterator[tuple[Row, Entry]]:
    """Each grid gives one thing about the wells: one may have their samples, and the next their volumes."""
    rows = [*table.title[-1:], table.header, *table.rows]
    starts = [index for index, row in enumerate(rows) if _is_grid(row.cells)]
    wells: dict[str, tuple[Row, Entry]] = {}
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        header, numbers = rows[start], _numbers(rows[start].cells)
        body = rows[start + 1 : end]
        if end < len(rows) and body and _is_title(body[-1]):
            body.pop()
        cells = [cell for row in body for cell in _grid_row(row, numbers)]
        labels = [*header.cells, *(rows[start - 1].cells if start and _is_title(rows[start - 1]) else ())]
        name, unit = _meaning(header, labels, [text for _, _, text in cells])
        for row, well, text in cells:
            values = wells.setdefault(well, (row, {"well": well}))[1]
            if name in values:
                raise row.refusal(
                    f"{well} has its {name} already.", "Put each plate in a file or sheet of its own."
                )
            values |= _value(table, row, name, text, unit)
    yield from wells.values()


def _is_title(row: Row) -> bool:
    return next(filter(None, row.cells)).upper() not in ROWS


def _grid_row(row: Row, numbers: dict[int, int]) -> Iterator[tuple[Row, str, str]]:
    # A header with no corner cell stands one column to the left of its values.
    shift = 1 if min(numbers) == 0 else 0
    first = min(numbers) + shift
    if (letter := row.cell(first - 1).upper()) not in ROWS:
        raise row.refusal(
            f"{quoted(row.cell(first - 1))} is no row's letter.", "Start each row with A, B, C…"
        )
    for index, text in enumerate(row.cells[first:], first):
        if index - shift not in numbers and text:
            raise row.refusal(f"{quoted(text)} stands under no column's number.", "Move or remove it.")
        if text.casefold() not in _NOTHING:
            yield row, _well(row, f"{letter}{numbers[index - shift]}"), text


def _meaning(header: Row, labels: list[str], cells: list[str]) -> tuple[str, str | None]:
    for label in labels:
        if (found := heading(label, _SPELLINGS)) and found[0] in _IN_WELLS:
            return found
    if any(map(_VOLUME.fullmatch, cells)):
        return "volume_ul", None
    if cells and all(re.fullmatch(r"[\d.,]+( ?[uµμm]?g)?", cell) for cell in cells):
        message = "The numbers in this grid may be volumes, masses or the names of samples."
        raise header.refusal(message, "Write `Volume (uL)`, `Mass (mg)` or `Sample` in its top left corner.")
    return "sample", None


def _value(table: Table, row: Row, name: str, text: str, unit: str | None) -> Entry:
    if text.casefold() in _NOTHING:
        return {}
    if name in _UNITS:
        if (amount := table.number(row, text, name, _UNITS[name], unit)) < 0:
            raise row.refusal(f"{name} cannot be negative.", "Correct it.")
        return {name: amount}
    try:
        spec = ValueSpec(type="boolean" if name == "lid" else "string", max_length=128)
        return {name: convert(name, spec, text)}
    except Refused as refusal:
        raise row.refusal(refusal.message, refusal.hint) from None


def _well(row: Row, text: str) -> str:
    if at := position(text):
        return f"{ROWS[at[0]]}{at[1] + 1}"
    raise row.refusal(
        f"{quoted(text)} is no well.", "Write a row's letter and a column's number, such as A1."
    )
