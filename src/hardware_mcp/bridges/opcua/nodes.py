"""Finding the nodes that protocol.yaml names, and what they take and give."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from asyncua import ua

from hardware_mcp.bridges.opcua.session import Session
from hardware_mcp.bridges.opcua.values import WRITABLE, encode
from hardware_mcp.model.errors import suggest
from hardware_mcp.model.schema import Scalar

_ID = re.compile(r"(?:ns=\d+;|nsu=(?P<uri>[^;]+);)?(?P<rest>[isgb]=.+)", re.DOTALL)
_OBJECTS = ua.NodeId(ua.ObjectIds.ObjectsFolder)
_MAX_SUPERTYPES = 32
_ENUMERATION, _FIRST_ABSTRACT = 29, 24


class Unmapped(Exception):
    """protocol.yaml names something that this server does not have."""


class Variable(NamedTuple):
    name: str
    node: ua.NodeId
    kind: ua.VariantType


class Method(NamedTuple):
    name: str
    owner: ua.NodeId
    node: ua.NodeId
    inputs: dict[str, ua.VariantType]
    outputs: list[str]

    def request(self, arguments: Mapping[str, Scalar | list[Scalar]]) -> ua.CallMethodRequest:
        values = [encode(arguments[key], kind, f"{key} of {self.name}") for key, kind in self.inputs.items()]
        return ua.CallMethodRequest(self.owner, self.node, values)


class Nodes:
    def __init__(self, session: Session, root: str) -> None:
        self._session = session
        self._root = root if _ID.fullmatch(root) else "/" + root.lstrip("/")
        self._children: dict[ua.NodeId, list[ua.ReferenceDescription]] = {}

    async def find(self, name: str, kind: ua.NodeClass | None = None) -> ua.NodeId:
        if match := _ID.fullmatch(name):
            node = await self._by_id(match)
        else:
            node = _OBJECTS if name.startswith("/") else await self.find(self._root)
            for step in filter(None, name.split("/")):
                if (child := await self.child(node, step)) is None:
                    known = [str(each.BrowseName.Name) for each in await self._below(node)]
                    raise Unmapped(f"{name} has no {step}. {suggest(step, known)}")
                node = child
        found = await self._session.value(node, ua.AttributeIds.NodeClass)
        if found is None:
            raise Unmapped(f"There is no node {name}.")
        if kind is not None and found != kind:
            raise Unmapped(f"{name} is no {kind.name.lower()}.")
        return node

    async def child(self, node: ua.NodeId | None, *path: str) -> ua.NodeId | None:
        """A step is a browse name, with its namespace index in front (`2:Speed`) where two are alike."""
        for step in path:
            below = await self._below(node) if node else []
            found = {
                ua.NodeId(each.NodeId.Identifier, each.NodeId.NamespaceIndex)
                for each in below
                if step in (each.BrowseName.Name, each.BrowseName.to_string())
            }
            if len(found) > 1:
                raise Unmapped(f"Several nodes are called {step}. Give its namespace index or its id.")
            node = found.pop() if found else None
        return node

    async def namespace(self, uri: str) -> int:
        known = await self._session.value(ua.NodeId(ua.ObjectIds.Server_NamespaceArray)) or []
        if uri not in known:
            raise Unmapped(f"There is no namespace {uri}.")
        return int(known.index(uri))

    async def variable(self, name: str) -> Variable:
        """One that is to be written."""
        node = await self.find(name, ua.NodeClass.Variable)
        kind = await self._kind(await self._session.value(node, ua.AttributeIds.DataType))
        if kind == ua.VariantType.Variant and (now := (await self._session.read([node]))[0].Value):
            kind = now.VariantType if now.Value is not None else kind
        if kind not in WRITABLE:
            raise Unmapped(f"{name} is of type {kind.name}, which this driver cannot write.")
        return Variable(name, node, kind)

    async def method(self, name: str, arguments: Mapping[str, Scalar | list[Scalar]]) -> Method:
        node = await self.find(name, ua.NodeClass.Method)
        if _ID.fullmatch(name):
            owners = await self._references(node, ua.ObjectIds.HasComponent, inverse=True)
            if len(owners) != 1:
                raise Unmapped(f"{name} does not belong to just one object. Name it by its path.")
            owner: ua.NodeId = ua.NodeId(owners[0].NodeId.Identifier, owners[0].NodeId.NamespaceIndex)
        else:
            owner = await self.find(name.rstrip("/").rpartition("/")[0] or "/" * name.startswith("/"))
        inputs = {str(each.Name): await self._kind(each.DataType) for each in await self.arguments(node)}
        if inputs.keys() != arguments.keys():
            takes, given = (", ".join(each) or "nothing" for each in (inputs, arguments))
            raise Unmapped(f"{name} takes {takes}, but is given {given}.")
        if odd := [key for key, kind in inputs.items() if kind not in WRITABLE]:
            raise Unmapped(f"{name} takes {', '.join(odd)} in a type that this driver cannot write.")
        outputs = [str(each.Name) for each in await self.arguments(node, "OutputArguments")]
        return Method(name, owner, node, inputs, outputs)

    async def arguments(self, method: ua.NodeId, which: str = "InputArguments") -> list[ua.Argument]:
        node = await self.child(method, which)
        return (await self._session.value(node) if node else None) or []

    async def _by_id(self, match: re.Match[str]) -> ua.NodeId:
        text = f"ns={await self.namespace(match['uri'])};{match['rest']}" if match["uri"] else match[0]
        try:
            return ua.NodeId.from_string(text)
        except ua.UaError:
            raise Unmapped(f"{match[0]} is no node id.") from None

    async def _kind(self, data_type: Any) -> ua.VariantType:
        for _ in range(_MAX_SUPERTYPES):
            if data_type is None:
                break
            number = data_type.Identifier
            if data_type.NamespaceIndex == 0 and isinstance(number, int) and number <= _ENUMERATION:
                if number == _ENUMERATION:
                    return ua.VariantType.Int32
                return ua.VariantType(min(number, _FIRST_ABSTRACT))
            above = await self._references(data_type, ua.ObjectIds.HasSubtype, inverse=True)
            data_type = above[0].NodeId if above else None
        return ua.VariantType.Null

    async def _below(self, node: ua.NodeId) -> list[ua.ReferenceDescription]:
        if node not in self._children:
            self._children[node] = await self._references(node, ua.ObjectIds.HierarchicalReferences)
        return self._children[node]

    async def _references(
        self, node: ua.NodeId, kind: int, *, inverse: bool = False
    ) -> list[ua.ReferenceDescription]:
        direction = ua.BrowseDirection.Inverse if inverse else ua.BrowseDirection.Forward
        browse = self._session.client.get_node(node).get_references
        return list(await self._session.ask(lambda: browse(kind, direction)))
