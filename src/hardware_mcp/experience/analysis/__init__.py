"""Finds patterns in a device's log, by counting and without a language model."""
