"""The keys that mean the same in every such section."""

from collections.abc import Mapping
from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator, Field

from hardware_mcp.model.schema import Section

ARGS = "args."
WholeKey = Annotated[int, BeforeValidator(lambda key: int(key, 0) if isinstance(key, str) else key)]
"""A mapping's key that is a whole number, decimal or 0x-hexadecimal. The catalog gives every key as text."""


class Ends(Section):
    """How a write is known to be over."""

    until: str | None = None
    """A CEL condition that shows that it has physically finished or, after a halt, come to rest."""
    stable_ms: int = Field(default=0, ge=0)
    """How long `until` must go on holding."""
    lag_ms: int | None = Field(default=None, ge=0)
    """How long the instrument may take to show that it has begun. The default is 1500."""

    @property
    def timing(self) -> dict[str, float]:
        """The keywords for `Context.until`."""
        lag = {} if self.lag_ms is None else {"lag_s": self.lag_ms / 1000}
        return {"stable_s": self.stable_ms / 1000, **lag}


class Mapped(Protocol):
    @property
    def get(self) -> Mapping[str, Any]: ...

    @property
    def set(self) -> Mapping[str, Ends]: ...

    @property
    def actions(self) -> Mapping[str, Ends]: ...

    @property
    def halt(self) -> Ends | None: ...


def parameter(value: object) -> str | None:
    """The parameter for which a value in a mapping stands, if it is written `args.<parameter>`."""
    return value.removeprefix(ARGS) if isinstance(value, str) and value.startswith(ARGS) else None


def filled(value: Any, args: Mapping[str, Any]) -> Any:
    """A mapping's value with the arguments put in. A key whose argument was not given is left out."""
    if isinstance(value, dict):
        present = {key: each for key, each in value.items() if parameter(each) in (None, *args)}
        return {key: filled(each, args) for key, each in present.items()}
    if isinstance(value, list):
        return [filled(each, args) for each in value]
    return value if (name := parameter(value)) is None else args[name]


def parameters_in(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(parameters_in, value.values() if isinstance(value, dict) else value))
    return set() if (name := parameter(value)) is None else {name}
