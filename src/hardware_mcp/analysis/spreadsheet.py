"""Rows as CSV that a spreadsheet opens as it is, and in which text stays text."""

import csv
import io
from collections.abc import Sequence

from hardware_mcp.experience.export import cell
from hardware_mcp.model.errors import Json


def as_csv(rows: Sequence[Json]) -> str:
    """What was not measured is an empty cell. The byte order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)  # For the reason that `write_csv` gives.
    writer.writerow(map(cell, rows[0] if rows else ()))
    for row in rows:
        writer.writerow(cell(" ".join(each) if isinstance(each, list) else each) for each in row.values())
    return "\ufeff" + text.getvalue()
