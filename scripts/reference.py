"""Writes docs/reference/, schemas/ and the SDK's result types from the code. `python run.py docs` runs it."""

import argparse
import ast
import inspect
import itertools
import json
import re
from importlib import import_module
from pathlib import Path

from ruamel.yaml import YAML

from hardware_mcp.api.operation import declared_operations
from hardware_mcp.catalog import classes, drivers, schemas
from hardware_mcp.cli import registry
from hardware_mcp.client import lab as sdk
from hardware_mcp.model.shipped_labware import shipped_kinds
from hardware_mcp.plans.schema import operations as plan_operations
from hardware_mcp.plans.schema import plan_schema
from hardware_mcp.sim import LineSimulator
from hardware_mcp.transport.http.openapi import openapi
from scripts import result_types

ROOT = Path(__file__).resolve().parents[1]
TYPES = ROOT / "src" / "hardware_mcp" / "types"
NOTICE = "<!-- Generated from the code by `python run.py docs`. Do not edit. -->"
LAB_FILES = {
    "lab": "lab.yaml",
    "type": "type.md",
    "capabilities": "capabilities.yaml",
    "safety": "safety.yaml",
    "instance": "instance.md",
    "relations": "relations.yaml",
    "class": "Classes/NAME.yaml",
}
TYPE_WORDS = {"string": "text", "array": "list", "object": "mapping"}
LONGEST_NAME, MOST_NAMES = 128, 1000
NAMES = f"A *name* is a text of up to {LONGEST_NAME} characters, and *names* a list of up to {MOST_NAMES:,}."
PYTHON_MODULES = ("hardware_mcp", "hardware_mcp.driver", "hardware_mcp.sim", "hardware_mcp.plugin")
PLUGIN_BASICS = (
    *("PlanStep", "Operation", "LabwareOperation", "PlanBuilder", "invalid", "quantity"),
    *("AnalysisMethod", "Measurement", "Analysis", "FittedParameter", "AnalysedSample"),
    *("Celsius", "Label", "Labels", "Microlitres", "Milligrams", "Nanometres", "Rpm", "Seconds", "Wells"),
)
"""Enough for a step and an analysis. An assay's author reads the rest in the code."""
CONSTRUCTED = ("DeviceFault", "Link", "LinkError", "Refused", "RemoteSimulator")
"""The classes whose constructors users call."""
KEYS_ELSEWHERE = {"Connection": "drivers.md#every-driver", "PlanStep": "plans.md#keys-of-every-step"}
"""The classes whose fields are keys of a file."""


# Markdown


def code(*names):
    return ", ".join(f"`{name}`" for name in names)


def prose(text):
    """One line, in which a placeholder such as <id> is not taken for HTML."""
    return re.sub(r"(`[^`]*`)|<", lambda match: match[1] or "&lt;", " ".join((text or "").split()))


def table(headings, rows):
    """Leaves out the columns that are empty."""
    rows = [[prose(str(cell)).replace("|", r"\|") for cell in row] for row in rows]
    used = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join("| " + " | ".join(line[index] for index in used) + " |" for line in lines)


def bullets(entries):
    """Of names with their descriptions. Those with the same one share a bullet, and those with none lead."""
    names = {"": []}
    for name, description in entries:
        names.setdefault(prose(description), []).append(name)
    lines = [": ".join(filter(None, [", ".join(each), about])) for about, each in names.items() if each]
    return "\n".join(f"- {line}" for line in lines)


def link(name, page=""):
    return f"[`{name}`]({page}#{re.sub(r'[./]', '', name.lower())})"


# JSON Schema


