"""Loads, cross-checks and snapshots a lab folder."""

from hardware_mcp.catalog.diagnostics import InvalidLab, Mistake
from hardware_mcp.catalog.lint import warnings
from hardware_mcp.catalog.loader import check, device_for, list_types, load_lab, load_type
from hardware_mcp.catalog.policy_store import activate, load_applied, stage

__all__ = [
    "InvalidLab",
    "Mistake",
    "activate",
    "check",
    "device_for",
    "list_types",
    "load_applied",
    "load_lab",
    "load_type",
    "stage",
    "warnings",
]
