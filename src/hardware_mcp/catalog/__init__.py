"""Loads, cross-checks and snapshots a lab folder."""

from hardware_mcp.catalog.diagnostics import InvalidLab, Mistake
from hardware_mcp.catalog.lint import warnings
from hardware_mcp.catalog.loader import check, list_types, load_lab, load_type
from hardware_mcp.catalog.policy_store import load_applied

__all__ = [
    "InvalidLab",
    "Mistake",
    "check",
    "list_types",
    "load_applied",
    "load_lab",
    "load_type",
    "warnings",
]
