"""Between JSON values and OPC UA's built-in types."""

import math
from datetime import datetime
from typing import Any

from asyncua import ua

from hardware_mcp.bridges.mapping.values import as_single
from hardware_mcp.driver import Refused
from hardware_mcp.model.errors import quoted

Kind = ua.VariantType
_INTEGERS = {
    Kind.SByte: range(-(2**7), 2**7),
    Kind.Byte: range(2**8),
    Kind.Int16: range(-(2**15), 2**15),
    Kind.UInt16: range(2**16),
    Kind.Int32: range(-(2**31), 2**31),
    Kind.UInt32: range(2**32),
    Kind.Int64: range(-(2**63), 2**63),
    Kind.UInt64: range(2**64),
}
_NATURAL = {bool: Kind.Boolean, int: Kind.Int64, float: Kind.Double, str: Kind.String}
WRITABLE = {*_INTEGERS, *_NATURAL.values(), Kind.Float, Kind.LocalizedText, Kind.Variant}


def encode(value: Any, kind: ua.VariantType, what: str) -> ua.Variant:
    """Refuses a value that the type cannot hold exactly. `Variant` is a type that the server left open."""
    items = value if isinstance(value, list) else [value]
    if kind == Kind.Variant:
        kind = _NATURAL.get(type(items[0]), kind) if items else kind
    fitted = [_fit(each, kind) for each in items]
    if None in fitted:
        message = f"{quoted(value)} does not fit {what} ({kind.name})."
        raise Refused("invalid_argument", message, hint="Give a value that it can hold exactly.")
    return ua.Variant(fitted, kind, is_array=True) if items is value else ua.Variant(fitted[0], kind)


def decode(variant: ua.Variant) -> Any:
    return _plain(variant.Value, variant.VariantType == Kind.Float)


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _fit(value: Any, kind: ua.VariantType) -> Any:
    if isinstance(value, str):
        return {Kind.String: value, Kind.LocalizedText: ua.LocalizedText(value)}.get(kind)
    if kind in _INTEGERS:
        return int(value) if value == int(value) and int(value) in _INTEGERS[kind] else None
    if isinstance(value, bool):
        return value if kind == Kind.Boolean else None
    if kind == Kind.Float:
        return float(value) if as_single(value) == value else None
    return float(value) if kind == Kind.Double and float(value) == value else None


def _plain(value: Any, single: bool) -> Any:
    if isinstance(value, float):
        value = as_single(value) if single else value
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list):
        return [_plain(each, single) for each in value]
    if isinstance(value, ua.LocalizedText):
        return value.Text
    if isinstance(value, ua.NodeId | ua.QualifiedName):
        return value.to_string()
    if isinstance(value, datetime):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else None
