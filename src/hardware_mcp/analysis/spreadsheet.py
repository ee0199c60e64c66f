"""Rows as CSV that a spreadsheet opens as it is, and in which text stays text."""

import csv
import io
from collections.abc import Mapping, Sequence

from hardware_mcp.experience.export import cell


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    """What was not measured is an empty cell. The byte order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)  # For the reason that `write_csv` gives.
    columns = dict.fromkeys(key for row in rows for key in row)
    writer.writerow(map(cell, columns))
    for row in rows:
        writer.writerow(
            cell(" ".join(each) if isinstance(each, list) else each) for each in map(row.get, columns)
        )
    return "\ufeff" + text.getvalue()
