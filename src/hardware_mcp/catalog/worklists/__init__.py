"""Reads a worklist as it is written. Which labware and wells it means is for the plan to find out."""

from hardware_mcp.catalog.worklists.entries import Worklist
from hardware_mcp.catalog.worklists.gwl import is_gwl, read_gwl
from hardware_mcp.catalog.worklists.table import read_list


def read_worklist(content: bytes) -> Worklist:
    """Raises Refused if it is no worklist at all. Otherwise what is wrong with its lines is in `problems`."""
    return read_gwl(content) if is_gwl(content) else read_list(content)