class Schema:
    """A JSON Schema or an OpenAPI document. `links` is the page on which named types stand, if any does."""

    def __init__(self, document, links=None):
        self.document = document
        self.links = links
        self.section = ""
        self.listed = {}
        """The section of the page in which each group of keys first stood."""

    def resolve(self, node):
        if "$ref" not in node:
            return node
        target = self.document
        for part in node["$ref"].split("/")[1:]:
            target = target[part]
        return self.resolve(target) | {key: value for key, value in node.items() if key != "$ref"}

    def alternatives(self, node):
        node = self.resolve(node)
        return [] if "properties" in node else node.get("anyOf") or node.get("oneOf") or []

    def element(self, node):
        """What a list or a mapping by name holds."""
        patterns = [each for key, each in node.get("patternProperties", {}).items() if key != "^x-"]
        candidates = (node.get("items"), node.get("additionalProperties"), *patterns)
        return next((each for each in candidates if each and isinstance(each, dict)), None)

    def value(self, node, depth=0):
        name, node = node.get("$ref", "").rpartition("/")[2], self.resolve(node)
        if alternatives := self.alternatives(node):
            values = [self.value(each, depth) for each in alternatives if each.get("type") != "null"]
            values = dict.fromkeys(values)
            return "value" if {"boolean", "number", "text"} <= values.keys() else " or ".join(values)
        if self.links is not None and name and ("enum" in node or "properties" in node):
            return link(name, self.links)
        if "enum" in node or "const" in node:
            return " / ".join(literal(each) for each in node.get("enum") or [node["const"]])
        if "properties" in node:
            return "secret" if list(node["properties"]) == ["secret_ref"] else "keys"
        kind = node.get("type", "any")
        kind = " or ".join(
            TYPE_WORDS.get(each, each) for each in (kind if isinstance(kind, list) else [kind])
        )
        element = self.element(node)
        if element and kind == "list" and self.value(element, depth + 1) == "name":
            return "names" if node.get("maxItems") == MOST_NAMES else f"list{bounds(node)} of names"
        if node.get("maxLength") == LONGEST_NAME:
            return "name"
        if element and depth < 2 and self.value(element, depth + 1) != "any":
            return f"{kind}{bounds(node)} of {self.value(element, depth + 1)}"
        return kind + bounds(node)

    def objects(self, node, seen=()):
        """The objects with keys of their own that a value can be or hold."""
        if node.get("$ref") in seen:
            return
        seen = (*seen, node["$ref"]) if "$ref" in node else seen
        resolved = self.resolve(node)
        if "properties" in resolved:
            yield node
            return
        for inner in filter(None, [*self.alternatives(node), self.element(resolved)]):
            yield from self.objects(inner, seen)

    def keys(self, node, skip=(), parent=""):
        """Each key at any depth, as its parent's name and its entry."""
        node = self.resolve(node)
        own = {key: each for key, each in node.get("properties", {}).items() if key not in skip}
        for key, each in own.items():
            resolved = self.resolve(each)
            default = resolved.get("default")
            notes = [self.value(each)]
            if key in node.get("required", ()):
                notes.append("required")
            elif default not in (None, "", [], {}):
                notes.append(f"default {literal(default)}")
            if parent or notes != ["keys"] or "description" in resolved:
                yield parent, prose(f"{code(key)}: {', '.join(notes)}. {resolved.get('description', '')}")
        for key, each in own.items():
            for inner in self.objects(each):
                if self.value(inner) == "keys":
                    yield from self.keys(inner, skip, key)

    def listing(self, node, skip=()):
        """A key that means the same in several places stands once, and so does a group of keys."""
        places, groups = {}, {}
        for parent, entry in self.keys(node, skip):
            places.setdefault((bool(parent), entry), {})[parent] = None
        for (_, entry), parents in places.items():
            groups.setdefault(code(*filter(None, parents)), []).append(entry)
        for parents, entries in groups.items():
            first = self.listed.setdefault(tuple(entries), self.section)
            if parents and len(entries) > 2 and first != self.section:
                yield f"Under {parents}: as in {link(first)}."
                continue
            yield parents and f"Under {parents}:"
            yield "\n".join(f"- {entry}" for entry in entries)

    def heading(self, name):
        self.section = name
        return f"## {name}"


def literal(value):
    plain = isinstance(value, str) and value.isprintable()
    return code(value if plain else json.dumps(value, ensure_ascii=False))


def bounds(node):
    low, high = node.get("minimum"), node.get("maximum")
    if high is not None:
        return f" (up to {high:,})" if low is None else f" ({low:,} to {high:,})"
    if "maxLength" in node:
        return f" (up to {node['maxLength']:,} characters)"
    most = node.get("maxItems") or node.get("maxProperties")
    if most is None:
        return ""
    return f" ({most} entries)" if most == node.get("minItems") else f" (up to {most:,})"


