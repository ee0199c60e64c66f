"""The public surface, a name to a line. `python -m tests.released.surface` adds the new to surface.txt."""

import asyncio
import importlib
import inspect
import json
import tempfile
from importlib.metadata import entry_points
from pathlib import Path

from hardware_mcp.catalog import folders
from hardware_mcp.cli import app
from hardware_mcp.client import lab as sdk
from hardware_mcp.daemon.wiring import initialise, open_service
from hardware_mcp.transport.http.api import openapi

FILE = Path(__file__).with_name("surface.txt")
SCHEMAS = Path(__file__).parents[2] / "schemas"


def released():
    return set(FILE.read_text(encoding="utf-8").splitlines())


def current():
    return {*_commands(), *asyncio.run(_operations()), *_python(), *_schemas(), *_extensions()}


def _commands():
    for first in app.COMMANDS:
        for name, command in app._load(first).items():
            yield f"command {name}"
            positional = [names[0] for names, _ in command.arguments if not names[0].startswith("-")]
            yield from (f"command {name}: {place}. {each}" for place, each in enumerate(positional, 1))
            for names, options in command.arguments:
                yield from (f"command {name}: {each}" for each in names if each.startswith("-"))
                yield from (f"command {name}: {names[0]} {each}" for each in options.get("choices") or ())


async def _operations():
    with tempfile.TemporaryDirectory() as folder:
        initialise(Path(folder))
        async with open_service(Path(folder)) as service:
            operations = list(service.operations.values())
    paths = openapi(operations)["paths"]
    lines = [f"route {method.upper()} {path}" for path, methods in paths.items() for method in methods]
    for each in operations:
        lines += [f"tool {each.name}"] if each.tool else []
        lines += [f"operation {each.name}: for the role {each.role}"]
        for name, field in each.request.model_fields.items():
            lines += [f"operation {each.name}: {name}{'' if field.is_required() else '?'}"]
    return lines


def _python():
    public = {f"Lab.{each.__name__}": each for each in (sdk.Device, sdk.Lease)}
    for module in map(importlib.import_module, ("hardware_mcp", "hardware_mcp.driver", "hardware_mcp.sim")):
        public |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for name, value in public.items():
        yield from _callable(name, value)
        if inspect.isclass(value):
            for own in (each for each in value.__mro__ if each.__module__.startswith("hardware_mcp")):
                for member in {*vars(own), *inspect.get_annotations(own)}:
                    if not member.startswith(("_", "model_")):
                        yield from _callable(f"{name}.{member}", getattr(value, member, None))


def _callable(name, value):
    yield f"python {name}"
    if inspect.isfunction(value) or inspect.ismethod(value):
        parameters = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
        for place, each in enumerate(parameters, 1):
            position = f"{place}. " if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
            yield f"python {name}: {position}{each.name}{'' if each.default is each.empty else '?'}"


def _schemas():
    for file in SCHEMAS.glob("*.schema.json"):
        schema = json.loads(file.read_bytes())
        for path in _keys(schema, schema.get("$defs", {}), "", ()):
            yield f"schema {file.name.partition('.')[0]}: {path.removeprefix('.')}"


def _keys(node, definitions, path, within):
    """By their path in a file, since the names of definitions are private."""
    if not isinstance(node, dict):
        return
    if (name := node.get("$ref", "").rpartition("/")[2]) and name in definitions.keys() - within:
        yield from _keys(definitions[name], definitions, path, (*within, name))
    for key, value in node.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from _keys(value, definitions, f"{path}.{key}", within)
    for each in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ()), node.get("then")):
        yield from _keys(each, definitions, path, within)
    for each in (node.get("items"), node.get("additionalProperties")):
        yield from _keys(each, definitions, f"{path}.*", within)
    for pattern, each in node.get("patternProperties", {}).items():
        yield from _keys(each, definitions, f"{path}.*", within) if pattern != "^x-" else ()


def _extensions():
    yield from (f"driver {each.name}" for each in entry_points(group="hardware_mcp.drivers"))
    yield from (f"type {name}" for name in folders.installed_types())


if __name__ == "__main__":
    FILE.write_text("".join(f"{line}\n" for line in sorted(released() | current())), encoding="utf-8")
