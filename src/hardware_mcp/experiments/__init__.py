"""Plans, runs and their analysis."""
