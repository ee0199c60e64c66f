"""The base of all typed data that crosses an edge: to a caller, to a bench, or to the disk."""

from typing import TYPE_CHECKING, Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from hardware_mcp.model.errors import Json

T = TypeVar("T")

Omitted = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
"""For a key that is left out of the JSON while it is None. Any other None is written as null."""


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

    if not TYPE_CHECKING:
        # SCAFFOLD: until every consumer takes attributes.
        def __getitem__(self, key):
            return self.to_json()[key]

        def __setitem__(self, key, value):
            self.__pydantic_validator__.validate_assignment(self, key, value)

        def __contains__(self, key):
            return key in self.to_json()

        def __or__(self, other):
            return self.to_json() | dict(other)

        def __ror__(self, other):
            return other | self.to_json()

        def __getattr__(self, name):
            if name in ("get", "keys", "items", "values"):
                return getattr(self.to_json(), name)
            return super().__getattr__(name)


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