# The pages


def commands_page():
    yield "# Commands"
    yield (
        "Every command also takes `--lab DIR` (a folder or a URL; by default `HWMCP_LAB`, or else the "
        "nearest lab at or above the current folder), `--agent NAME` (by default `HWMCP_AGENT`, or else the "
        "system's user) and `--json`. [Operate and script](../scripting.md) explains tokens and exit codes."
    )
    yield " · ".join(link(word) for word in registry.modules_by_word())
    for word in registry.modules_by_word():
        yield f"## {word}"
        explained = []
        for command in registry.load(word).values():
            arguments = [(usage(names, options), options) for names, options in command.arguments]
            words = [text if is_required(text, options) else f"[{text}]" for text, options in arguments]
            yield code(" ".join(["hwmcp", command.name, *words]))
            yield prose(command.run.__doc__)
            helps = [(text, options["help"]) for text, options in arguments if "help" in options]
            helps = [each for each in helps if each not in explained]
            explained += helps
            yield bullets([(code(text), help_.replace("%%", "%")) for text, help_ in helps])


def usage(names, options):
    value = "|".join(options.get("choices") or ()) or options.get("metavar") or names[-1].lstrip("-").upper()
    value += "..." if options.get("nargs") in ("*", "+") else ""
    if not names[0].startswith("-"):
        return value
    takes_value = options.get("action") not in ("store_true", "store_false", argparse.BooleanOptionalAction)
    return "|".join(names) + (f" {value}" if takes_value else "")


def is_required(text, options):
    return options.get("required") if text.startswith("-") else options.get("nargs") not in ("?", "*")


def user_operations():
    """Without those by which a gateway and its benches talk to each other."""
    return {
        name: each
        for name, each in sorted(declared_operations().items())
        if ".operations.bench." not in each.handler.__module__
    }


def body(part):
    return part["content"]["application/json"]["schema"]


def operation_section(document, name, operation, results_page):
    post = document["paths"][f"/api/{name}"]["post"]
    result = Schema(document, links=results_page).value(body(post["responses"]["200"]))
    yield prose(operation.request.__doc__)
    yield f"Role: `{operation.role}`. Result: {result}."
    yield from Schema(document).listing(body(post["requestBody"]))


def tools_page():
    document, tools = openapi(), {name: each for name, each in user_operations().items() if each.tool}
    yield "# MCP tools"
    yield f"[Connect an agent](../agents.md) explains roles, resources and limits. {NAMES}"
    yield " · ".join(map(link, tools))
    for name, tool in tools.items():
        yield f"## {name}"
        yield from operation_section(document, name, tool, "http-api.md")


def http_page():
    document, others = openapi(), {name: each for name, each in user_operations().items() if not each.tool}
    yield "# HTTP API"
    yield (
        "Each operation is `POST /api/{operation}` with a JSON object, or `lab.call(operation, ...)` in "
        "Python. Files also go in by `POST /artifacts?name=N&media_type=T` and out by `GET /artifacts/{id}`. "
        "[Operate and script](../scripting.md#over-http) explains tokens and status codes."
    )
    yield "## Operations"
    yield f"Each [MCP tool](tools.md) is an operation, and these are the others. {NAMES}"
    yield " · ".join(map(link, others))
    for name, operation in others.items():
        yield f"### {name}"
        yield from operation_section(document, name, operation, "")
    yield "## Results"
    yield (
        "At a gateway, a result can also name its `bench`, and list under `unreached` the benches that gave "
        "no answer. A key that does not apply may be missing."
    )
    yield from result_sections(document)


