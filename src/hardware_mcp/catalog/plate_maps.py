"""Reads a plate map into the rows of `inventory_load`: a list, grids, or what a rack scanner saves."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hardware_mcp.catalog.plate_cells import (
    IN_WELLS,
    NOTHING,
    Entry,
    agreed_unit,
    kept_heading,
    known_heading,
    measure_of,
    well_at,
)
from hardware_mcp.catalog.plate_grids import is_grid, read_grids
from hardware_mcp.catalog.tables import Column, Row, Table, read_table
from hardware_mcp.model.errors import listed, quoted
from hardware_mcp.model.inventory import TUBE
from hardware_mcp.model.labware import position
from hardware_mcp.model.roles import find_role
from hardware_mcp.model.schema import Scalar

MAX_ENTRIES = 5000
_NAMED_WELLS = 10
_WANTED = "a row of headings such as well, sample and volume, or the column numbers 1, 2, 3… of a grid"
_BARE_BARCODE = {"barcode", "条码", "条形码"}
_MAY_BE_ROLE = {"type", "sampletype", "welltype", "类型", "样品类型", "样本类型"}
_SCANNED = re.compile(r"[A-Za-z]{0,4}\d{7,20}|no[ _]?(read|tube)", re.IGNORECASE)


@dataclass(frozen=True)
class PlateMap:
    rows: list[dict[str, object]]
    kept: list[str]
    """The headings that mean nothing here, and whose values are only carried along."""
    warnings: list[str]


def read_plate_map(
    path: Path,
    common: Mapping[str, Scalar],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    pools: bool = False,
) -> PlateMap:
    """`common` is what the file leaves out, by column: the barcode, the kind, a volume for each well."""
    table = read_table(path, _is_header, _WANTED, sheet=sheet, encoding=encoding)
    if _is_scan(table.header.cells):
        table = _with_scan_header(table)
    read = read_grids(table, "volume_ul" in common) if is_grid(table.header.cells) else _list(table, common)
    entries = list(islice(read, MAX_ENTRIES + 1))
    if entries[MAX_ENTRIES:]:
        raise entries[-1].row.refusal(
            f"A map has at most {MAX_ENTRIES} entries.", "Load fewer plates at a time."
        )
    if not entries:
        raise table.header.refusal("There is nothing under this header.", "Check that it is the right file.")
    barcodes = {each.values["barcode"] for each in entries if "barcode" in each.values}
    defaults = {"barcode": barcodes.pop()} if len(barcodes) == 1 else {}
    wells: dict[tuple[str, object], list[Entry]] = {}
    for entry in entries:
        _name_labware(entry, defaults | dict(common))
        wells.setdefault((str(entry.values["barcode"]).casefold(), entry.values.get("well")), []).append(
            entry
        )
    _name_tubes(entries)
    warnings = _leave_unused_empty(entries)
    for lines in wells.values():
        _require_distinct(lines, pools)
        _complete_well(lines, common)
    rows = [e.values | {"line": e.row.line} | ({"columns": e.kept} if e.kept else {}) for e in entries]
    kept = dict.fromkeys(name for each in entries for name in each.kept if name != TUBE)
    return PlateMap([dict(each) for each in rows], list(kept), warnings)


def _is_header(cells: list[str]) -> bool:
    known = {found[0] for cell in cells if (found := known_heading(cell))}
    is_list = len(known) > 1 and bool({"well", "row", "barcode"} & known)
    only_own = len(cells) > 1 and any(cell.casefold() in ("well", "孔位") for cell in cells)
    return is_list or only_own or is_grid(cells) or _is_scan(cells)


def _is_scan(cells: list[str]) -> bool:
    """Many rack scanners write no header, only a position and a tube's barcode."""
    return len(cells) == 2 and bool(position(cells[0]) and _SCANNED.fullmatch(cells[1]))


def _with_scan_header(table: Table) -> Table:
    if unknown := next(
        (row for row in table.title if len(row.cells) > 1 and not position(row.cells[0])), None
    ):
        raise unknown.refusal("These headings are not known.", "Name the columns `position` and `tube`.")
    above = [row for row in table.title if position(row.cells[0])]
    return Table([], Row(table.header.line, ["position", "tube"]), [*above, table.header, *table.rows])


