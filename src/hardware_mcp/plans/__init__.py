"""Plans: what an experiment is, checked whole and compiled to primitive steps."""