def result_sections(document):
    """A result that has all the keys of another lists only its further ones, unless it is much used."""
    results, stub = Schema(document, links=""), result_types.Stub(document)
    answers = [document["paths"][f"/api/{name}"]["post"]["responses"]["200"] for name in user_operations()]
    nodes = {name: stub.schemas[name] for name in sorted(stub.reached_from(result_types.references(answers)))}
    keys = {name: list(result_keys(results, node)) for name, node in nodes.items() if "properties" in node}
    for name, node in nodes.items():
        if "enum" in node:
            yield f"### {name}"
            yield results.value(node)
        elif name in keys:
            bases = [other for other in keys if len(keys[other]) > 3 and set(keys[other]) < set(keys[name])]
            base = max(bases, key=lambda other: len(keys[other]), default=None)
            if name in result_types.WITH_ATTRIBUTES:
                base = None
            yield f"### {name}"
            yield prose(
                node.get("description", "") + (f" It has the keys of {link(base)}, and:" if base else "")
            )
            yield bullets([each for each in keys[name] if each not in keys.get(base, ())])


def result_keys(results, node):
    """A key's value is shown only if it is another result or one of a few words."""
    for key, each in node["properties"].items():
        if key in ("bench", "unreached") and key not in node.get("required", ()):
            continue
        value = results.value(each)
        yield f"`{key}` ({value})" if "`" in value else f"`{key}`", each.get("description")


def lab_files_page():
    published = schemas.generate()
    yield "# Keys of the lab's files"
    yield (
        "[Add an instrument](../add-an-instrument.md#rules-for-the-labs-files) has the rules for all files, "
        "and [Drivers' options](drivers.md) the keys of `protocol.yaml` and `connection.yaml`. In a Markdown "
        "file, the keys stand between two lines of `---` at the top. Every file may have `format: 1`. "
        "A *value* is a number, a boolean or a text, and a *secret* is written `{secret_ref: ...}`."
    )
    yield " · ".join(map(link, LAB_FILES.values()))
    schema = Schema({})
    for name, file in LAB_FILES.items():
        schema.document = published[f"{name}.schema.json"]
        yield schema.heading(file)
        yield from schema.listing(schema.document, skip=["format"])


def drivers_page():
    schema, names = Schema(schemas.generate()["protocol.schema.json"]), sorted(drivers.installed())
    definitions, sections = schema.document["$defs"], schema.document["properties"]
    connections = {name: definitions[drivers.find(name).connection.__name__] for name in names}
    first = connections["line"]["properties"]
    shared = [key for key in first if all(key in each["properties"] for each in connections.values())]
    address = [key for key in first if key not in shared]
    completion = ["until", "stable_ms", "lag_ms"]
    yield "# Drivers' options"
    yield (
        "`protocol.yaml` names its `driver`, and has a section of that name. Under `get`, `set` and "
        "`actions`, each entry has the name of a property or an action. A type can give defaults for "
        "`connection.yaml` under `transport`. [Add an instrument](../add-an-instrument.md) leads to examples."
    )
    yield " · ".join(map(link, names))
    yield "## Every driver"
    yield "In `protocol.yaml`:"
    yield from schema.listing(schema.document, skip=["format", "transport", *names])
    yield "In an entry under `set` or `actions`, and in `halt`:"
    keys = definitions["Writes"]["properties"]
    yield from schema.listing({"properties": {key: keys[key] for key in completion}})
    yield "In `connection.yaml`:"
    yield from schema.listing(connections["line"], skip=["format", *address])
    yield "## A serial or TCP address"
    yield from schema.listing(connections["line"], skip=shared)
    for name in names:
        section, connection = schema.resolve(sections[name]), connections[name]
        has_address = set(address) <= set(connection["properties"])
        yield schema.heading(name)
        yield prose(section.get("description"))
        yield from schema.listing(section, skip=completion)
        own = list(schema.listing(connection, shared + address * has_address))
        takes = ["[a serial or TCP address](#a-serial-or-tcp-address)"] * has_address + ["these keys"] * bool(
            own
        )
        yield f"`connection.yaml` takes {' and '.join(takes)}{':' if own else '.'}"
        yield from own


