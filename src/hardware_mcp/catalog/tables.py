"""Reads a table as people save it: CSV with any common separator, or xlsx."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.text import with_exponents
from hardware_mcp.model.values import convert

MAX_BYTES = 10 * 10**6
"""Of the file, and a fifth of what a workbook may unpack to."""
MAX_ROWS, MAX_COLUMNS = 100_000, 256
_HEADER_WITHIN = 50
_LAST_ROW = 2**20
"""That a workbook can have."""
_Line = tuple[int, list[str] | None]
"""A row's number and its cells, or None where a quote takes in the rest of the file."""
_NUMBER = re.compile(r"([-+]?\d[\d.,]*)(.*)", re.DOTALL)
_PLAIN = re.compile(r"[-+]?[0-9]{1,20}(\.[0-9]{0,20})?")
_GROUPED = {mark: re.compile(rf"[-+]?\d{{1,3}}(\{mark}\d{{3}})+\{point}\d+") for mark, point in (",.", ".,")}
_GROUPS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = re.compile(r"([-+]?\d+([.,])\d+) ?(?:\D{0,4}|[^\W\d]{1,6}/\D{1,2})")
_LITERALS = r'(?:"[^"]*"|\\.|[ -])*'
_FORMAT = re.compile(rf"({_LITERALS})(General|[0#?.,]+)({_LITERALS})(%?)(?:_.)?(?:;.*)?")
"""A workbook's format for a number: the text before it, its digits, the text after it and a percent sign."""
_HEADING = re.compile(r"(.*?) ?(?:[(\[](.*)[)\]]|(?:/|, ?| in | |_)(.*))")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    """Stripped, and without the empty ones at the end."""

    def cell(self, index: int) -> str:
        return self.cells[index] if 0 <= index < len(self.cells) else ""

    def refusal(self, message: str, hint: str) -> Refused:
        return invalid(f"Line {self.line}: {message}", hint)


@dataclass(frozen=True)
class Column:
    index: int
    unit: str | None


