"""Loads, cross-checks and snapshots a lab folder."""