def plans_page():
    schema = Schema(plan_schema())
    step = schema.document["properties"]["operation_sequence"]["items"]
    classes = {each.name: each.classes for each in plan_operations(())}
    kinds = {each["properties"]["step"]["const"]: each for each in step["oneOf"]}
    yield "# Plans"
    yield (
        "[Run experiments](../experiments.md) explains plans, and `hwmcp plan schema` prints their JSON "
        "Schema. A plan's steps stand under `operation_sequence` and `cleanup`."
    )
    yield " · ".join(map(link, kinds))
    yield "## The plan's keys"
    yield prose(schema.document["description"])
    yield from schema.listing(schema.document, skip=["format", "operation_sequence", "cleanup"])
    yield "## Keys of every step"
    yield "A step that needs a class of device also takes `device` and `args`."
    extra = {key: {"$ref": f"#/$defs/{key}"} for key in ("device", "args")}
    yield from schema.listing({"properties": step["properties"] | extra})
    for name, kind in kinds.items():
        needs = classes.get(name)
        own = {
            key: each for key, each in kind["properties"].items() if key != "step" and each != extra.get(key)
        }
        yield f"## {name}"
        yield prose(kind["description"]) + (
            f" It needs the class {' or '.join(map(code, needs))}." if needs else ""
        )
        yield from schema.listing(kind | {"properties": own})


def python_page():
    yield "# Python"
    yield (
        "These names are public, and the rest of the package is private. See "
        "[Operate and script](../scripting.md#in-python), [Write a driver in Python](../python-drivers.md), "
        "[Simulate and test](../simulation.md) and [Extend it](../extend.md)."
    )
    for module in map(import_module, PYTHON_MODULES):
        public = {name: getattr(module, name) for name in module.__all__}
        if module.__name__ == "hardware_mcp":
            public = {"Lab": sdk.Lab, "Device": sdk.Device, "Lease": sdk.Lease} | public
        yield f"## {module.__name__}"
        if module.__name__ == "hardware_mcp.plugin":
            public = {name: public[name] for name in PLUGIN_BASICS}
            yield "Its other names serve whole assays, and may still change from one release to the next."
        elsewhere = set() if module.__name__ == "hardware_mcp" else set(import_module("hardware_mcp").__all__)
        defined = {n: v for n, v in public.items() if n not in elsewhere and is_defined_here(v)}
        yield (
            f"It also exports {code(*others)}." if (others := [n for n in public if n not in defined]) else ""
        )
        for name, value in defined.items():
            node = parse(value)
            yield f"### {name}"
            yield "" if inspect.isclass(value) else code(signature(node))
            yield prose(ast.get_docstring(node))
            if name in KEYS_ELSEWHERE:
                yield f"It has [these keys]({KEYS_ELSEWHERE[name]}) as attributes, and:"
            if inspect.isclass(value) and name != "AsyncLab":
                yield bullets(members(value, set(defined.values())))


def is_defined_here(value):
    return (inspect.isclass(value) or inspect.isfunction(value)) and value.__module__.startswith(
        "hardware_mcp"
    )


def parse(value):
    return ast.parse(inspect.cleandoc("\n" + inspect.getsource(value))).body[0]


def signature(function):
    """Without annotations, but with the type of the result."""
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    arguments = re.sub(r"^(self|cls)(, /)?(, )?", "", ast.unparse(function.args))
    is_property = any("property" in ast.unparse(each) for each in function.decorator_list)
    result = ast.unparse(function.returns).strip("'") if function.returns else "None"
    text = function.name if is_property else f"{function.name}({arguments})"
    text += "" if result == "None" else f" -> {result}"
    return f"async {text}" if isinstance(function, ast.AsyncFunctionDef) else text


def members(cls, documented):
    """A class's public attributes and methods, with those of the bases that have no entry of their own."""
    found, keys = {}, cls.model_fields if cls.__name__ in KEYS_ELSEWHERE else ()
    for base in itertools.takewhile(lambda base: base is cls or base not in documented, cls.__mro__):
        statements = parse(base).body if is_defined_here(base) else []
        for node, following in itertools.pairwise([*statements, None]):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                text = signature(node).replace("__init__", cls.__name__)
                name = cls.__name__ if node.name == "__init__" and cls.__name__ in CONSTRUCTED else node.name
                found[name] = found.get(name) or (text, ast.get_docstring(node))
            elif isinstance(node, ast.AnnAssign) and node.target.id not in keys:
                is_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
                found.setdefault(node.target.id, (node.target.id, following.value.value if is_text else ""))
    return [
        (code(text), about)
        for name, (text, about) in found.items()
        if not name.startswith(("_", "model_", "to_json"))
    ]


