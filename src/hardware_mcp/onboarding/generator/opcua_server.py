"""Browsing an OPC UA server. It writes nothing and calls no method."""

from collections import deque
from pathlib import Path
from typing import Any

from asyncua import Client, ua

from hardware_mcp.bridges.opcua.options import OpcUaConnection
from hardware_mcp.bridges.opcua.security import secure
from hardware_mcp.model.errors import Refused
from hardware_mcp.onboarding.generator.address_space import KINDS, SERVER, Node
from hardware_mcp.onboarding.generator.opcua import PASSED_OVER

MAX_NODES = 20_000
_ANSWER_S = 30
_FACTS = ("EURange", "EngineeringUnits", "InputArguments", "Manufacturer")
_ATTRIBUTES = ("Description", "DataType", "ValueRank", "AccessLevel", "UserAccessLevel")


async def browse(where: OpcUaConnection, lab: Path, part: str | None) -> Node:
    """The Objects folder, with what lies on the path `part` and below it."""
    client = Client(where.url, timeout=_ANSWER_S, watchdog_intervall=_ANSWER_S)
    client.session_timeout = 60_000
    await secure(client, where, lab)
    async with client:
        limit = client.get_node(ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead)
        most = (await limit.read_data_value(raise_on_bad_status=False)).Value
        steps = [step for step in (part or "").split("/") if step]
        return await _Browser(client, most and most.Value).tree(steps)


class _Browser:
    def __init__(self, client: Client, most_reads: int | None) -> None:
        """A server counts each attribute against `most_reads`, where 0 means no limit."""
        self._client, self._most_reads = client, most_reads
        self._kinds: dict[str, str | None] = dict(KINDS)

    async def tree(self, steps: list[str]) -> Node:
        objects = Node("Objects", "Object")
        known: dict[str, Node] = {}
        queue = deque([(objects, self._client.nodes.objects, 0)])
        while queue:
            parent, remote, depth = queue.popleft()
            listed: set[str] = set()
            for each in await remote.get_children_descriptions():
                child = self._client.get_node(ua.NodeId(each.NodeId.Identifier, each.NodeId.NamespaceIndex))
                key, name = child.nodeid.to_string(), each.BrowseName.Name or ""
                if key == SERVER or name in PASSED_OVER:
                    continue
                if depth < len(steps) and name != steps[depth]:
                    parent.children.append(Node(name, "Object"))
                    continue
                if key not in known:
                    known[key] = await self._node(child, name, ua.NodeClass(each.NodeClass).name)
                    queue.append((known[key], child, depth + 1))
                if key not in listed:
                    listed.add(key)
                    parent.children.append(known[key])
                if len(known) > MAX_NODES:
                    message = f"The server has more than {MAX_NODES} nodes."
                    raise Refused("limit_exceeded", message, hint="Name one device's path with --part.")
        return objects

    async def _node(self, remote: Any, name: str, node_class: str) -> Node:
        wanted = [ua.AttributeIds[each] for each in (*_ATTRIBUTES, *["Value"] * (name in _FACTS))]
        size = self._most_reads or len(wanted)
        found = [
            each.Value and each.Value.Value
            for first in range(0, len(wanted), size)
            for each in await remote.read_attributes(wanted[first : first + size])
        ]
        description, data_type, rank, access, own_access, *value = found
        node = Node(name, node_class, _text(description))
        if node_class == "Variable":
            node.kind = await self._kind(data_type, rank)
            node.writable = bool((access or 0) & (own_access or 0) & 2)
            node.value = await self._fact(value[0]) if value else None
        return node

    async def _fact(self, value: Any) -> Any:
        if isinstance(value, ua.Range):
            return value.Low, value.High
        if isinstance(value, list):
            return [
                Node(
                    each.Name,
                    "Argument",
                    _text(each.Description),
                    await self._kind(each.DataType, each.ValueRank),
                )
                for each in value
                if hasattr(each, "DataType")  # What asyncua decodes is not its own ua.Argument.
            ]
        return value if isinstance(value, str) else _text(getattr(value, "DisplayName", value))

    async def _kind(self, data_type: Any, rank: int | None) -> str | None:
        if data_type is None or rank not in (-1, -2, -3):
            return None
        if (key := data_type.to_string()) not in self._kinds:
            self._kinds[key] = None
            above = await self._client.get_node(data_type).get_referenced_nodes(
                ua.ObjectIds.HasSubtype, ua.BrowseDirection.Inverse
            )
            self._kinds[key] = await self._kind(above[0].nodeid, rank) if above else None
        return self._kinds[key]


def _text(localized: Any) -> str:
    return getattr(localized, "Text", None) or ""
