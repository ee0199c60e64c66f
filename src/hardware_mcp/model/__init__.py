"""Schemas of files and records, values and units, errors and the clock."""
