"""A Modbus TCP unit that has the registers in this type's protocol.yaml, and no others. It has no physics.

It knows no more than that file, so it shows that the type is consistent, not that it is right.
"""

import asyncio
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from hardware_mcp.sim import Simulator

FUNCTIONS = {"coil": (1, 5, 15), "discrete": (2,), "holding": (3, 6, 16), "input": (4,)}
TABLES = {function: table for table, functions in FUNCTIONS.items() for function in functions}
NO_SUCH_FUNCTION, NO_SUCH_ADDRESS = 1, 2


class FromProtocol(Simulator):
    registers: dict[str, int] = {}
    """By table and address, such as `holding 10`. Each starts as 0."""

    async def start(self) -> Mapping[str, Any]:
        section = YAML(typ="safe").load(Path(__file__).parents[1] / "protocol.yaml")["modbus"]
        self._known = set(_places(section))
        return {"kind": "tcp", "host": "127.0.0.1", "port": await self.serve_tcp(self._serve)}

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                transaction, length, unit = struct.unpack(">IHB", await reader.readexactly(7))
                answer = self._answer(await reader.readexactly(length - 1))
                writer.write(struct.pack(">IHB", transaction, len(answer) + 1, unit) + answer)

    def _answer(self, request: bytes) -> bytes:
        if (function := request[0]) not in TABLES:
            return bytes([function | 0x80, NO_SUCH_FUNCTION])
        address, count = struct.unpack(">HH", request[1:5])
        places = [f"{TABLES[function]} {address + n}" for n in range(1 if function in (5, 6) else count)]
        if not self._known.issuperset(places):
            return bytes([function | 0x80, NO_SUCH_ADDRESS])
        if function <= 4:
            values = [self.registers.get(each, 0) for each in places]
            if function <= 2:
                data = sum(bit << n for n, bit in enumerate(values)).to_bytes((count + 7) // 8, "little")
            else:
                data = struct.pack(f">{count}H", *values)
            return bytes([function, len(data)]) + data
        if function == 15:
            values = [request[6 + n // 8] >> n % 8 & 1 for n in range(count)]
        elif function == 16:
            values = list(struct.unpack(f">{count}H", request[6:]))
        else:
            values = [int(count > 0) if function == 5 else count]
        self.registers |= dict(zip(places, values, strict=True))
        self.received.append(f"{places[0]} = {' '.join(map(str, values))}")
        return request[:5]


def _places(part: Any) -> Iterator[str]:
    if isinstance(part, dict) and isinstance(part.get("address"), int):
        count = part.get("length") or int(part.get("type", "uint16")[-2:]) // 16
        yield from (f"{part.get('table', 'holding')} {part['address'] + n}" for n in range(count))
    elif isinstance(part, dict | list):
        for each in part.values() if isinstance(part, dict) else part:
            yield from _places(each)