@dataclass(frozen=True)
class Table:
    """Empty rows are left out."""

    title: list[Row]
    header: Row
    rows: list[Row]
    separator: str = ""

    def columns(self, spellings: Mapping[str, Iterable[str]]) -> dict[str, Column]:
        """Where each known column is. Refuses one that stands twice, and a row wider than the header."""
        found: dict[str, Column] = {}
        for index, text in enumerate(self.header.cells):
            if known := heading(text, spellings):
                if known[0] in found:
                    first = self.header.cells[found[known[0]].index]
                    message = f"Both {quoted(first)} and {quoted(text)} give the {known[0]}."
                    raise self.header.refusal(message, "Rename or remove one of them.")
                found[known[0]] = Column(index, known[1])
        for row in self.rows:
            self.require_headings(row)
        return found

    def require_headings(self, row: Row) -> None:
        if len(row.cells) > len(self.header.cells):
            hint = "Give every column a heading, and put quotes round a value that holds the separator."
            raise row.refusal("It has more cells than the header.", hint)

    def number(
        self, row: Row, text: str, name: str, unit: str | None, written_in: str | None = None
    ) -> float:
        """In `unit`. A cell's own unit counts before `written_in`, that of its column."""
        text = text if text.isascii() and "^" not in text else with_exponents(text)
        if match := _NUMBER.fullmatch(text):
            digits = self._with_point(row, match[1])
            if not (written_in or match[2]) and _PLAIN.fullmatch(digits):
                return float(digits) + 0.0  # What `convert` gives, whose exact arithmetic is slow.
            text = f"{digits} {written_in}" if written_in and not match[2].strip("eE+-0123456789") else digits
            text = text.replace(digits, digits + match[2], 1)
        try:
            return float(convert(name, ValueSpec(type="number", unit=unit), text))
        except Refused as refusal:
            raise row.refusal(refusal.message, refusal.hint) from None

    def _with_point(self, row: Row, digits: str) -> str:
        if _GROUPS_OR_DECIMALS.fullmatch(digits) and self._marks != {digits[-4]}:
            message = f"In {digits}, the mark may group thousands or start the decimals."
            raise row.refusal(
                message, "Save the numbers without grouping, and with one kind of decimal mark."
            )
        for mark, grouped in _GROUPED.items():
            if grouped.fullmatch(digits):
                digits = digits.replace(mark, "")
        return digits.replace(",", ".") if digits.count(",") == 1 else digits

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the table uses beyond doubt, or else a point, unless it has semicolons."""
        found = (_DECIMAL.fullmatch(cell) for row in self.rows for cell in row.cells)
        marks = {each[2] for each in found if each and not _GROUPS_OR_DECIMALS.fullmatch(each[1])}
        return marks if marks or self.separator == ";" else {"."}


def heading(text: str, spellings: Mapping[str, Iterable[str]]) -> tuple[str, str | None] | None:
    """Which column a heading names, and its unit: `Volume (mL)`, `volume_ul`, `体积/μL`.

    Spellings are in lower case and have no spaces. One that ends in `*` may have a unit after it.
    """
    text = unicodedata.normalize("NFKC", with_exponents(text[:100])).rstrip(":*")
    readings: list[tuple[str, str | None]] = [(text, None)]
    for start in range(len(text) - 1, 0, -1):
        if (match := _HEADING.fullmatch(text[start:])) and not match[1]:
            readings.append((text[:start] + "*", (match[2] or match[3] or "").strip() or None))
    for name, unit in readings:
        folded = re.sub(r"[\s_.-]", "", name).casefold()
        for column, known in spellings.items():
            if folded in known or f"{folded}*" in known:
                return column, unit
    return None


def read_table(
    path: Path,
    is_header: Callable[[list[str]], bool],
    wanted: str,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    separators: str = "\t;,",
) -> Table:
    """The rows under the first that `is_header`, which also tells the separator. `wanted` describes it."""
    return parse_table(
        file_content(path),
        path.name,
        is_header,
        wanted,
        sheet=sheet,
        encoding=encoding,
        separators=separators,
    )


def file_content(path: Path) -> bytes:
    """Of a file that is too large, just enough to tell that."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refused(
            "not_found", f"{path} cannot be read: {error.strerror}.", hint="Check the path."
        ) from None


def parse_table(
    content: bytes,
    name: str,
    is_header: Callable[[list[str]], bool],
    wanted: str,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    separators: str = "\t;,",
    has_options: bool = True,
) -> Table:
    """As `read_table`. Without `has_options`, no hint asks the user to name a sheet or an encoding."""
    if len(content) > MAX_BYTES:
        raise invalid(f"{name} is larger than 10 MB.", "Split it.")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise invalid(f"{name} is an xls workbook, or has a password.", "Save it as plain xlsx or CSV.")
    if content.startswith(b"PK\x03\x04"):
        sheets = _sheets(content, sheet)
        tables = {title: table for title, rows in sheets.items() if (table := _table(rows, is_header))}
        if len(tables) > 1:
            hint = f"Name one. {suggest('', tables)}" if has_options else "Save the one that is meant alone."
            raise invalid(f"{name} has a table on several sheets.", hint)
        found = next(iter(tables.values()), None)
    else:
        text = _text(content, name, encoding or "utf-8", has_options)
        found = next(filter(None, (_table(_csv(text, each), is_header, each) for each in separators)), None)
    if found is None:
        raise invalid(f"{name} has no header in its first {_HEADER_WITHIN} rows.", f"It needs {wanted}.")
    return found


def _table(
    lines: Iterable[_Line], is_header: Callable[[list[str]], bool], separator: str = ""
) -> Table | None:
    rows: list[Row] = []
    start = None
    for line, written in lines:
        if written is None:
            if start is None:
                return None  # The separator may be the wrong one.
            raise invalid(f"Line {line}: A quote is never closed.", "Close it, or remove it.")
        cells = [cell.strip().strip("\ufeff\u200b") for cell in written]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            _require_room(len(rows) + 1, len(cells))
            start = len(rows) if start is None and is_header(cells) else start
            rows.append(Row(line, cells))
        if start is None and len(rows) >= _HEADER_WITHIN:
            break
    return None if start is None else Table(rows[:start], rows[start], rows[start + 1 :], separator)


