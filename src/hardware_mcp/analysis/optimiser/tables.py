"""Candidates and results as people keep them: two tables whose rows have to be matched."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high

from hardware_mcp.analysis.optimiser.space import Observation, Point
from hardware_mcp.catalog.tables import Row, Table, read_table
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.text import with_exponents

_NUMBER = re.compile(r"[-+−]?(\d([\d.,．]|[\s'’](?=\d{3}))*|[.,]\d+)([eE][-+]?\d+)?")
_AMOUNT = re.compile(rf"(?:{_NUMBER.pattern}) ?(?P<unit>(?![eE][-+]?\d)(?:[^\W\d]|[%％°℃℉]).{{0,15}})")
_WHOLE = re.compile(r"[-+]?\d{1,15}")
_FAILED = re.compile(
    r"fail(ed|ure)?|error|n[./]?a\.?|nan|n\.?d\.?|none|null|[-–—]+|#[a-z/0]+[!?]?|失败|未检出"
)
_PENDING = re.compile(r"|pending|running|tbd|待测|进行中")
_LABEL = re.compile(r"|#|id|entry|index|no\.?|nr\.?|row|run|exp(eriment)?|unnamed:0|序号|编号")
_SUMMARY = re.compile(r"(grand)?total|sum|mean|average|合计|总计|平均值?")
_REMARK = re.compile(r"notes?|comments?|remarks?|备注")


@dataclass(frozen=True)
class Study:
    """`rows` are the candidates as they are to be shown, and `candidates` their factors alone."""

    rows: list[Point]
    candidates: list[Point]
    results: list[Observation]
    pending: list[Point]
    warnings: list[str]


def read_study(
    candidates: Path,
    results: Path | None,
    objective: str,
    *,
    encoding: str | None = None,
    candidates_sheet: str | None = None,
    results_sheet: str | None = None,
) -> Study:
    table = _read_candidates(candidates, encoding, candidates_sheet)
    places = _headings(table, candidates)
    try:
        columns = {
            key: _Column(table, index)
            for key, index in places.items()
            if key != _key(objective) and any(row.cell(index) for row in table.rows)
        }
    except Refused as refusal:
        raise _refusal(candidates, refusal.message, refusal.hint) from None
    factors = {key: each for key, each in columns.items() if not _REMARK.fullmatch(key)}
    for key, column in list(factors.items()):
        others = [each.values for each in factors.values() if each is not column]
        if others and column.is_label(key) and len(set(zip(*others, strict=True))) > 1:
            del factors[key]
    if not factors:
        raise _refusal(candidates, "It has no conditions.", "Give a row of headings and a row for each.")
    for column in factors.values():
        column.refuse_slip(candidates)
    warnings = [f"{candidates.name}: {doubt}" for each in factors.values() for doubt in each.doubts()]
    rows = _points({each.name: each.shown for each in columns.values()})
    study = Study(rows, _points({each.name: each.values for each in factors.values()}), [], [], warnings)
    if results and (outcomes := _read_results(results, list(factors), objective, encoding, results_sheet)):
        _add_results(study, outcomes, results, factors, objective)
    return study


def _key(text: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", with_exponents(text))).casefold()


def _refusal(path: Path, message: str, hint: str) -> Refused:
    return invalid(f"{path.name}: {message}", hint)


def _points(values: Mapping[str, Sequence[float | str]]) -> list[Point]:
    return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]


def _number(table: Table, row: Row, text: str, name: str, unit: str | None = None) -> float:
    if _NUMBER.fullmatch(text):
        text = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", text))
    return int(text) if _WHOLE.fullmatch(text) else table.number(row, text, name, unit)


def _unit(table: Table, cells: Sequence[tuple[Row, str]]) -> str | None:
    """That of the first cell, if all are amounts of one kind. Chemists name compounds `1a` and `2a`."""
    amounts = [_AMOUNT.fullmatch(with_exponents(text)) for _, text in cells]
    if not (amounts and amounts[0] and all(amounts)):
        return None
    if all(re.fullmatch(r"\d+[a-zA-Z]", text) for _, text in cells):
        return None
    try:
        for row, text in cells:
            table.number(row, text, "", amounts[0]["unit"])
    except Refused:
        return None
    return amounts[0]["unit"]


class _Column:
    """Numbers if every cell is one or every cell is an amount with a unit, and otherwise categories."""

    def __init__(self, table: Table, index: int) -> None:
        self.name = table.header.cell(index)
        self._first = {row.cell(index): row for row in reversed(table.rows)}
        # 007 is a name.
        self._numbers = [
            t for t in self._first if _NUMBER.fullmatch(with_exponents(t)) and not re.fullmatch(r"0\d+", t)
        ]
        self._with_point = {text.replace(",", "."): text for text in reversed(self._numbers)}
        in_order = sorted(self._first.items(), key=lambda each: each[1].line)
        self._unit = _unit(table, [(row, text) for text, row in in_order])
        self.numeric = bool(self._unit) or len(self._numbers) == len(self._first)
        value_of: dict[str, float | str] = {
            text: _number(table, row, text, self.name, self._unit) if self.numeric else text
            for text, row in self._first.items()
        }
        self.values = [value_of[row.cell(index)] for row in table.rows]
        self.shown = [row.cell(index) for row in table.rows] if self._unit else self.values
        self.levels = set(self.values)
        # SMILES differ by letter case alone, so another case counts only where it is unambiguous.
        counts = Counter(map(_key, self._first))
        self._spellings = {_key(text): text for text in self._first if counts[_key(text)] == 1}
        self._twins = [] if self.numeric else sorted(t for t in self._first if counts[_key(t)] > 1)

    def doubts(self) -> Iterator[str]:
        if self._twins:
            yield f"{quoted(self._twins)} count as different values of {quoted(self.name)}."
        if self._numbers and not self.numeric:
            text = min(self._first.keys() - set(self._numbers))
            yield f"{quoted(self.name)} has {quoted(text)} among its numbers, so all count as categories."

    def is_label(self, key: str) -> bool:
        """Whether it only names the rows."""
        if len(self.levels) < len(self.values):
            return False
        return bool(_LABEL.fullmatch(key) or re.search(r"(?i:[ _]id)$|[a-z]I[Dd]$", self.name))

    def refuse_slip(self, path: Path) -> None:
        """A gap or a typing slip would silently turn a column of numbers into categories."""
        odd = self._first.keys() - set(self._numbers)
        if len(odd) != 1 or not self._numbers:
            return
        (text,) = odd
        if not text or (self.values.count(text) == 1 and len(self.values) > max(len(self.levels), 5)):
            what = f"{quoted(text)} among the numbers of" if text else "no"
            message = f"Line {self._first[text].line} has {what} {quoted(self.name)}."
            raise _refusal(path, message, "Put a number there, or remove the row.")

    def match(self, table: Table, row: Row, text: str) -> float | str:
        if self.numeric:
            return _number(table, row, text, self.name, self._unit)
        if text in self.levels:
            return text
        if _NUMBER.fullmatch(text):
            value = _number(table, row, text, self.name)
            text = self._with_point.get(f"{value:.15g}", text)
        return self._spellings.get(_key(text), text)


def _read_candidates(path: Path, encoding: str | None, sheet: str | None) -> Table:
    """No heading is known beforehand, so the header is the first row that is as wide as most rows."""
    wanted = "a heading for each factor"
    tables = (
        _below_title(read_table(path, bool, wanted, sheet=sheet, encoding=encoding, separators=each))
        for each in "\t;,"
    )
    first = table = next(tables)
    while len(table.header.cells) == 1 or _only_numbers(table.header):
        if (table := next(tables, first)) is first:
            break
    repeated = (
        any(text and row.cell(index) == text for row in table.rows[:1000])
        for index, text in enumerate(table.header.cells)
    )
    if _only_numbers(table.header) or any(repeated):
        message = f"Line {table.header.line} should hold the headings, but holds values."
        raise _refusal(path, message, f"It needs {wanted}, once.")
    return table


def _below_title(table: Table) -> Table:
    rows = [table.header, *table.rows]
    width = median_high(len(row.cells) for row in rows)
    filled = median_high(sum(map(bool, row.cells)) for row in rows)
    # One heading may be empty: that of the row numbers.
    fitting = (len(row.cells) >= width and sum(map(bool, row.cells)) >= filled - 1 for row in rows)
    start = next((index for index, fits in enumerate(fitting) if fits), 0)
    return _without_summary(Table(rows[:start], rows[start], rows[start + 1 :], table.separator))


def _without_summary(table: Table) -> Table:
    """A last row of totals is no experiment. A level of that name would stand in other rows too."""
    starts = [_key(next(filter(None, row.cells))).rstrip(":") for row in table.rows]
    if starts and _SUMMARY.fullmatch(starts[-1]) and starts.count(starts[-1]) == 1:
        return Table(table.title, table.header, table.rows[:-1], table.separator)
    return table


def _only_numbers(row: Row) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in row.cells)


def _headings(table: Table, path: Path) -> dict[str, int]:
    found: dict[str, int] = {}
    for index, text in enumerate(table.header.cells):
        if text and found.setdefault(_key(text), index) != index:
            raise _refusal(path, f"Two columns are called {quoted(text)}.", "Rename or remove one of them.")
    for row in table.rows:
        if len(row.cells) > len(table.header.cells):
            hint = "Give every column a heading, and put quotes round a value that holds the separator."
            raise _refusal(path, f"Line {row.line} has more cells than the header.", hint)
    return found


def _read_results(
    path: Path, keys: Sequence[str], objective: str, encoding: str | None, sheet: str | None
) -> Table | None:
    def is_header(cells: list[str]) -> bool:
        return len({*keys, _key(objective)}.intersection(map(_key, cells))) >= 2

    if path.is_file() and path.stat().st_size < 100 and not path.read_bytes().strip(b"\xef\xbb\xbf\r\n\t ,;"):
        return None
    wanted = f"a column {quoted(objective)} and those of the candidates"
    return _without_summary(read_table(path, is_header, wanted, sheet=sheet, encoding=encoding))


def _add_results(study: Study, table: Table, path: Path, factors: dict[str, _Column], objective: str) -> None:
    places = _headings(table, path)
    needed = {key: each.name for key, each in factors.items() if len(each.levels) > 1}
    for key, name in {_key(objective): objective, **needed}.items():
        if key not in places:
            raise _refusal(path, f"It has no column {quoted(name)}.", suggest(name, table.header.cells))
    listed = {tuple(point.values()) for point in study.candidates}
    lines: dict[str, list[int]] = {"failed": [], "pending": [], "foreign": []}
    outcomes = [(row, row.cell(places[_key(objective)]).rstrip("%％ ")) for row in table.rows]
    unit = _unit(table, [(row, text) for row, text in outcomes if _NUMBER.match(text)])
    for row in table.rows:
        advice = ""
        try:
            point = {
                each.name: each.match(table, row, row.cell(places[key])) if key in places else each.values[0]
                for key, each in factors.items()
            }
            text = row.cell(places[_key(objective)])
            advice = f" Write `failed` for a run that gave no {quoted(objective)}."
            if _PENDING.fullmatch(text.casefold()):
                study.pending.append(point)
                lines["pending"].append(row.line)
            elif _FAILED.fullmatch(text.casefold()):
                study.results.append(Observation(point, None))
                lines["failed"].append(row.line)
            else:
                study.results.append(
                    Observation(point, _number(table, row, text.rstrip("%％ "), objective, unit))
                )
        except Refused as refusal:
            raise _refusal(path, refusal.message, refusal.hint + advice) from None
        if tuple(point.values()) not in listed:
            lines["foreign"].append(row.line)
    meanings = {
        "failed": "counted as failed, not as zero",
        "pending": "without a value, so counted as still running",
        "foreign": "not among the candidates, but learnt from; check the spelling",
    }
    for kind, found in lines.items():
        if found:
            some = ", ".join(map(str, found[:10])) + (", …" if len(found) > 10 else "")
            study.warnings.append(f"{path.name}, line {some}: {meanings[kind]}.")
