"""Reads the grids of a plate map. Each gives one thing about the wells, such as their samples."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hardware_mcp.catalog.plate_cells import (
    IN_WELLS,
    NOTHING,
    Entry,
    kept_heading,
    known_heading,
    measure_of,
    well_at,
)
from hardware_mcp.catalog.tables import Row, Table
from hardware_mcp.model.concentration import scale_of
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.labware import ROWS
from hardware_mcp.model.text import with_exponents

_COLUMNS = tuple(map(str, range(1, 100)))
_NUMBER = re.compile(r"(\d{1,2})(?:[.,]0+)?")
_VOLUME = re.compile(r"[\d.,]+ ?([nuµμm]?l|[微毫]?升)", re.IGNORECASE)
_CONCENTRATION = re.compile(r"[\d.,]+(?:[eE][-+]?\d+)? ?(\D.+)")
_AXES = re.compile(r"(rows?|col(umn)?s?|wells?|[行列孔]|\W)*", re.IGNORECASE)
"""A corner that says nothing of what the grid holds, such as `Row/Column` or `<>`."""
_OF_A_PLATE = re.compile(r"plate|rack|板|管架", re.IGNORECASE)
_OF_THE_WHOLE = re.compile(
    r"^((assay |sample )?plate|rack|exp(eriment)?|run|p\d$|sample[ _]?(ids|names))(?![a-z])"
    r"|layout|(\b|plate)map\b|布局|排布|^(孔?板|实验)",
    re.IGNORECASE,
)
"""A title that says no more of a grid than having none."""
_OF_VOLUMES = re.compile(
    r"(?:(?:total|final|initial|start(?:ing)?|fill(?:ed)?|sample|well|per|in|amounts?|quantity|vol(?:umes?)?|[nuµμm]l)"
    r"(?![a-z])|[总终]|体积|(?:加样|加液|用|液)?量|[\W_])+",
    re.IGNORECASE,
)
_REMARKS = re.compile(r"(note|comment|remark)s?|备注", re.IGNORECASE)
_SAMPLES, _VOLUMES = ("sample", None), ("volume_ul", None)
_Meaning = tuple[str, str | None]
"""A column, and its unit."""


@dataclass(frozen=True)
class _Grid:
    header: Row
    labels: list[str]
    """Its corner, and then its title."""
    cells: list[tuple[Row, str, str]]
    """Each with its well."""
    is_titled: bool
    """Its label is its own, and not that of the file or the plate."""

    @property
    def wells(self) -> set[str]:
        return {well for _, well, _ in self.cells}


def _number(cell: str) -> str | None:
    found = _NUMBER.fullmatch(cell)
    return str(int(found[1])) if found else None


def _letter(cell: str) -> str | None:
    return cell if cell.upper() in ROWS else None


def _across(cells: list[str], transposed: bool) -> dict[int, str]:
    """A header's column numbers or, transposed, its row letters, by their place. Empty for any other row."""
    name, other = (_letter, _number) if transposed else (_number, _letter)
    names = {index: found for index, cell in enumerate(cells) if (found := name(cell))}
    # Part of a plate may start anywhere, but `X,Y` are no rows.
    every, seen = ROWS if transposed else _COLUMNS, tuple(map(str.upper, names.values()))
    starts = range(15 if transposed else len(every))
    if len(names) < 2 or not name(cells[-1]) or all(seen != every[at : at + len(seen)] for at in starts):
        return {}
    corner = [cell for cell in cells if cell][: -len(names)]
    return {} if len(corner) > 1 or any(map(other, corner)) else names


def is_grid(cells: list[str]) -> bool:
    return bool(_across(cells, False) or _across(cells, True))


