"""Reads Opentrons' labware definition files, of the schemas 1 to 3."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from hardware_mcp.catalog.labware.definition import (
    BY_HAND,
    DefinedWell,
    Imported,
    WellShape,
    kind_from,
    refusal_of,
)
from hardware_mcp.model.errors import Refused, invalid, quoted
from hardware_mcp.model.labware import Form

MAX_BYTES = 5 * 10**6
_FORMS: dict[str, Form] = {
    "wellplate": "plate",
    "reservoir": "reservoir",
    "trough": "reservoir",
    "tiprack": "tip_rack",
    "tuberack": "tube_rack",
    "trash": "waste",
}


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False, strict=True, defer_build=True)


class _Point(_Part):
    x: float
    y: float
    z: float


class _Size(_Part):
    x_dimension: float
    y_dimension: float
    z_dimension: float


class _Box(_Part):
    back_left_bottom: _Point
    front_right_top: _Point


class _Extents(_Part):
    total: _Box


class _Well(_Point):
    depth: float
    total_liquid_volume: float
    shape: Literal["circular", "rectangular"]
    diameter: float = 0
    x_dimension: float = 0
    y_dimension: float = 0


class _Parameters(_Part):
    load_name: str
    is_tiprack: bool
    tip_length: float | None = None
    tip_overlap: float | None = None


class _Metadata(_Part):
    display_name: str = ""
    display_category: str = ""
    well_bottom_shape: str = "flat"


class _Group(_Part):
    metadata: _Metadata
    wells: list[str]


class _Definition(_Part):
    schema_version: Literal[2, 3]
    parameters: _Parameters
    metadata: _Metadata
    wells: dict[str, _Well]
    groups: list[_Group] = []
    allowed_roles: list[str] = []
    dimensions: _Size | None = None
    extents: _Extents | None = None


class _OldMetadata(_Metadata):
    name: str
    format: str = ""
    tip_volume: float | None = None


class _OldWell(_Part):
    volume_ul: float | None = Field(default=None, alias="total-liquid-volume")


class _OldDefinition(_Part):
    metadata: _OldMetadata
    wells: dict[str, _OldWell]


def read_definition(file: Path, capacity_ul: float | None = None) -> Imported:
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise invalid("A definition has at most 5 MB.", "Give the JSON file of one piece of labware.")
        data = json.loads(content)
    except OSError as error:
        message = f"{quoted(str(file), 300)} cannot be read: {error.strerror}."
        raise Refused("not_found", message, hint="Check the path.") from None
    except (ValueError, RecursionError) as error:
        hint = "Give the .json file that Opentrons' Labware Library or Labware Creator saves."
        raise invalid(f"{file.name} is not JSON: {error}.", hint) from None
    if not isinstance(data, dict) or "wells" not in data:
        raise invalid(
            f"{file.name} is no labware definition.", "An Opentrons definition has the key `wells`."
        )
    try:
        if "schemaVersion" in data or "parameters" in data:
            return _imported(_Definition.model_validate(data), capacity_ul)
        return _imported_old(_OldDefinition.model_validate(data), capacity_ul)
    except ValidationError as error:
        raise refusal_of(error) from None


def _imported(definition: _Definition, capacity_ul: float | None) -> Imported:
    parameters, metadata = definition.parameters, definition.metadata
    is_adapter = "adapter" in definition.allowed_roles
    if is_adapter or not any(each.total_liquid_volume for each in definition.wells.values()):
        raise invalid(
            "It holds no liquid or tips, as a lid or an adapter.", "Add the labware that goes with it."
        )
    corner, outside_mm = _outline(definition)
    bottoms = {well: group.metadata.well_bottom_shape for group in definition.groups for well in group.wells}
    wells = {}
    for name, well in definition.wells.items():
        is_round = well.shape == "circular"
        length, width = (well.diameter, well.diameter) if is_round else (well.x_dimension, well.y_dimension)
        depth = (parameters.is_tiprack and parameters.tip_length) or well.depth
        shape = WellShape(well.total_liquid_volume, length, width, depth, is_round, bottoms.get(name, "flat"))
        # A tip is picked up at the top of its well.
        wells[name] = DefinedWell(
            shape, (well.x - corner.x, well.y - corner.y, well.z + well.depth - depth - corner.z)
        )
    keys: dict[str, object] = {"opentrons": parameters.load_name, "description": metadata.display_name[:200]}
    if parameters.is_tiprack:
        is_filtered = "filter" in f"{parameters.load_name} {metadata.display_name}".casefold()
        keys |= {"filtered": is_filtered, "tip_overlap_mm": parameters.tip_overlap}
    form = "tip_rack" if parameters.is_tiprack else _form(metadata.display_category, len(wells))
    return kind_from(parameters.load_name, form, outside_mm, wells, capacity_ul, **keys)


def _outline(definition: _Definition) -> tuple[_Point, tuple[float, float, float]]:
    """The front left bottom corner, and the size. Later definitions measure from the back."""
    if size := definition.dimensions:
        return _Point(x=0, y=0, z=0), (size.x_dimension, size.y_dimension, size.z_dimension)
    if definition.extents is None:
        raise invalid("The definition has neither dimensions nor extents.", BY_HAND)
    back, front = definition.extents.total.back_left_bottom, definition.extents.total.front_right_top
    return _Point(x=back.x, y=front.y, z=back.z), (front.x - back.x, back.y - front.y, front.z - back.z)


def _imported_old(definition: _OldDefinition, capacity_ul: float | None) -> Imported:
    metadata = definition.metadata
    volumes = {name: metadata.tip_volume or well.volume_ul or 0 for name, well in definition.wells.items()}
    wells = {
        name: DefinedWell(WellShape(each, 0, 0, 0, True, ""), (0, 0, 0)) for name, each in volumes.items()
    }
    why = "A definition of schema 1 does not say how large the labware is. Use a newer one for a real robot."
    form = _form(metadata.display_category, len(wells))
    return kind_from(metadata.name.replace("-", "_"), form, why, wells, capacity_ul)


def _form(category: str, wells: int) -> Form:
    """Aluminium blocks and the rest hold tubes, or else strips and plates."""
    return _FORMS.get(category.replace("-", "").casefold()) or ("plate" if wells >= 96 else "tube_rack")
