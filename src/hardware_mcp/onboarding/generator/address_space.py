"""An OPC UA address space, as much of it as a draft needs, and how a nodeset file gives one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from xml.etree.ElementTree import Element

from hardware_mcp.model.errors import invalid
from hardware_mcp.onboarding.generator.xml_reader import text_of

OBJECTS, SERVER = "i=85", "i=2253"
_BUILT_IN = {
    "boolean": [1],
    "string": [12, 21],
    "number": [10, 11, 26, 290],
    "integer": [*range(2, 10), 27, 28, 29],
}
KINDS = {f"i={number}": kind for kind, numbers in _BUILT_IN.items() for number in numbers}
"""The data types that the driver reads and writes, by node id."""
_NAMED = "Boolean SByte Byte Int16 UInt16 Int32 UInt32 Int64 UInt64 Float Double String"
_ALIASES = {name: f"i={number}" for number, name in enumerate(_NAMED.split(), 1)}
_ALIASES |= {"Organizes": "i=35", "HasSubtype": "i=45", "HasProperty": "i=46", "HasComponent": "i=47"}
_HIERARCHY = ("i=35", "i=46", "i=47", "i=49", "i=17604")
_MAX_SUPERTYPES = 32


@dataclass(eq=False)
class Node:
    name: str
    node_class: str
    """Object, ObjectType, Variable, Method or Argument."""
    description: str = ""
    kind: str | None = None
    """Of a variable or argument that holds one number, boolean or text."""
    writable: bool = False
    value: Any = None
    """Of a variable that describes its parent: a text, a range's two ends, or a method's arguments."""
    children: list["Node"] = field(default_factory=list, repr=False)

    def child(self, name: str) -> "Node | None":
        return next((each for each in self.children if each.name == name), None)

    def fact(self, name: str) -> Any:
        return child.value if (child := self.child(name)) else None


def from_nodeset(nodeset: Element) -> tuple[Node, list[Node]]:
    """The Objects folder, and the object types. The nodesets that this one builds on are not needed."""
    aliases = _ALIASES | {
        str(each.get("Alias")): text_of(each, ".") for each in nodeset.iterfind("Aliases/Alias")
    }
    elements = {each.get("NodeId", ""): each for each in nodeset if each.tag.startswith("UA")}
    below: dict[tuple[str, str], None] = {}
    supertypes: dict[str, str] = {}
    for own, element in elements.items():
        for each in element.iterfind("References/Reference"):
            kind, other = (aliases.get(t, t) for t in (each.get("ReferenceType", ""), text_of(each, ".")))
            parent, child = (other, own) if each.get("IsForward", "").lower() == "false" else (own, other)
            if kind in _HIERARCHY:
                below[parent, child] = None
            elif kind == "i=45":
                supertypes[child] = parent

    @cache
    def kind_of(data_type: str, rank: str) -> str | None:
        data_type = aliases.get(data_type, data_type)
        for _ in range(_MAX_SUPERTYPES):
            data_type = data_type if data_type in KINDS else supertypes.get(data_type, "")
        return KINDS.get(data_type) if rank in ("-1", "-2", "-3") else None

    try:
        nodes = {own: _node(element, kind_of) for own, element in elements.items()}
    except ValueError as error:
        raise invalid(f"The nodeset has a number that is none: {error}.", "Export it again.") from None
    objects = nodes.setdefault(OBJECTS, Node("Objects", "Object"))
    uris = enumerate(nodeset.iterfind("NamespaceUris/Uri"), 1)
    device_sets = {f"ns={n};i=5001" for n, uri in uris if text_of(uri, ".").endswith("/UA/DI/")}
    for parent, child in below:
        if child in nodes and child != SERVER and parent in nodes:
            nodes[parent].children.append(nodes[child])
        elif child in nodes and parent in device_sets:
            objects.children.append(
                nodes.setdefault(parent, Node("DeviceSet", "Object", children=[nodes[child]]))
            )
    return objects, [each for each in nodes.values() if each.node_class == "ObjectType"]


def _node(element: Element, kind_of: Callable[[str, str], str | None]) -> Node:
    index, colon, name = element.get("BrowseName", "").partition(":")
    node = Node(name if colon and index.isdecimal() else index + colon + name, element.tag[2:])
    node.description = text_of(element, "Description")
    node.kind = kind_of(element.get("DataType", ""), element.get("ValueRank", "-1"))
    node.writable = bool(int(element.get("AccessLevel", "1")) & 2)
    if (span := element.find("Value//Range")) is not None:
        node.value = tuple(float(text_of(span, end) or 0) for end in ("Low", "High"))
    elif node.name == "InputArguments":
        node.value = [
            Node(
                text_of(each, "Name"),
                "Argument",
                text_of(each, "Description/Text"),
                kind_of(text_of(each, "DataType/Identifier"), text_of(each, "ValueRank") or "-1"),
            )
            for each in element.iterfind("Value//Argument")
        ]
    else:
        places = ("Value//DisplayName/Text", "Value/LocalizedText/Text", "Value/String")
        node.value = next(filter(None, (text_of(element, each) for each in places)), None)
    return node
