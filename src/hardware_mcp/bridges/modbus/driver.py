"""The driver that a `modbus` section describes."""

import struct
from collections.abc import Iterator, Mapping, Sequence

from hardware_mcp.bridges.mapping.driver import MappedDriver, require_serial
from hardware_mcp.bridges.mapping.values import filled
from hardware_mcp.bridges.modbus.bus import Bus
from hardware_mcp.bridges.modbus.options import ModbusOptions, Point, Writes
from hardware_mcp.bridges.modbus.values import count, decode, encode
from hardware_mcp.driver import Args, Context, LinkError, Result, Setup, Value
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused, quoted

_READS = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
_EXCEPTIONS = {
    1: "it does not have that function",
    2: "it does not have that address",
    3: "it does not accept that value",
    4: "it failed while it carried the request out",
    5: "it has accepted the request, and needs a long time",
    6: "it is busy",
    8: "its memory has a parity error",
    10: "the gateway has no path to it",
    11: "the gateway got no answer from it",
}
_NO_SUCH = (["1"], ["2"])
_ACCEPTED, _GATEWAY_SILENT = 5, 11


class ModbusDriver(MappedDriver):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options: ModbusOptions = setup.files.options
        self._bus: Bus | None = None
        self._lost = setup.report.lost

    async def open(self) -> None:
        self._bus = await Bus.join(self.setup.connection, self._lost)
        if self._options.serial and self.setup.serial is not None:
            try:
                require_serial(await self._read(self._options.serial), self.setup)
            except DeviceFault as fault:
                raise LinkError.unreachable(f"Its serial number cannot be read. {fault}") from None
        missing = [
            f"{name} ({p.table} {p.address})" for name, p in self._points() if await self._is_missing(p)
        ]
        if missing:
            raise LinkError.unreachable(f"The unit has no register for {', '.join(missing)}.")

    async def close(self) -> None:
        bus, self._bus = self._bus, None
        if bus:
            bus.leave(self._lost)

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        values: dict[str, Value] = {}
        for name in names:
            try:
                values[name] = await self._read(self._options.get[name])
            except DeviceFault:
                values[name] = None
        return values

    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        if setter := self._options.set.get(name):
            requests = [self._request(setter, args["value"])]
        else:
            writes = self._options.actions[name].writes
            requests = [self._request(each, filled(each.value, args)) for each in writes]
        for index, request in enumerate(requests):
            try:
                await self._write(request, ctx)
            except LinkError as error:
                error.sent |= index > 0
                raise
        return Result()

    async def write_halt(self, halt: Writes) -> None:
        for each in halt.writes:
            await self._write(self._request(each, each.value), urgent=True)

    async def feed(self) -> None:
        if feed := self._options.feed:
            await self._write(self._request(feed, feed.value))

    def _points(self) -> Iterator[tuple[str, Point]]:
        options = self._options
        lists = {**options.actions, **({"the halt": options.halt} if options.halt else {})}
        yield from options.get.items()
        yield from options.set.items()
        yield from ((name, write) for name, each in lists.items() for write in each.writes)
        if options.feed:
            yield "the feed", options.feed

    async def _is_missing(self, point: Point) -> bool:
        try:
            if point.readable:
                await self._read(point)
        except DeviceFault as fault:
            return list(fault.device_codes) in _NO_SUCH
        return False

    async def _read(self, point: Point) -> Value:
        size = 1 if point.is_bit else 2 * count(point)
        reply = await self._ask(struct.pack(">BHH", _READS[point.table], point.address, count(point)))
        return decode(point, reply[2:], self._options) if reply[1] == size == len(reply) - 2 else None

    def _request(self, point: Point, value: Value) -> bytes:
        data = encode(point, value, self._options)
        if data is None:
            shape = f"{point.type}, in steps of {point.scale:g}"
            message = f"{quoted(value)} does not fit {point.table} {point.address} ({shape})."
            raise Refused("invalid_argument", message, hint="Give a value that it can hold exactly.")
        if self._options.write_multiple or len(data) > 2:
            function = 15 if point.is_bit else 16
            return struct.pack(">BHHB", function, point.address, count(point), len(data)) + data
        if point.is_bit:
            return struct.pack(">BHH", 5, point.address, 0xFF00 * data[0])
        return struct.pack(">BH", 6, point.address) + data

    async def _write(self, request: bytes, ctx: Context | None = None, *, urgent: bool = False) -> None:
        reply = await self._ask(request, ctx, urgent=urgent)
        # Every write is answered with its own first five bytes.
        if reply not in (request[:5], bytes([request[0] | 0x80, _ACCEPTED])):
            raise OutcomeUnknown("The unit's answer does not match the write.")

    async def _ask(self, request: bytes, ctx: Context | None = None, *, urgent: bool = False) -> bytes:
        if self._bus is None:
            raise LinkError.unreachable("The link is not open.")
        unit, timeout_s = self.setup.connection.unit, self._options.timeout_ms / 1000
        reply = await self._bus.ask(
            unit, request, timeout_s, urgent=urgent, before=ctx.checkpoint if ctx else None
        )
        if len(reply) < 2 or (reply[0] & 0x80 and reply[1] == _GATEWAY_SILENT):
            raise LinkError(f"Unit {unit} gave no usable answer.")
        if reply[0] & 0x80 and reply[1] != _ACCEPTED:
            meaning = _EXCEPTIONS.get(reply[1], "the specification has no such code")
            raise DeviceFault(
                f"Unit {unit} answered with exception {reply[1]}: {meaning}.", device_codes=[str(reply[1])]
            )
        return reply
