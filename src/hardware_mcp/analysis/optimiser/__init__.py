"""Bayesian optimisation: which conditions to try next. Its modules import NumPy and SciPy."""
