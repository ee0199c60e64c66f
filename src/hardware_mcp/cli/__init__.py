"""The hwmcp command."""