def _list(table: Table, common: Mapping[str, Scalar]) -> Iterator[Entry]:
    rows = [row for row in table.rows if row.cells != table.header.cells]
    columns, unit_places, kept = _columns(table, rows, common)
    for row in rows:
        table.require_headings(row)
        entry = Entry(row)
        units = [row.cell(index) for index in unit_places if row.cell(index).casefold() not in NOTHING]
        for name, column in columns.items():
            text, own = row.cell(column.index), [u for u in units if _whose(u, columns) == name]
            entry.read(table, row, name, text, agreed_unit(row, name, text, [*own, column.unit]))
        for name, index in kept.items():
            entry.keep(row, name, row.cell(index))
        _name_well(entry)
        if entry.values:
            yield entry


def _whose(unit: str, columns: Mapping[str, Column]) -> str:
    """The column that a unit is for. One that fits none goes where it will be refused."""
    return next(
        each for each in (measure_of(unit)[0], "concentration", "volume_ul", "mass_mg") if each in columns
    )


def _columns(
    table: Table, rows: list[Row], common: Mapping[str, Scalar]
) -> tuple[dict[str, Column], list[int], dict[str, int]]:
    """Those that mean something here, the places of units, and by heading the places of the others."""
    headings = table.header.cells
    meanings = [known_heading(text) for text in headings]
    names = [each[0] for each in meanings if each]
    known: dict[str, Column] = {}
    units: list[int] = []
    kept: dict[str, int] = {}
    for index, (text, meaning) in enumerate(zip(headings, meanings, strict=True)):
        cells = [row.cell(index) for row in rows if row.cell(index).casefold() not in NOTHING]
        folded = re.sub(r"[\s_.-]", "", text).casefold()
        if folded in _BARE_BARCODE and _has_tubes(cells, names, common):
            meaning = "tube", None
        elif (
            folded in _MAY_BE_ROLE and "role" not in (*names, *known) and cells and all(map(find_role, cells))
        ):
            meaning = "role", None
        elif meaning and meaning[0] == "unit":
            if "concentration" in names or any(measure_of(each)[0] in names for each in cells):
                units.append(index)
                continue
            meaning = None
        elif (
            meaning
            and meaning[0] in known
            and _only_adds(meaning[0], known[meaning[0]], Column(index, meaning[1]), rows)
        ):
            meaning = None
        if meaning and meaning[0] in known:
            message = (
                f"Both {quoted(headings[known[meaning[0]].index])} and {quoted(text)} give the {meaning[0]}."
            )
            raise table.header.refusal(message, "Rename or remove one of them.")
        if meaning:
            known[meaning[0]] = Column(index, meaning[1])
        elif cells:
            name = kept_heading(text)
            kept[name if name and name not in kept else f"{name} (column {index + 1})".strip()] = index
    return known, units, kept


def _only_adds(name: str, first: Column, second: Column, rows: list[Row]) -> bool:
    """Whether a second column only says the first in another way: a sample's name, ng/uL beside nM."""
    pairs = {(row.cell(first.index).casefold(), row.cell(second.index).casefold()) for row in rows}
    pairs = {each for each in pairs if each[1] not in NOTHING}
    if any(one in NOTHING for one, _ in pairs):
        return False
    if name == "concentration":
        one, other = (measure_of(each.unit or "")[1] for each in (first, second))
        return bool(one and other and one.kind != other.kind)
    return name == "sample" and len(dict(pairs)) == len(pairs)


def _has_tubes(cells: list[str], names: list[str], common: Mapping[str, Scalar]) -> bool:
    """Whether a column headed just `Barcode` is the tubes', since the rack has its name from elsewhere."""
    if "tube" in names or "kind" in names or not {"well", "row"} & {*names}:
        return False
    codes = [each.casefold() for each in cells if not re.match(r"(?i)no[ _]?(read|tube)", each)]
    all_differ = len({*codes}) == len(codes) > 1 and str(common.get("barcode")).casefold() not in codes
    return names.count("barcode") > 1 or ("barcode" in common and all_differ)


