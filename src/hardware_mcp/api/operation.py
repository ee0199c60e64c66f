"""An operation: one thing that a caller can ask, the same on MCP, HTTP and the local socket.

Each is declared once, by `@operation` on its handler, in any module under `api/operations`.
"""

import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Generic, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict

from hardware_mcp.api.routing import Cluster, Route, Routing
from hardware_mcp.model.access import Caller, Role


class Request(BaseModel):
    """An operation's arguments. The class docstring describes the operation to agents and in OpenAPI."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


RequestT = TypeVar("RequestT", bound=Request)
ResultT = TypeVar("ResultT")
Handler = Callable[[Any, Caller, RequestT], Awaitable[ResultT]]
"""Takes the `Service`, the caller and the request."""


@dataclass(frozen=True)
class Tool:
    """Offers an operation as an MCP tool, with these annotations."""

    read_only: bool = False
    destructive: bool = False
    idempotent: bool = True


READS, ACTS = Tool(read_only=True), Tool(destructive=True)


@dataclass(frozen=True, eq=False)
class Operation(Generic[RequestT, ResultT]):
    name: str
    request: type[RequestT]
    result: type[ResultT]
    """A `Result`, or a union of them."""
    handler: Handler[RequestT, ResultT]
    """Answers for this lab's own devices. On a gateway, `route` decides where it is called."""
    role: Role
    """The least role that may call it."""
    route: Routing
    cluster: Cluster
    tool: Tool | None
    checks_role: bool
    """The handler refuses a lesser role itself, so that the refusal is a record in the device's log."""
    needs_journal: bool
    """It is refused while the journal is damaged, since it would answer from an empty memory."""
    gateways_only: bool


AnyOperation = Operation[Any, Any]


def operation(
    role: Role,
    route: Routing = Route.LOCAL,
    *,
    name: str | None = None,
    tool: Tool | None = None,
    cluster: Cluster = Cluster.NOTHING,
    checks_role: bool = False,
    needs_journal: bool = True,
    gateways_only: bool = False,
) -> Callable[[Handler[RequestT, ResultT]], Operation[RequestT, ResultT]]:
    """The handler gives the operation its name, and its annotations give the request and the result."""

    def declare(handler: Handler[RequestT, ResultT]) -> Operation[RequestT, ResultT]:
        types = get_type_hints(handler)
        declared = (name or handler.__name__, types["request"], types["return"], handler, role, route)
        return Operation(*declared, cluster, tool, checks_role, needs_journal, gateways_only)

    return declare


@cache
def declared_operations() -> dict[str, AnyOperation]:
    package, found = import_module("hardware_mcp.api.operations"), dict[str, AnyOperation]()
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, Operation) and found.setdefault(value.name, value) is not value:
                raise TypeError(f"The operation {value.name} is declared twice.")
    return found
