"""Loads, cross-checks and snapshots a lab folder."""

from hardware_mcp.catalog import applied, difference, notes
from hardware_mcp.catalog.applied import activate, load_applied, stage
from hardware_mcp.catalog.cautions import warnings
from hardware_mcp.catalog.loading import check, device_for, list_types, load_lab, load_type
from hardware_mcp.catalog.mistakes import InvalidLab, Mistake

__all__ = [
    "InvalidLab",
    "Mistake",
    "activate",
    "applied",
    "check",
    "device_for",
    "difference",
    "list_types",
    "load_applied",
    "load_lab",
    "load_type",
    "notes",
    "stage",
    "warnings",
]
