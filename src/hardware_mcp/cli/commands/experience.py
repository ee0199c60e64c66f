"""Lessons: list, analyze, confirm, reject, promote and search."""
