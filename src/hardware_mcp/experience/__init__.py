"""Lessons that stay with an instrument: entries, proposals, search and analysis."""

from hardware_mcp.experience.service import Experience

__all__ = ["Experience"]
