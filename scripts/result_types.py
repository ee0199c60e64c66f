"""Writes the stub that types the SDK's results, from the OpenAPI document. `scripts.reference` runs it."""

import json
import keyword
import re
from collections import defaultdict

PATH = "src/hardware_mcp/client/result_types.pyi"
WITH_ATTRIBUTES = (
    *("ActionRecord", "DeviceReadings", "EventPage", "StopReport"),
    *("DeviceList", "DeviceDetails", "ActionHistory", "PropertyHistory"),
)
"""What the SDK's named methods give. A TypedDict has no attributes, so these and all that they hold are
classes that declare each key twice."""
OPEN = ("Approval", "CalibrationLine", "ResultRow", "Suggestion")
"""An assay or a kind of approval adds keys of its own to these, so no key is taken for wrong."""
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
RESULT = {"bench": "NotRequired[str]", "unreached": "NotRequired[list[UnreachedBench]]"}
HEADER = """\
# Generated from the operations' result types by `python run.py docs`. Do not edit.
# mypy: disable-error-code="override, performance-limit"
# ruff: noqa
# fmt: off
from collections.abc import Callable, Coroutine
from typing import Any, Literal, NotRequired, Protocol, TypeAlias, TypedDict, TypeVar, overload

from hardware_mcp.client.record import Record

_T = TypeVar("_T")
_Later: TypeAlias = Coroutine[Any, Any, _T]

def typed_by_operation(method: Callable[..., object]) -> TypedCall: ...
def async_typed_by_operation(method: Callable[..., object]) -> AsyncTypedCall: ...

class _ByName(dict[str, _T]):
    def __getattr__(self, name: str) -> _T: ...
"""


def literal(values):
    spelt = [json.dumps(each) if isinstance(each, str) else repr(each) for each in values]
    return f"Literal[{', '.join(spelt)}]"


def union(types):
    """A value that may be a number or a text is Any: the user knows which it is, and computes with it."""
    types = list(dict.fromkeys(types))
    if "Any" in types or {"float", "str"} <= set(types):
        return "Any"
    return " | ".join(each for each in types if not (each == "int" and "float" in types))


def references(node):
    return re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(node))


def class_name(key):
    """Pydantic gives the whole path of a name that two modules use."""
    *modules, name = re.sub(r"-(In|Out)put$", "", key).split("__")
    return re.sub(r"[\W_]", "", "".join(each.title() for each in modules[1:]) + name)


def is_name(key):
    return key.isidentifier() and not keyword.iskeyword(key)


class Stub:
    def __init__(self, document):
        self.schemas = document["components"]["schemas"]
        self.with_attributes = self.reached_from(WITH_ATTRIBUTES)
        self.typed_dicts = {"_Result": RESULT}
        self.others = {}
        """The lines of each definition that is not a TypedDict."""

    def reached_from(self, keys):
        found, pending = set(), list(keys)
        while pending:
            if (key := pending.pop()) not in found:
                found.add(key)
                pending += references(self.schemas[key])
        return found

    def annotation(self, node, mapping="dict[str, {}]"):
        if "$ref" in node:
            return class_name(node["$ref"].rpartition("/")[2])
        if alternatives := node.get("anyOf") or node.get("oneOf"):
            return union(self.annotation(each, mapping) for each in alternatives)
        if "enum" in node or "const" in node:
            return literal(node.get("enum") or [node["const"]])
        if node.get("type") == "array":
            items = node.get("prefixItems") or [node.get("items", {})]
            return f"list[{union(self.annotation(each, mapping) for each in items)}]"
        if node.get("type") == "object":
            values = [*node.get("patternProperties", {}).values(), node.get("additionalProperties")]
            value = self.annotation(values[0], mapping) if isinstance(values[0], dict) else "Any"
            return "Record" if value == "Any" else mapping.format(value)
        return SCALARS.get(node.get("type"), "Any")

    def define(self, name, keys):
        """One type for these schemas. A call's arguments decide which comes, so it has the keys of all."""
        nodes = [self.schemas[key] for key in keys]
        if "properties" not in nodes[0]:
            self.others[name] = [f"{name}: TypeAlias = {self.annotation(nodes[0])}"]
            return
        has_attributes = not self.with_attributes.isdisjoint(keys)
        mapping, types = "_ByName[{}]" if has_attributes else "dict[str, {}]", {}
        for key, each in (item for node in nodes for item in node["properties"].items()):
            text = self.annotation(each, mapping)
            types[key] = text if types.get(key, text) == text else "Any"
        if name in OPEN:
            self.others[name] = [f"class {name}(Record):", *attributes(types)]
        elif has_attributes:
            self.others[name] = [f"class {name}(dict[str, Any]):", *attributes(types), *subscripts(types)]
        else:
            required = {key for node in nodes for key in node.get("required", ())}
            self.typed_dicts[name] = {
                key: text if key in required else f"NotRequired[{text}]" for key, text in types.items()
            }

    def typed_dict(self, name):
        """To be short, it extends the largest other one whose keys it has."""
        types = self.typed_dicts[name]
        if not all(map(is_name, types)):
            entries = ", ".join(f"{json.dumps(key)}: {text}" for key, text in types.items())
            return [f'{name} = TypedDict("{name}", {{{entries}}})']
        bases = {
            other: inherited
            for other, inherited in self.typed_dicts.items()
            if inherited.items() < types.items() and (other == "_Result" or len(inherited) > 4)
        }
        base = max(bases, key=lambda other: len(bases[other]), default="TypedDict")
        own = [f"    {key}: {text}" for key, text in types.items() if key not in bases.get(base, ())]
        return [f"class {name}({base}):", *(own or ["    pass"])]

    def lines(self):
        for name in sorted([*self.typed_dicts, *self.others]):
            yield from self.others.get(name) or self.typed_dict(name)


def attributes(types):
    return [f"    {key}: {text}" for key, text in types.items() if is_name(key) and not hasattr(dict, key)]


def by_type(types):
    """The names of each type, as one literal."""
    names = defaultdict(list)
    for name, text in types.items():
        names[text].append(name)
    return {literal(each): text for text, each in names.items()}


def subscripts(types):
    overloads = by_type(types)
    for keys, text in overloads.items():
        yield from ["    @overload"] * (len(overloads) > 1)
        yield f"    def __getitem__(self, key: {keys}) -> {text}: ..."


def call_protocol(name, results, returns):
    """An operation that the stub does not know, as a later daemon may have, gives Any."""
    yield f"class {name}(Protocol):"
    for names, result in (by_type(results) | {"str": "Any"}).items():
        signature = f"(self, operation: {names}, /, **params: object) -> {returns.format(result)}"
        yield from ["    @overload", f"    def __call__{signature}: ..."]


def generate(document, operations):
    stub, results = Stub(document), {}
    for operation in operations:
        response = document["paths"][f"/api/{operation}"]["post"]["responses"]["200"]
        node = response["content"]["application/json"]["schema"]
        keys = references(node)
        if len(keys) > 1:
            results[operation] = f"Any{operation.title().replace('_', '')}Result"
            stub.define(results[operation], keys)
        else:
            results[operation] = stub.annotation(node)
        for key in sorted(stub.reached_from(keys)):
            stub.define(class_name(key), [key])
    calls = [
        *call_protocol("TypedCall", results, "{}"),
        *call_protocol("AsyncTypedCall", results, "_Later[{}]"),
    ]
    return HEADER + "\n".join([*stub.lines(), *calls]) + "\n"
