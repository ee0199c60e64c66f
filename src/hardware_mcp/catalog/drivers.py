"""The installed drivers, which come by entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from hardware_mcp.model.errors import quoted, suggest
from hardware_mcp.model.protocol import DRIVERS_GROUP, DriverInfo


@cache
def installed() -> dict[str, EntryPoint]:
    return {each.name: each for each in entry_points(group=DRIVERS_GROUP)}


def find(name: str) -> DriverInfo:
    """Raises LookupError with a message for the user."""
    if name not in installed():
        raise LookupError(f"No driver {quoted(name)} is installed. {suggest(name, installed())}")
    try:
        info: DriverInfo = installed()[name].load()
    except Exception as error:
        raise LookupError(f"The driver {name} is installed but does not load: {error}") from error
    return info
