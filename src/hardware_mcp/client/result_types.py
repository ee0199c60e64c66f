"""The types of the operations' results, for editors and type checkers, which read `result_types.pyi`.

That stub is generated from the operations. At run time each of its types is `Record`, and costs nothing.
"""

from hardware_mcp.client.record import Record


def typed_by_operation(method: object) -> object:
    """Marks a method `(operation, /, **params)` whose result has the type of that operation's."""
    return method


async_typed_by_operation = typed_by_operation


def __getattr__(name: str) -> type[Record]:
    if not name[:1].isupper():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return Record
