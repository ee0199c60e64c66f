"""Which lab is meant. Paths are text here: `pathlib` would be a fifteenth of the memory of `hwmcp mcp`."""

import os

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


def nearest() -> str | None:
    here = os.path.realpath(os.getcwd())
    while not any(os.path.exists(os.path.join(here, mark)) for mark in _MARKS):
        if here == (here := os.path.dirname(here)):
            return None
    return here


def find(given: Where, *, must_exist: bool = True) -> str:
    name = named(given)
    if name is None:
        if found := nearest():
            return found
        raise Refused(
            "not_found",
            f"There is no lab at or above {os.getcwd()}.",
            hint="Name one with --lab or HWMCP_LAB, make one with `hwmcp init`, or try `hwmcp demo`.",
        )
    if is_url(name):
        raise Refused(
            "invalid_argument",
            "This needs the lab's folder, not its URL.",
            hint="Run it on the lab's own computer.",
        )
    root = os.path.realpath(os.path.expanduser(name))
    if not os.path.isdir(root) and (must_exist or os.path.exists(root)):
        raise Refused("not_found", f"There is no folder {root}.", hint="Check --lab and HWMCP_LAB.")
    return root
