"""Values to the bytes of registers and back."""

import math
import struct
from fractions import Fraction

from hardware_mcp.bridges.mapping.values import as_single
from hardware_mcp.bridges.modbus.options import ModbusOptions, Point
from hardware_mcp.driver import Value
from hardware_mcp.driver.readings import is_overload

_CODES = {
    "uint16": "H",
    "int16": "h",
    "uint32": "I",
    "int32": "i",
    "uint64": "Q",
    "int64": "q",
    "float32": "f",
    "float64": "d",
}


def count(point: Point) -> int:
    """How many coils or registers it takes."""
    if point.is_bit:
        return 1
    return (point.length or 1) if point.type == "text" else struct.calcsize(">" + _CODES[point.type]) // 2


def encode(point: Point, value: Value, options: ModbusOptions) -> bytes | None:
    """None if the value does not fit: nothing is wrapped, clipped or rounded to the register's step."""
    if point.type == "text" and not point.is_bit:
        room = 2 * count(point)
        fits = isinstance(value, str) and value.isascii() and len(value) <= room
        return _ordered(str(value).encode().ljust(room, b"\0"), point, options) if fits else None
    raw = _raw(point, value)
    if raw is None:
        return None
    if point.is_bit:
        return bytes([int(raw)]) if raw in (0, 1) else None
    floating = point.type.startswith("float")
    if not floating and raw.denominator != 1:
        return None
    try:
        packed = struct.pack(">" + _CODES[point.type], float(raw) if floating else int(raw))
    except (struct.error, OverflowError):
        return None
    data = _ordered(packed, point, options)
    if not floating or point.map:
        return data
    # A float32 keeps about seven digits.
    return data if math.isclose(float(decode(point, data, options) or 0), float(value or 0)) else None


def decode(point: Point, data: bytes, options: ModbusOptions) -> Value:
    if point.is_bit:
        return point.map.get(data[0] & 1, data[0] & 1)
    data = _ordered(data, point, options)
    if point.type == "text":
        return data.rstrip(b"\0 ").decode("latin-1")
    (raw,) = struct.unpack(">" + _CODES[point.type], data)
    if not math.isfinite(raw):
        return None
    if point.type == "float32":
        raw = as_single(raw)
    if is_overload(raw):
        return None
    if point.bit is not None:
        raw = raw >> point.bit & 1
    if raw in point.map or any(meant is not None for meant in point.map.values()):
        return point.map.get(raw)
    if point.scale == 1 and point.offset == 0:
        return raw  # type: ignore[no-any-return]
    return float(_exact(raw) * _exact(point.scale) + _exact(point.offset))


def _raw(point: Point, value: Value) -> Fraction | None:
    if any(meant is not None for meant in point.map.values()):
        return next((Fraction(raw) for raw, meant in point.map.items() if meant == value), None)
    if value is None or isinstance(value, str) or point.scale == 0:
        return None
    raw = (_exact(value) - _exact(point.offset)) / _exact(point.scale)
    return None if raw in point.map else raw


def _exact(number: float) -> Fraction:
    return Fraction(str(number + 0))


def _ordered(data: bytes, point: Point, options: ModbusOptions) -> bytes:
    """Between the unit's order and big-endian, in either direction."""
    words = [data[at : at + 2] for at in range(0, len(data), 2)]
    if (point.byte_order or options.byte_order) == "little":
        words = [word[::-1] for word in words]
    if (point.word_order or options.word_order) == "little" and point.type != "text":
        words.reverse()
    return b"".join(words)
