"""`driver: modbus`: coils and registers, over TCP or RTU."""

from hardware_mcp.bridges.mapping.check import Keys, Problems, arguments, bridge_info, writes
from hardware_mcp.bridges.mapping.values import parameter
from hardware_mcp.bridges.modbus.driver import ModbusDriver
from hardware_mcp.bridges.modbus.options import ModbusConnection, ModbusOptions, Point, Setter
from hardware_mcp.bridges.modbus.values import count, encode
from hardware_mcp.model.capabilities import Parameter, ValueSpec
from hardware_mcp.model.errors import quoted
from hardware_mcp.model.protocol import TypeFiles
from hardware_mcp.model.safety import Limit
from hardware_mcp.model.schema import Scalar


def check_reads(options: ModbusOptions, files: TypeFiles) -> Problems:
    for name, point in options.get.items():
        yield from _shape(("get", name), point)
    if options.serial:
        yield from _shape(("serial",), options.serial)


def check_writes(options: ModbusOptions, files: TypeFiles) -> Problems:
    limits = files.safety.hard_limits
    for keys, name, write, declared in writes(options, files):
        if isinstance(write, Setter):
            yield from _write(keys, write, declared["value"], limits.get(str(name)), options)
            continue
        used = [parameter(each.value) for each in write.writes]
        yield from arguments((*keys, "writes"), list(filter(None, used)), declared)
        for index, (each, taken) in enumerate(zip(write.writes, used, strict=True)):
            if taken is None or taken in declared:
                what = each.value if taken is None else declared[taken]
                yield from _write(
                    (*keys, "writes", index), each, what, limits.get(f"{name}.{taken}"), options
                )
    if options.feed:
        yield from _write(("feed",), options.feed, options.feed.value, None, options)


def _shape(keys: Keys, point: Point) -> Problems:
    if (point.type == "text") != (point.length is not None):
        yield keys, "A text needs a `length`, and nothing else has one."
    if point.scale == 0:
        yield (*keys, "scale"), "A scale of 0 would make every value the same."
    if point.bit is not None and (point.is_bit or "int" not in point.type or point.bit >= 16 * count(point)):
        yield (*keys, "bit"), f"A {point.table} of type {point.type} has no bit {point.bit}."
    if point.address + count(point) > 0x10000:
        yield (*keys, "address"), "It reaches past the last register."


def _write(
    keys: Keys, point: Point, what: ValueSpec | Scalar, limit: Limit | None, options: ModbusOptions
) -> Problems:
    yield from (wrong := list(_shape(keys, point)))
    if point.table in ("input", "discrete"):
        yield (*keys, "table"), f"The {point.table} table can only be read."
    elif point.bit is not None:
        yield (*keys, "bit"), "Writing one bit would overwrite the register's others."
    elif isinstance(what, Parameter) and what.optional and what.default is None:
        yield keys, "A write cannot leave its value out. Give the parameter a default."
    elif not wrong:
        unfit = [each for each in _samples(what, limit, point) if encode(point, each, options) is None]
        if unfit:
            advice = "Change its type or scale, or the limits and `resolution` of the value."
            yield keys, f"The value {quoted(unfit[0])} does not fit this register. {advice}"


def _samples(what: ValueSpec | Scalar, limit: Limit | None, point: Point) -> list[Scalar]:
    """Values that the pipeline would let through, among them those that are hardest to fit."""
    if not isinstance(what, ValueSpec):
        return [what]
    if choices := [True, False] if what.type == "boolean" else what.enum or (limit and limit.allowed):
        return list(choices)
    if not what.numeric:
        return [""]
    ends = [end for end in (limit.min, limit.max) if end is not None] if limit else []
    # With no resolution any number gets through, and an integer register cannot hold a third of its step.
    step = what.resolution or (
        1 if what.type == "integer" else None if "float" in point.type else point.scale / 3
    )
    return [*ends, *([round(ends[0] + step, 12)] if ends and step and ends[0] + step <= ends[-1] else [])]


INFO = bridge_info(ModbusOptions, ModbusConnection, ModbusDriver, check_reads, check_writes, extra="modbus")