def _require_room(rows: int, columns: int) -> None:
    """Empty rows and cells do not count: a spreadsheet saves those that were only formatted."""
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise invalid(f"A table has at most {MAX_ROWS} rows and {MAX_COLUMNS} columns.", "Split it.")


def _text(content: bytes, name: str, encoding: str, has_options: bool) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        hint = "Save it as CSV UTF-8 or xlsx"
        hint += ", or name its encoding, such as gbk, cp1252 or utf-16." if has_options else "."
        raise invalid(f"{name} is not text in the encoding {encoding}.", hint) from None


def _csv(text: str, separator: str) -> Iterator[_Line]:
    # Only an open quote keeps the empty line at the end from being a row of its own.
    lines = io.StringIO(text + "\n\n\n", newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start, last = 1, 0
    try:
        for cells in reader:
            yield reader.line_num, cells
            start, last = last + 1, reader.line_num
        if start < last:
            yield start, None
    except csv.Error as error:
        raise invalid(f"Line {reader.line_num}: {error}.", "Look for a quote that is not closed.") from None


def _sheets(content: bytes, only: str | None) -> dict[str, list[_Line]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(each.file_size for each in archive.infolist()) > 5 * MAX_BYTES:
                raise invalid("The workbook unpacks to more than 50 MB.", "Save the one sheet as CSV.")
        values, formulas = (_cells(content, only, data_only) for data_only in (True, False))
    except Refused:
        raise
    except Exception as error:  # A damaged workbook fails in as many ways as it has parts.
        raise invalid(
            f"It is no readable xlsx workbook: {quoted(error)}.", "Save it again, or as CSV."
        ) from None
    for name, rows in formulas.items():
        for line, written in rows.items():
            row = values[name].get(line, [])
            if any(formula and value is None for formula, value in zip_longest(written, row)):
                message = f"Line {line} of the sheet {name} has a formula that was never calculated."
                raise invalid(message, "Open the workbook in a spreadsheet program, and save it.")
    return {name: [(n, list(map(_shown, row))) for n, row in rows.items()] for name, rows in values.items()}


def _cells(content: bytes, only: str | None, data_only: bool) -> dict[str, dict[int, list[object]]]:
    import openpyxl

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions, which are not read.
        with closing(
            openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
        ) as book:
            sheets = [s for s in book.worksheets if (s.title == only if only else s.sheet_state == "visible")]
            if only and not sheets:
                raise invalid(f"The workbook has no sheet {quoted(only)}.", suggest(only, book.sheetnames))
            return {each.title: _filled_rows(each) for each in sheets}


def _filled_rows(sheet: Any) -> dict[int, list[object]]:
    sheet.reset_dimensions()
    found: dict[int, list[object]] = {}
    for line, row in enumerate(sheet.iter_rows(max_row=_LAST_ROW), 1):
        # A formula that gave empty text has no value either, but it has a type.
        cells = ["" if c.value is None and c.data_type == "str" else _value(c) for c in row]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            found[line] = cells
            _require_room(len(found), len(cells))
    return found


def _value(cell: Any) -> object:
    """With all its digits, and with what its format says that it means: `85%`, `0.2 mL`, the name `S007`."""
    value = cell.value
    if type(value) not in (int, float) or cell.number_format == "General":
        return value
    if not (match := _FORMAT.fullmatch(cell.number_format[:255])):
        return value
    before, digits, after, percent = (re.sub(r'["\\]', "", each) for each in match.groups())
    if percent:
        return f"{value * 100:.15g}%"
    if re.match(r" *([^\W\d]|[%°℃℉])", after):
        return _shown(value) + after
    if re.fullmatch("00+", digits) and value >= 0 and value == int(value):
        return f"{before}{int(value):0{len(digits)}}"
    return value


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    text = "" if value is None else str(value).removesuffix(" 00:00:00")
    # Excel escapes a carriage return so, and openpyxl leaves the escape in the text.
    return re.sub(r"_x000D_\n?", "\n", text)
