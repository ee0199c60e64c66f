"""Kinds of labware from other projects' definitions."""
