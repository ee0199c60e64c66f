"""Each device's link, state, readings, interlocks and halt."""
