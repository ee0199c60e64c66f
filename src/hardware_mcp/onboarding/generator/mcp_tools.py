"""An MCP server's tool list. No tool is called."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hardware_mcp.bridges.line.values import PYTHON_TYPES
from hardware_mcp.model.errors import Json, invalid
from hardware_mcp.onboarding.generator.draft import Action, Draft, Origin, Property, Value
from hardware_mcp.onboarding.generator.names import free_name, snake, unit_in_name

_BOUNDS = {"minimum": "min", "exclusiveMinimum": "min", "maximum": "max", "exclusiveMaximum": "max"}
_MAX_DEPTH = 4


class _Tool(NamedTuple):
    name: str
    origin: Origin
    inputs: Json
    output: Json
    read_only: bool


def read(listing: Any, source: str) -> Draft:
    """`listing` is the answer to tools/list, its result, or the list in that."""
    for key in ("result", "tools"):
        listing = listing.get(key, listing) if isinstance(listing, dict) else listing
    if not isinstance(listing, list) or not all(isinstance(_part(each).get("name"), str) for each in listing):
        raise invalid(f"{source} is no list of MCP tools.", "Give the JSON that answers tools/list.")
    draft = Draft("mcp", source)
    others = [tool for tool in map(_tool, listing) if not _add_readings(draft, tool)]
    for tool in others:
        _add_write(draft, tool)
    draft.ask_about_reads(
        "the server calls them read-only", [p.get["tool"] for p in draft.properties.values()]
    )
    return draft


def _add_readings(draft: Draft, tool: _Tool) -> bool:
    # One that takes numbers, as a wait for a temperature does, is no mere question.
    if not tool.read_only or tool.inputs.get("required") or tool.inputs.get("properties"):
        return False
    subject = snake(tool.name).removeprefix("get_").removeprefix("read_")
    before = len(draft.properties)
    for path, value in _fields(tool.output, tool.output, (), set()):
        field = subject if path in (("result",), ("value",)) else " ".join(path)
        value.unit = unit_in_name(field)
        get = {"tool": tool.name, "field": ".".join(path)}
        draft.properties[draft.free_name(field, f"{subject} {field}")] = Property(value, tool.origin, get)
    return len(draft.properties) > before


def _fields(
    schema: Json, root: Json, above: tuple[str, ...], within: set[int]
) -> Iterator[tuple[tuple[str, ...], Value]]:
    """`within` has the objects that lie around this one, since a schema may contain itself."""
    if id(members := _part(schema.get("properties"))) in within:
        return
    for key, each in members.items():
        each = _resolved(each, root)
        if "." not in key and (value := _value(each, "")):
            yield (*above, key), Value(value.type, description=value.description)
        elif "." not in key and len(above) < _MAX_DEPTH and len(each.get("properties") or ()) <= 20:
            yield from _fields(each, root, (*above, key), within | {id(members)})


def _add_write(draft: Draft, tool: _Tool) -> None:
    schema, origin = tool.inputs, tool.origin
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    parameters: dict[str, Value] = {}
    arguments: dict[str, str] = {}
    for key, each in _part(schema.get("properties")).items():
        if value := _value(_resolved(each, schema), f"{tool.name}, {key}"):
            value.optional, value.unit = key not in required, unit_in_name(key)
            parameters[name := free_name(parameters, key)] = value
            arguments[key] = f"args.{name}"
        elif key in required:
            draft.left_out.append(f"{tool.name} (its {key} is no number, boolean or text).")
            return
        else:
            draft.left_out.append(f"The argument {key} of {tool.name}.")
    wire = {"tool": tool.name} | ({"arguments": arguments} if arguments else {})
    if len(parameters) == 1 and (target := _setting(draft, tool.name, *parameters.values())):
        target.set, target.set_origin = wire | {"arguments": dict.fromkeys(arguments, "args.value")}, origin
    else:
        draft.actions[draft.free_name(tool.name)] = Action(wire, origin, origin.quote, parameters)


def _setting(draft: Draft, tool: str, value: Value) -> Property | None:
    """Only `set_x` and `get_x` are a pair. A status's `speed` may be the measured one."""
    subject = snake(tool).removeprefix("set_")
    found = [each for each in draft.properties.values() if snake(each.get["tool"]) == f"get_{subject}"]
    if subject == snake(tool) or len(found) != 1 or found[0].value.type != value.type:
        return None
    value.allowed, value.enum, value.default = value.enum, None, None
    found[0].value = value
    return found[0]


def _value(schema: Json, where: str) -> Value | None:
    kind = schema.get("type")
    kinds = [each for each in (kind if isinstance(kind, list) else [kind]) if each != "null"]
    if len(kinds) != 1 or str(kinds[0]) not in PYTHON_TYPES:
        return None
    value = Value(str(kinds[0]), description=str(schema.get("description", "")))
    if type(schema.get("default")) in PYTHON_TYPES[value.type]:
        value.default = schema["default"]
    if isinstance(schema.get("enum"), list):
        value.enum = [each for each in schema["enum"] if type(each) in PYTHON_TYPES[value.type]] or None
    bounds = {key: schema[key] for key in _BOUNDS if type(schema.get(key)) in (int, float) and value.numeric}
    for key, number in bounds.items():
        if abs(number) < 1e300:
            value.bound(_BOUNDS[key], number, exclusive=key.startswith("exclusive"))
    quote = ", ".join(f'"{key}": {number}' for key, number in bounds.items())
    value.origin = Origin(where=f"tool {where}", quote=f"{quote} {value.description}")
    return value


def _resolved(raw: Any, root: Json) -> Json:
    """Without its references and its alternative `null`."""
    schema = _part(raw)
    for _ in range(_MAX_DEPTH):
        options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
        listed = options if isinstance(options, list) else []
        real = [each for each in listed if _part(each).get("type") != "null"]
        if len(real) == 1:
            inner = real[0]
        elif str(schema.get("$ref")).startswith("#/"):
            inner = root
            for step in schema["$ref"].split("/")[1:]:
                inner = _part(inner).get(step)
        else:
            break
        schema = _part(inner) | {
            k: v for k, v in schema.items() if k not in ("anyOf", "oneOf", "allOf", "$ref")
        }
    return schema


def _part(data: Any) -> Json:
    return data if isinstance(data, dict) else {}


def _tool(entry: Any) -> _Tool:
    origin = Origin(where=f"tool {entry['name']}", quote=str(entry.get("description") or ""))
    read_only = _part(entry.get("annotations")).get("readOnlyHint") is True
    return _Tool(
        entry["name"], origin, _part(entry.get("inputSchema")), _part(entry.get("outputSchema")), read_only
    )
