"""Reads the grids of a plate map. Each gives one thing about the wells, such as their samples."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hardware_mcp.catalog.plate_cells import IN_WELLS, NOTHING, Entry, kept_heading, known_heading, well_at
from hardware_mcp.catalog.tables import Row, Table
from hardware_mcp.model.concentration import scale_of
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.labware import ROWS

_NUMBER = re.compile(r"(\d{1,2})(?:[.,]0+)?")
_VOLUME = re.compile(r"[\d.,]+ ?([nuµμm]?l|[微毫]?升)", re.IGNORECASE)
_CONCENTRATION = re.compile(r"[\d.,]+ ?(\D.+)")
_AXES = re.compile(r"(rows?|col(umn)?s?|wells?|[行列孔]|\W)*", re.IGNORECASE)
"""A corner that says nothing of what the grid holds, such as `Row/Column` or `<>`."""
_OF_A_PLATE = re.compile(r"plate|rack|板|管架", re.IGNORECASE)


@dataclass(frozen=True)
class _Grid:
    header: Row
    labels: list[str]
    """Its corner, and then its title."""
    cells: list[tuple[Row, str, str]]
    """Each with its well."""


def _number(cell: str) -> str | None:
    found = _NUMBER.fullmatch(cell)
    return str(int(found[1])) if found else None


def _letter(cell: str) -> str | None:
    return cell if cell.upper() in ROWS else None


def _across(cells: list[str], transposed: bool) -> dict[int, str]:
    """A header's column numbers or, transposed, its row letters, by their place. Empty for any other row."""
    name, other = (_letter, _number) if transposed else (_number, _letter)
    names = {index: found for index, cell in enumerate(cells) if (found := name(cell))}
    counted = ROWS[: len(names)] if transposed else tuple(str(n + 1) for n in range(len(names)))
    if len(names) < 2 or tuple(map(str.upper, names.values())) != counted or not name(cells[-1]):
        return {}
    corner = [cell for cell in cells if cell][: -len(names)]
    return {} if len(corner) > 1 or any(map(other, corner)) else names


def is_grid(cells: list[str]) -> bool:
    return bool(_across(cells, False) or _across(cells, True))


def read_grids(table: Table) -> Iterator[Entry]:
    grids = list(_grids(table))
    meanings = [_declared(grid) or _evident(grid) for grid in grids]
    entries: dict[str, Entry] = {}
    for at, grid in enumerate(grids):
        meaning = meanings[at] = meanings[at] or _untitled(grid, ("sample", None) in meanings)
        title = "" if meaning else kept_heading(grid.labels[0])
        for row, well, text in grid.cells:
            entry = entries.setdefault(well, Entry(row, {"well": well}))
            if (meaning[0] in entry.values) if meaning else (title in entry.kept):
                message = f"{well} has its {meaning[0] if meaning else quoted(title)} already."
                raise row.refusal(message, "Put each plate in a file or sheet of its own.")
            if meaning:
                entry.read(table, row, meaning[0], text, meaning[1])
            else:
                entry.keep(row, title, text)
    yield from entries.values()


def _grids(table: Table) -> Iterator[_Grid]:
    """All lie as the first does, since `A,B,C` may also be a row of the samples B and C."""
    transposed = not _across(table.header.cells, False)
    rows = [*table.title[-1:], table.header, *table.rows]
    starts = [index for index, row in enumerate(rows) if _across(row.cells, transposed)]

    def is_title(row: Row) -> bool:
        return not (_number if transposed else _letter)(next(filter(None, row.cells)))

    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        header, across = rows[start], _across(rows[start].cells, transposed)
        body = rows[start + 1 : end]
        if end < len(rows) and body and is_title(body[-1]):
            body.pop()
        title = rows[start - 1].cells if start and is_title(rows[start - 1]) else []
        labels = [each for each in (*header.cells[: min(across)], *title) if not _AXES.fullmatch(each)]
        yield _Grid(header, labels, [cell for row in body for cell in _cells(row, across, transposed)])


def _cells(row: Row, across: dict[int, str], transposed: bool) -> Iterator[tuple[Row, str, str]]:
    # A header with no corner cell stands one column to the left of its values.
    shift = 1 if min(across) == 0 else 0
    first = min(across) + shift
    left, above = ("column's number", "row's letter")[:: 1 if transposed else -1]
    if not (own := (_number if transposed else _letter)(row.cell(first - 1))):
        hint = f"Start each line with {'1, 2, 3' if transposed else 'A, B, C'}…"
        raise row.refusal(f"{quoted(row.cell(first - 1))} is no {left}.", hint)
    for index, text in enumerate(row.cells[first:], first):
        if index - shift not in across and text:
            raise row.refusal(f"{quoted(text)} stands under no {above}.", "Move or remove it.")
        if text.casefold() not in NOTHING:
            other = across[index - shift]
            yield row, well_at(row, other + own if transposed else own + other), text


def _declared(grid: _Grid) -> tuple[str, str | None] | None:
    found = filter(None, map(known_heading, grid.labels))
    return next((each for each in found if each[0] in IN_WELLS), None)


def _evident(grid: _Grid) -> tuple[str, None] | None:
    texts = [text for _, _, text in grid.cells]
    if any(map(_VOLUME.fullmatch, texts)):
        return "volume_ul", None
    units = [_CONCENTRATION.fullmatch(text) for text in texts]
    # Under a title of its own, such as `Glucose`, it is not the concentration of the well's substance.
    if texts and not grid.labels and all(each and scale_of(each[1]) for each in units):
        return "concentration", None
    return None


def _untitled(grid: _Grid, has_samples: bool) -> tuple[str, None] | None:
    """For a grid whose title means nothing here. None if it is to be kept under that title."""
    if has_samples and grid.labels and not any(map(_OF_A_PLATE.search, grid.labels)):
        return None
    if grid.cells and all(re.fullmatch(r"[\d.,]+( ?[uµμm]?g)?", text) for _, _, text in grid.cells):
        message = "The numbers in this grid may be volumes, concentrations, masses or the names of samples."
        hint = "Say which in its top left corner: `Volume (uL)`, `Concentration (uM)`, `Mass (mg)`, `Sample`."
        raise grid.header.refusal(message, hint)
    return "sample", None
