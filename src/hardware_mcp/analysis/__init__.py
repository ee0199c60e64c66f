"""From raw signals to features and conclusions, as pure functions. Its modules import NumPy and SciPy."""
