"""Lessons that stay with an instrument: entries, proposals, search and analysis."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hardware_mcp.experience.service import Experience

__all__ = ["Experience"]


def __getattr__(name: str) -> object:
    """`check`, `export` and `trace` use this package, and should not pay for importing the kernel."""
    if name != "Experience":
        raise AttributeError(name)
    from hardware_mcp.experience.service import Experience

    return Experience
