"""The base of all typed data that crosses an edge: to a caller, to a bench, or to the disk."""

from functools import partial
from operator import is_
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from hardware_mcp.model.errors import Json

T = TypeVar("T")

Omitted = Annotated[T | None, Field(exclude_if=partial(is_, None))]
"""For a key that is left out of the JSON while it is None. Any other None is written as null."""
DriverText = Annotated[str, BeforeValidator(lambda value: "" if value is None else str(value))]
"""A driver may give anything where text belongs, and what it said must still be recorded and read back."""


class Record(BaseModel):
    """Keys that this release does not know are kept, so a later release's data passes through whole."""

    model_config = ConfigDict(
        extra="allow",
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json")


class Located(Record):
    """Something on one bench, such as an item of a list that a gateway has merged."""

    bench: Omitted[str] = None
    """Only a gateway says."""


class UnreachedBench(Record):
    bench: str
    message: str


class Result(Located):
    """What an operation gives."""

    unreached: Omitted[list[UnreachedBench]] = None
    """The benches that a gateway had to leave out of this answer."""
