"""The types of a step's keys. A quantity is a number in its key's unit, or text with any unit."""

import json
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator, StringConstraints, WithJsonSchema
from pydantic.fields import FieldInfo

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.values import convert

LONGEST_S = 366 * 86_400


def _convert(raw: object, kind: Literal["number", "integer", "boolean"], unit: str | None = None) -> Scalar:
    try:
        return convert("It", ValueSpec(type=kind, unit=unit), raw)
    except Refused as refusal:
        raise ValueError(f"{refusal.message} {refusal.hint}") from None


@dataclass(frozen=True)
class _Range:
    unit: str
    least: float
    most: float
    zero: bool

    def __call__(self, raw: object) -> float:
        value = float(_convert(raw, "number", self.unit))
        if not (self.least < value <= self.most or (self.zero and value == 0)):
            lower = f"{'at least' if self.zero else 'above'} {self.least:g}"
            raise ValueError(f"It is {value:.10g}, and must be {lower} and at most {self.most:.10g}.")
        return value


def quantity(unit: str, least: float = 0, most: float = 1e9, *, zero: bool = False) -> BeforeValidator:
    """For `Annotated[float, quantity("mm")]`. The value lies above `least`, or with `zero` may be 0."""
    return BeforeValidator(_Range(unit, least, most, zero), json_schema_input_type=NumberOrText)


def number_spec(field: FieldInfo) -> ValueSpec | None:
    """The kind and unit of a key. None unless it holds one number."""
    parts = [field.annotation, *field.metadata]
    for part in parts:
        if get_origin(part) in (Annotated, Union, UnionType) or (
            get_origin(part) is list and AS_LIST in parts
        ):
            parts += get_args(part)
    for part in parts:
        if isinstance(part, BeforeValidator) and isinstance(part.func, _Range):
            return ValueSpec(type="number", unit=part.func.unit)
    if str in parts or not (int in parts or float in parts):
        return None
    return ValueSpec(type="number" if float in parts else "integer")


AS_LIST = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
NumberOrText = Annotated[float | str, WithJsonSchema({"type": ["number", "string"]})]
Celsius = Annotated[float, quantity("degC", -273.15, 5000)]
Kelvins = Annotated[float, quantity("delta_degC")]
Seconds = Annotated[float, quantity("s", most=LONGEST_S, zero=True)]
Deadline = Annotated[float, quantity("s", most=LONGEST_S)]
Microlitres = Annotated[float, quantity("uL")]
Milligrams = Annotated[float, quantity("mg")]
Rpm = Annotated[float, quantity("rpm")]
Nanometres = Annotated[float, quantity("nm")]
Label = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=128, pattern=r"^[^\x00-\x1f]*$")
]
Labels = Annotated[list[Label], AS_LIST]
Prose = Annotated[str, StringConstraints(max_length=2000)]
Wells = Annotated[Labels, WithJsonSchema({"type": ["string", "array"]})]
WHOLE_NUMBER = BeforeValidator(lambda raw: _convert(raw, "integer"))
Flag = Annotated[bool, BeforeValidator(lambda raw: _convert(raw, "boolean"))]
Args = Annotated[dict[str, Scalar], BeforeValidator(lambda x: json.loads(x) if isinstance(x, str) else x)]
