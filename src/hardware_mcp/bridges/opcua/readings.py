"""Reading properties, all at once, and passing on those that the server pushes."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple, cast

from asyncua import ua

from hardware_mcp.bridges.opcua.machines import Machine
from hardware_mcp.bridges.opcua.nodes import Nodes
from hardware_mcp.bridges.opcua.options import Reading
from hardware_mcp.bridges.opcua.session import Listener, Session, content, is_good
from hardware_mcp.bridges.opcua.values import as_text, decode
from hardware_mcp.driver import Value
from hardware_mcp.driver.interface import Reporter

_SERVER_TIME = ua.NodeId(ua.ObjectIds.Server_ServerStatus_CurrentTime)


class _Source(NamedTuple):
    reading: Reading
    nodes: list[ua.NodeId]
    machine: Machine | None = None


class Readings:
    def __init__(self, session: Session, nodes: Nodes) -> None:
        self._session, self._nodes = session, nodes
        self._sources: dict[str, _Source] = {}

    async def add(self, name: str, reading: Reading) -> None:
        if reading.state_of:
            machine = await Machine.find(self._session, self._nodes, reading.state_of)
            self._sources[name] = _Source(reading, machine.shown, machine)
        else:
            node = await self._nodes.find(reading.node or "", ua.NodeClass.Variable)
            self._sources[name] = _Source(reading, [node, _SERVER_TIME] if reading.max_age_ms else [node])

    async def subscribe(self, report: Reporter) -> None:
        def push(name: str, reading: Reading, data: ua.DataValue) -> None:
            # A pushed value comes without the server's time, by which alone its age is known.
            if not reading.max_age_ms or not is_good(data.StatusCode):
                report.readings({name: _meaning(reading, _value(data))})

        listeners: dict[ua.NodeId, list[Listener]] = {}
        for name, source in self._sources.items():
            if source.reading.subscribe:
                listeners.setdefault(source.nodes[0], []).append(partial(push, name, source.reading))
        if listeners:
            await self._session.subscribe(listeners)

    async def read(self, names: Sequence[str]) -> dict[str, Value]:
        sources = [self._sources[name] for name in names]
        wanted = [node for source in sources for node in source.nodes]
        found = iter(await self._session.read(wanted) if wanted else ())
        values = {}
        for name, source in zip(names, sources, strict=True):
            data = [next(found) for _ in source.nodes]
            if source.machine:
                value = await source.machine.state_in(data)
            elif (age_ms := source.reading.max_age_ms) and not _is_fresh(data[0], content(data[1]), age_ms):
                value = None
            else:
                value = _value(data[0])
            values[name] = _meaning(source.reading, value)
        return values


def _value(data: ua.DataValue) -> Any:
    return decode(data.Value) if data.Value and is_good(data.StatusCode) else None


def _is_fresh(data: ua.DataValue, now: datetime | None, max_age_ms: int) -> bool:
    taken = data.SourceTimestamp
    return taken is not None and now is not None and now - taken <= timedelta(milliseconds=max_age_ms)


def _meaning(reading: Reading, value: Any) -> Value:
    if value is None or isinstance(value, list):
        return None
    return reading.map.get(as_text(value)) if reading.map else cast(Value, value)