def read_grids(table: Table, has_volume: bool) -> Iterator[Entry]:
    """`has_volume` says that one is given for all wells."""
    grids = list(_grids(table))
    entries: dict[str, Entry] = {}
    for grid, meaning in zip(grids, _meanings(grids, has_volume), strict=True):
        title = "" if meaning else kept_heading(grid.labels[0])
        for row, well, text in grid.cells:
            entry = entries.setdefault(well, Entry(row, {"well": well}))
            if (meaning[0] in entry.values) if meaning else (title in entry.kept):
                message = f"{well} has its {meaning[0] if meaning else quoted(title)} already."
                raise row.refusal(message, "Put each plate in a file or sheet of its own, or retitle a grid.")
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

    # Where no other grid has a line above it, that above the first is the file's title.
    has_lines = any(is_title(rows[start - 1]) for start in starts[1:] if start - 1 not in starts)
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        header, across = rows[start], _across(rows[start].cells, transposed)
        body = rows[start + 1 : end]
        if end < len(rows) and body and is_title(body[-1]):
            body.pop()
        title = rows[start - 1].cells if start and is_title(rows[start - 1]) else []
        labels = [each for each in (*header.cells[: min(across)], *title) if not _AXES.fullmatch(each)]
        own = labels if has_lines else [each for each in labels if each not in title]
        cells = [cell for row in body for cell in _cells(row, across, transposed)]
        yield _Grid(header, labels, cells, bool(own) and not _OF_THE_WHOLE.search(own[0]))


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


def _meanings(grids: list[_Grid], has_volume: bool) -> list[_Meaning | None]:
    """None for a grid that is kept under its title. Those that are plain about themselves count first."""
    meanings = [_declared(grid) or _evident(grid) for grid in grids]
    has_samples = _SAMPLES in meanings
    for at, grid in enumerate(grids):
        is_aside = has_samples and grid.labels and not any(map(_OF_A_PLATE.search, grid.labels))
        if not (meanings[at] or is_aside or (grid.is_titled and not has_samples) or _has_volumes(grid)):
            meanings[at] = _samples(grid)
    said = [(meaning[0], grid) for meaning, grid in zip(meanings, grids, strict=True) if meaning]
    has_volume = has_volume or any(name == "volume_ul" for name, _ in said)
    named = {well for name, grid in said if name in ("sample", "substance") for well in grid.wells}
    taken: dict[str, _Grid] = {}
    for at, grid in enumerate(grids):
        if meanings[at] or _REMARKS.fullmatch(grid.labels[0]):
            continue
        if _has_volumes(grid):
            if not grids[1:]:
                meanings[at] = _VOLUMES
            elif not has_volume:
                message = f"It is not clear whether {quoted(grid.labels[0])} is all that the wells hold."
                hint = "If so, title it `Volume`. If not, add a grid of that title, or give --volume."
                raise grid.header.refusal(message, hint)
        elif named.isdisjoint(grid.wells) and not (named and _has_numbers(grid)):
            meanings[at] = _samples(grid)
            for well in grid.wells:
                if (other := taken.setdefault(well, grid)) is not grid:
                    message = (
                        f"Either {quoted(other.labels[0])} or {quoted(grid.labels[0])} may name the samples."
                    )
                    raise grid.header.refusal(message, "Write `Sample` in the corner of the one that does.")
    return meanings


def _declared(grid: _Grid) -> _Meaning | None:
    """`Volume added` is a title of its own, and no volume in the unit `added`."""
    for label in grid.labels:
        name, unit = known_heading(label) or ("", None)
        is_own = name == "volume_ul" and unit and not measure_of(unit)[1] and _has_volumes(grid)
        if name in IN_WELLS and not is_own:
            return name, unit
    return None


def _has_volumes(grid: _Grid) -> bool:
    return any(_VOLUME.fullmatch(text) for _, _, text in grid.cells)


def _has_numbers(grid: _Grid) -> bool:
    return bool(grid.cells) and all(re.fullmatch(r"[\d.,]+( ?[uµμm]?g)?", text) for _, _, text in grid.cells)


def _evident(grid: _Grid) -> _Meaning | None:
    if _has_volumes(grid):
        return _VOLUMES if not grid.is_titled or _OF_VOLUMES.fullmatch(grid.labels[0][:100]) else None
    units = [_CONCENTRATION.fullmatch(with_exponents(text)) for _, _, text in grid.cells]
    # Under a title of its own, such as `Glucose`, it is not the concentration of the well's substance.
    if units and not grid.labels and all(each and scale_of(each[1]) for each in units):
        return "concentration", None
    return None


def _samples(grid: _Grid) -> _Meaning:
    if _has_numbers(grid):
        message = "The numbers in this grid may be volumes, concentrations, masses or the names of samples."
        hint = "Say which in its top left corner: `Volume (uL)`, `Concentration (uM)`, `Mass (mg)`, `Sample`."
        raise grid.header.refusal(message, hint)
    return _SAMPLES
