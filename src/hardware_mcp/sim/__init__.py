"""Simulators, twins and standard cases."""
