"""Reads a worklist as it is written. Which labware and wells it means is for the plan to find out."""

from hardware_mcp.catalog.tables import MAX_BYTES
from hardware_mcp.catalog.worklists.entries import Worklist
from hardware_mcp.catalog.worklists.gwl import is_gwl, read_gwl, records_with_wells
from hardware_mcp.catalog.worklists.table import read_list, rows_with_wells
from hardware_mcp.model.errors import invalid, quoted


def read_worklist(content: bytes) -> Worklist:
    """Raises Refused if it is no worklist at all. Otherwise what is wrong with its lines is in `problems`."""
    return read_gwl(content) if is_gwl(content) else read_list(content)


def require_small(size: int) -> None:
    if size > MAX_BYTES:
        raise invalid("The worklist is larger than 10 MB.", "Split it.")


def require_plain_worklist(content: bytes, name: str) -> None:
    """Before a file is stored, since every agent can then view it. The refusal quotes nothing from it."""
    require_small(len(content))
    lines = records_with_wells(content) if is_gwl(content) else rows_with_wells(content)
    wrong = [line for line, has_wells in lines.items() if not has_wells]
    if not lines or len(wrong) > len(lines) / 2:
        why = f"Line {wrong[0]} does not go from a well to a well" if wrong else "It has no transfers"
        raise invalid(
            f"{why}, so {quoted(name)} is not taken for a worklist, and is not stored.",
            "Give each line a source and a destination, with their labware and wells (A1 for a tube). "
            "Or give the id that `hwmcp artifact put FILE` prints, which lets agents view the file.",
        )