def catalog_page():
    yaml = YAML(typ="safe")
    cards = {file.parent.name: file for file in sorted(TYPES.glob("*/type.md"))}
    yield "# What comes with the package"
    yield "## Types"
    yield "`hwmcp describe` gives a device's parameters and limits. The faults are those of its simulator."
    rows = []
    for name, file in cards.items():
        card = yaml.load(file.read_text(encoding="utf-8").split("---")[1])
        source = ast.parse((file.parent / "simulation" / "simulator.py").read_text(encoding="utf-8"))
        actions = yaml.load(file.with_name("capabilities.yaml")).get("actions", {})
        shown = "[See below](#labgrid)" if name == "Labgrid" else code(*actions)
        rows.append([code(name), code(card["class"]), shown, code(*faults(source))])
    yield table(["Type", "Class", "Actions", "Faults"], rows)
    yield f"Every `LineSimulator` also has the faults {code(*faults(parse(LineSimulator)))}."
    yield "### Labgrid"
    rows = []
    for name, action in yaml.load(TYPES / "Labgrid" / "capabilities.yaml")["actions"].items():
        category = code(action.get("category", "operate")) + ", approval" * action.get(
            "require_operator", False
        )
        call = f"{name}({', '.join(action.get('parameters', ()))})"
        rows.append(
            [
                code(call),
                category,
                code(action["group"]) if "group" in action else "",
                action.get("description", ""),
            ]
        )
    yield table(["Action", "Needs", "Group", "Meaning"], rows)
    yield "## Classes"
    yield (
        "A type that names one of these as its `class` promises these properties and actions, and may have "
        "more. The end of a name gives its unit: `_c` is `degC`, `_ul` is `uL`, and so on. "
        "A lab can [add classes](../extend.md#add-a-class)."
    )
    yield table(["Class", "It has", "It may have"], map(class_row, sorted(classes.installed_files())))
    yield "## Labware"
    keys = [
        "form",
        "rows",
        "columns",
        "capacity_ul",
        "time_constant_s",
        "max_temperature_c",
        "max_pressure_bar",
        "closures",
    ]
    kinds = shipped_kinds().items()
    yield table(
        ["Kind", *map(code, keys)], [[code(n), *(cell(getattr(k, key)) for key in keys)] for n, k in kinds]
    )


def cell(value):
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:,.0f}" if isinstance(value, float) else value or ""


def faults(source):
    functions = [
        node for node in ast.walk(source) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    marked = [each for each in functions if "fault" in map(ast.unparse, each.decorator_list)]
    return [f"{each.name}({', '.join(argument.arg for argument in each.args.args[1:])})" for each in marked]


def class_row(name):
    contract = YAML(typ="safe").load(classes.SHIPPED / f"{name}.yaml")
    parts = {False: [], True: []}
    for key, each in contract.get("properties", {}).items():
        parts[each.get("optional", False)].append(
            code(key) + " (settable)" * (each.get("access") == "get_set")
        )
    for key, each in contract.get("actions", {}).items():
        parts[each.get("optional", False)].append(code(f"{key}({', '.join(each.get('parameters', ()))})"))
    return [code(name), ", ".join(parts[False]), ", ".join(parts[True])]


PAGES = {
    "commands": commands_page,
    "tools": tools_page,
    "http-api": http_page,
    "python": python_page,
    "lab-files": lab_files_page,
    "drivers": drivers_page,
    "plans": plans_page,
    "catalog": catalog_page,
}


def generate():
    """The text of each generated file, by its path in the repository."""
    files = {
        f"docs/reference/{name}.md": "\n\n".join(filter(None, [NOTICE, *page()])) + "\n"
        for name, page in PAGES.items()
    }
    for name, schema in (schemas.generate() | {"plan.schema.json": plan_schema()}).items():
        files[f"schemas/{name}"] = json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
    files[result_types.PATH] = result_types.generate(openapi(), user_operations())
    return files


if __name__ == "__main__":
    for path, text in generate().items():
        (ROOT / path).write_text(text, encoding="utf-8", newline="\n")
