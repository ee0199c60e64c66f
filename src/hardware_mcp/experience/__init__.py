"""Lessons that stay with an instrument: entries, proposals, search and analysis."""
