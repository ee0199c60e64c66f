"""State machines, and how LADS (OPC 30500) starts and stops one."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from asyncua import ua

from hardware_mcp.bridges.opcua.nodes import Nodes, Unmapped
from hardware_mcp.bridges.opcua.session import Listener, Session, before_command, content
from hardware_mcp.driver import Context, DeviceFault, LinkError

_MACHINES = ("FunctionalUnitState", "ControlFunctionState", "DeviceState", "CoverState")
_AT_REST = ("Stopped", "Aborted")
POLL_S = 0.05


class ValueHistory:
    """The values that a server has pushed for some nodes, from the one that each had at first."""

    def __init__(self, nodes: Iterable[ua.NodeId]) -> None:
        self._values: dict[ua.NodeId, list[Any]] = {node: [] for node in nodes}
        self.listeners: dict[ua.NodeId, list[Listener]] = {
            node: [partial(self._add, node)] for node in self._values
        }

    def is_open(self) -> bool:
        return all(self._values.values())

    def is_back(self, node: ua.NodeId) -> bool:
        """Whether it has left its first value and returned to it."""
        return bool(self.changes(node)) and self._values[node][-1] == self._values[node][0]

    def changes(self, node: ua.NodeId | None) -> list[Any]:
        return self._values.get(node, [])[1:]

    def _add(self, node: ua.NodeId, data: ua.DataValue) -> None:
        if [value := content(data)] != self._values[node][-1:]:
            self._values[node].append(value)


class Machine:
    def __init__(self, session: Session, name: str, node: ua.NodeId, shown: list[ua.NodeId]) -> None:
        self.name, self.node = name, node
        self.shown = shown
        """CurrentState and, if it has one, its Id."""
        self.methods: dict[str, ua.CallMethodRequest] = {}
        self._session = session
        self._names: dict[ua.NodeId, str | None] = {}

    @classmethod
    async def at(cls, session: Session, nodes: Nodes, name: str, owner: ua.NodeId) -> "Machine | None":
        for path in [(), *((each,) for each in _MACHINES)]:
            node = await nodes.child(owner, *path)
            if node and (current := await nodes.child(node, "CurrentState")):
                return cls(session, name, node, [*filter(None, [current, await nodes.child(current, "Id")])])
        return None

    @classmethod
    async def find(cls, session: Session, nodes: Nodes, name: str, *methods: str) -> "Machine":
        machine = await cls.at(session, nodes, name, await nodes.find(name))
        if machine is None:
            raise Unmapped(f"{name} has no state machine.")
        for each in methods:
            if (method := await nodes.child(machine.node, each)) is None:
                raise Unmapped(f"{name} has no method {each}.")
            # A unit's Start takes a list of properties, and a function's takes nothing.
            empty = ua.Variant([], ua.VariantType.ExtensionObject, is_array=True)
            arguments = [empty for _ in await nodes.arguments(method)]
            machine.methods[each] = ua.CallMethodRequest(machine.node, method, arguments)
        return machine

    async def state(self) -> str | None:
        return await self.state_in(await self._session.read(self.shown))

    async def state_in(self, shown: list[ua.DataValue]) -> str | None:
        """The Id comes first, since the text may be in the instrument's own language."""
        text, node = content(shown[0]), content(shown[-1])
        if not isinstance(text, ua.LocalizedText):
            return None
        return await self._name(node) or await self._name(text)

    async def passed(self, history: ValueHistory) -> set[str]:
        """The states that it has entered."""
        names = [await self._name(each) for node in self.shown for each in history.changes(node)]
        return set(filter(None, names))

    async def _name(self, shown: object) -> str | None:
        if isinstance(shown, ua.LocalizedText):
            text: str | None = shown.Text
            return text
        if not isinstance(shown, ua.NodeId) or shown.is_null():
            return None
        if shown not in self._names:
            name = await self._session.value(shown, ua.AttributeIds.BrowseName)
            self._names[shown] = name and name.Name
        return self._names[shown]

    async def call(self, method: str, ctx: Context | None = None) -> None:
        await self._session.call(self.methods[method], f"{method} of {self.name}", ctx)

    async def switch(self, on: bool, ctx: Context) -> None:
        """A machine rejects a transition to the state that it is in."""
        wanted = ("Running",) if on else _AT_REST
        with before_command():
            if (state := await self.state()) in wanted:
                return
        if on or state != "Stopping":
            await self.call("Start" if on else "Stop", ctx)
        if await self.reach(*wanted, "Aborted") not in wanted:
            raise aborted(self.name)

    async def stop(self) -> None:
        try:
            await self.call("Stop")
        except DeviceFault:
            if await self.state() not in (*_AT_REST, "Stopping", "Aborting", "Clearing"):
                raise
        await self.reach(*_AT_REST)

    async def reach(self, *states: str) -> str | None:
        while (state := await self.state_after_command()) not in states:
            await asyncio.sleep(POLL_S)
        return state

    async def state_after_command(self) -> str | None:
        try:
            return await self.state()
        except LinkError as error:
            error.sent = True
            if error.lost:
                raise
            return None


def aborted(name: str) -> DeviceFault:
    hint = "Find the cause at the instrument. Its state machine's Clear method makes it ready again."
    return DeviceFault(f"{name} was aborted.", hint=hint, device_codes=["Aborted"])