def _name_well(entry: Entry) -> None:
    row, values = entry.row, entry.values
    letter, number = str(values.pop("row", "")), str(values.pop("column", ""))
    joined = f"{letter}{number}" if letter.isalpha() else f"{letter} {number}".strip()
    if written := values.get("well") or joined:
        values["well"] = well_at(row, str(written))
    if letter and number and position(joined) and well_at(row, joined) != values["well"]:
        raise row.refusal(
            f"Its well is {values['well']}, but its row and column say {joined}.", "Correct one."
        )


def _name_labware(entry: Entry, common: Mapping[str, Scalar]) -> None:
    values = entry.values
    for column, value in common.items():
        if (
            column not in IN_WELLS
            and str(values.setdefault(column, value)).casefold() != str(value).casefold()
        ):
            message = f"Its {column} is {quoted(values[column])}, but {quoted(value)} was asked for."
            raise entry.row.refusal(message, "Give it in one place only.")
    if "barcode" not in values:
        hint = "Fill in a column `barcode` on every line, or give --barcode."
        raise entry.row.refusal("It has no barcode.", hint)


def _name_tubes(entries: list[Entry]) -> None:
    """A tube's barcode names its sample, unless that has a name of its own."""
    seen: dict[str, Entry] = {}
    for entry in entries:
        if tube := str(entry.values.pop("tube", "")):
            first = seen.setdefault(tube.casefold(), entry)
            if any(first.values.get(key) != entry.values.get(key) for key in ("barcode", "well")):
                message = f"The tube {quoted(tube)} stands on line {first.row.line} too."
                raise entry.row.refusal(message, "Scan the rack again.")
            if entry.values.setdefault("sample", tube) != tube:
                entry.kept[TUBE] = tube


def _leave_unused_empty(entries: list[Entry]) -> list[str]:
    """A date or a running number beside an empty well puts nothing into it. Gives the warnings."""
    unused = [each for each in entries if not each.is_used]
    unread = [each for each in unused if each.unread]
    noted = [each for each in unused if each.kept and not each.unread]
    if len(unused) == len(entries) and not unread:
        return []
    for each in unused:
        each.kept = {}
    reasons = {"The scanner read no tube in": unread, "The map has no sample, substance or amount for": noted}
    return [f"{why} {_listed(wells)}, so nothing is booked there." for why, wells in reasons.items() if wells]


def _listed(entries: list[Entry]) -> str:
    return listed([str(each.values.get("well", each.values["barcode"])) for each in entries], _NAMED_WELLS)


def _require_distinct(lines: list[Entry], pools: bool) -> None:
    """A well that stands twice is more often a slip than a pool."""
    seen: dict[tuple[object, ...], Entry] = {}
    named = next((each for each in lines if "sample" in each.values), None)
    for entry in lines:
        values = entry.values
        sample = str(values.get("sample", "")).casefold()
        same = (*(values.get(key) for key in ("substance", "solvent", "lot")), sample if pools else None)
        first = seen.setdefault(same, entry)
        if named and sample and not pools and sample != str(named.values["sample"]).casefold():
            first = named
        if first is not entry:
            message = f"{values.get('well', values['barcode'])} stands on line {first.row.line} too."
            hint = "A well has one line for each substance and lot in it. If it is a pool, give --pools."
            raise entry.row.refusal(message, hint)


def _complete_well(lines: list[Entry], common: Mapping[str, Scalar]) -> None:
    """A volume that is given for all wells is that of the whole well, however many lines it has."""
    used = [each.values for each in lines if each.is_used or each.kept]
    if "volume_ul" not in common or not used or any("volume_ul" in each for each in used):
        return
    liquids = [each for each in used if each.keys().isdisjoint(("concentration", "mass_mg"))]
    if len(liquids) > 1:
        message = f"{lines[0].values.get('well')} holds several liquids, and how much of each is not said."
        raise lines[-1].row.refusal(message, "Give each of its lines a volume.")
    (liquids or used)[0]["volume_ul"] = common["volume_ul"]
