"""Runs: compiled plans seen through, step by step, across crashes."""
