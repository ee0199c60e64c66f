"""What the catalog is told of such a bridge."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hardware_mcp.bridges.mapping.check import Found, check_coverage, check_endings
from hardware_mcp.driver import Connection, DriverInfo, Mismatch, Section, Setup
from hardware_mcp.model.protocol import TypeFiles


def bridge_info(
    options: type[Section],
    connection: type[Connection],
    create: Callable[[Setup], object],
    *checks: Callable[[Any, TypeFiles], Found],
    check_discovery: Callable[[TypeFiles], Iterable[Mismatch]] = lambda files: (),
    **more: Any,
) -> DriverInfo:
    """`checks` of the driver's section follow those that all bridges share. `more` is of `DriverInfo`."""

    def check(files: TypeFiles) -> Iterator[Mismatch]:
        for part in (check_coverage, check_endings, *checks):
            for keys, message in part(files.options, files):
                yield Mismatch("protocol.yaml", (files.protocol.driver, *keys), message)
        yield from check_discovery(files)

    more.setdefault("timeout_s", lambda files: files.options.timeout_ms / 1000)
    return DriverInfo(
        options, connection, create, check, lambda files: files.options.halt is not None, **more
    )
