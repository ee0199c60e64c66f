"""labgrid's two kinds of strategy: those with a `status` from an enum, and graphs."""

from enum import Enum
from typing import Any

from labgrid.strategy import GraphStrategy

from hardware_mcp.bridges.labgrid.worker.target import Unable


def require_state(strategy: Any, state: str) -> None:
    """A strategy of another kind judges the name itself."""
    if isinstance(strategy, GraphStrategy):
        known = list(strategy.states)
    elif isinstance(status := getattr(strategy, "status", None), Enum):
        known = [name for name in type(status).__members__ if name != "unknown"]
    else:
        return
    if state not in known:
        raise Unable(f"The strategy has no state {state}. It has: {', '.join(known)}.")


def forget(strategy: Any) -> None:
    """Or it would skip the state in which it believes the board to be, and refuse all after one failure."""
    strategy.broken = None
    if isinstance(strategy, GraphStrategy):
        strategy.invalidate()
    elif isinstance(status := getattr(strategy, "status", None), Enum):
        strategy.status = type(status).__members__.get("unknown", status)
