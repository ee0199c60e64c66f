"""Which lab is meant."""

import os
from pathlib import Path

from hardware_mcp.model import layout
from hardware_mcp.model.errors import Refused

_MARKS = (layout.STATE, layout.INSTANCES, layout.TYPES, layout.SETTINGS)

Where = str | os.PathLike[str] | None


def named(given: Where) -> str | None:
    """The folder or URL that was given, else the one in HWMCP_LAB."""
    if given is None:
        return os.environ.get("HWMCP_LAB") or None
    if not os.fspath(given):
        # An unset shell variable must not select whichever lab is near.
        raise Refused("invalid_argument", "The lab's name is empty.", hint="Give its folder or URL.")
    return os.fspath(given)


def is_url(name: str) -> bool:
    return "://" in name


def nearest() -> Path | None:
    here = Path.cwd().resolve()
    return next((each for each in (here, *here.parents) if any((each / m).exists() for m in _MARKS)), None)


def find(given: Where, *, must_exist: bool = True) -> Path:
    name = named(given)
    if name is None:
        if found := nearest():
            return found
        raise Refused(
            "not_found",
            f"There is no lab at or above {Path.cwd()}.",
            hint="Name one with --lab or HWMCP_LAB, make one with `hwmcp init`, or try `hwmcp demo`.",
        )
    if is_url(name):
        raise Refused(
            "invalid_argument",
            "This needs the lab's folder, not its URL.",
            hint="Run it on the lab's own computer.",
        )
    root = Path(name).expanduser().resolve()
    if not root.is_dir() and (must_exist or root.exists()):
        raise Refused("not_found", f"There is no folder {root}.", hint="Check --lab and HWMCP_LAB.")
    return root
