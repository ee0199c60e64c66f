"""What the user docs show, a name to a line. `python -m tests.released.surface` adds the new to surface.txt.

All of it is taken from what a user can reach: `--help`, a running daemon, the public modules and `schemas/`.
"""

import importlib
import inspect
import json
import re
import tempfile
import typing
from importlib.metadata import entry_points
from pathlib import Path

from hardware_mcp import Lab
from tests.released.recording import Session
from tests.released.scenes import BETWEEN_DAEMONS
from tests.support.daemon import Daemon, hwmcp, hwmcp_text

FILE = Path(__file__).with_name("surface.txt")
ROOT = Path(__file__).parents[2]
_LAB = "connect close device discover describe history wait events cancel stop acquire call"
_SIMULATOR = "start stop spawn name serial clock world received state change inject"
_ERROR = "code origin message hint record"
PYTHON = {
    "hardware_mcp": {
        **dict.fromkeys(["Lab", "AsyncLab"], f"{_LAB} put_artifact get_artifact"),
        **dict.fromkeys(["LabError", "Refused", "DeviceFault", "OutcomeUnknown"], _ERROR),
        "stop": "",
    },
    "hardware_mcp.driver": {
        **dict.fromkeys(["Connection", "Section", "DeviceFault", "Refused"], ""),
        "Context": "until progress checkpoint remaining_s clock store folder bounds"
        " inventory delegate instruct",
        "DriverInfo": "options connection create check can_halt",
        "Instrument": "setup open close read act halt",
        "Link": "open close query ask tell exchange halt",
        "Mismatch": "file keys message",
        "Result": "data confirmed_by",
        "Setup": "name serial settings connection lab clock report relations files",
    },
    "hardware_mcp.sim": {
        **dict.fromkeys(["conformance", "fault", "Tip"], ""),
        "Clock": "sleep",
        "Contents": "liquids_ul solids_mg volume_ul temperature_c",
        "Labware": "kind lid seal tips mass_g well",
        "LineSimulator": f"{_SIMULATOR} handle send terminator"
        " drop_reply garble_reply delay_reply disconnect unplug plug_in say",
        "PanelSimulator": "render click key by_hand dialog covered focused stand_in",
        "RemoteSimulator": "received state world change inject",
        "Simulator": _SIMULATOR,
        "World": "at draw pour move heat tips stock shut accident put to_json",
    },
    "hardware_mcp.plugin": {
        **dict.fromkeys(["invalid", "quantity", "Celsius", "Label", "Labels", "Wells"], ""),
        **dict.fromkeys(["Microlitres", "Milligrams", "Nanometres", "Rpm", "Seconds"], ""),
        **dict.fromkeys(["PlanStep", "Operation"], "compile"),
        "LabwareOperation": "compile labware",
        "PlanBuilder": "require_labware choose_device load invoke set hold wait_until mark_measured warn",
        "AnalysisMethod": "analyze",
        "Measurement": "plate well sample role quantity value unit wavelength_nm time_s device step flags",
        "Analysis": "method model parameters samples flags",
        "FittedParameter": "value uncertainty low high",
        "AnalysedSample": "sample concentration unit cv_percent n flags",
    },
}
"""The names that the docs show, each with the members that they show."""
DEVICE = "get read set invoke wait describe history stop"
LEASE = "agent devices device lost release"
UNDOCUMENTED = {"python hardware_mcp.sim.LineSimulator.send: end?"}


def released():
    return set(FILE.read_text(encoding="utf-8").splitlines())


def current():
    """The surface, and apart from it every key of every result, whether the docs show it or not."""
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as daemon:
        operator = Session(folder).caller("operator", daemon, daemon.token)
        document = operator.request("GET", "/openapi.json")[1]
        lines = {*_routes(operator, document), *_tools(daemon), *_types(daemon)}
    lines |= {*_commands(), *_operations(document), *_python(), *_schemas()}
    lines |= {f"driver {entry.name}" for entry in entry_points(group="hardware_mcp.drivers")}
    return lines - UNDOCUMENTED, set(_results(document))


def documented(results):
    """Those whose every key, from the outermost in, stands as code on some page for users."""
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/**/*.md") if page.stem != "architecture")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))))
    return {line for line in results if shown.issuperset(re.findall(r"\w+", line.split()[2]))}


def _commands():
    names = re.findall(r"^  (\S+(?: \S+)?)  ", hwmcp_text("--help")[1], re.MULTILINE)
    accepted = {name: set(_accepted(hwmcp_text(*name.split(), "--help")[1])) for name in names}
    common = set.intersection(*accepted.values())
    yield from (f"command *: {option}" for option in common)
    for name, options in accepted.items():
        yield f"command {name}"
        yield from (f"command {name}: {option}" for option in options - common)


def _accepted(help_text):
    positional, _, options = help_text.partition("\noptions:")
    arguments = re.findall(r"^  (\S+)", positional.partition("positional arguments:")[2], re.MULTILINE)
    for place, argument in enumerate(arguments, 1):
        yield f"argument {place}"
        yield from (f"argument {place} {choice}" for choice in _choices(argument))
    for usage in re.findall(r"^  (-\S+(?: \S+)*)", options, re.MULTILINE):
        flags = re.findall(r"(?:^|, )(--?[\w-]+)", usage)
        yield from flags
        yield from (f"{flags[-1]} {choice}" for choice in _choices(usage))


def _choices(usage):
    found = re.search(r"\{(.*?)\}", usage)
    return found[1].split(",") if found else []


def _types(daemon):
    return [f"type {entry['name']}" for entry in hwmcp("type", "list", "--lab", daemon.root)[1]["types"]]


def _tools(daemon):
    client = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    pipe = daemon.spawn("mcp")
    for message in (
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ):
        pipe.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        pipe.stdin.flush()
        answer = json.loads(pipe.stdout.readline()) if "id" in message else None
    for tool in answer["result"]["tools"]:
        yield from _arguments(f"tool {tool['name']}", tool["inputSchema"])


def _routes(operator, document):
    for path, methods in document["paths"].items():
        if not path.startswith("/api/"):
            yield from (f"route {method.upper()} {path}" for method in methods)
    for method, path in [("GET", "/openapi.json"), ("GET", "/metrics"), ("POST", "/mcp")]:
        if operator.request(method, path)[0] not in (404, 405):
            yield f"route {method} {path}"


def _public_operations(document):
    for path, methods in document["paths"].items():
        name = path.removeprefix("/api/")
        if name != path and name not in BETWEEN_DAEMONS:
            yield name, methods["post"]


def _operations(document):
    for name, operation in _public_operations(document):
        role = re.search(r"Least role: (\w+)", operation["description"])[1]
        yield f"operation {name}: for the role {role}"
        yield from _arguments(f"operation {name}", _resolved(_body(operation["requestBody"]), document))


def _arguments(name, schema):
    yield name
    for key in schema.get("properties", {}):
        yield f"{name}: {key}{'' if key in schema.get('required', ()) else '?'}"


def _results(document):
    for name, operation in _public_operations(document):
        types = {}
        for status in operation["responses"].keys() & {"200", "202"}:
            for path, node in _nodes(_body(operation["responses"][status]), document):
                types.setdefault(path, set()).update(_json_types(node))
        for path, found in types.items():
            if path and not path.endswith("*"):
                yield f"result {name}: {path[1:]} is {' or '.join(sorted(found))}"


def _json_types(node):
    if "type" in node:
        return [node["type"]] if isinstance(node["type"], str) else node["type"]
    return [] if node.keys() & {"anyOf", "oneOf", "allOf", "$ref"} else ["anything"]


def _body(message):
    return message["content"]["application/json"]["schema"]


def _resolved(node, document):
    target = document
    for key in node["$ref"].split("/")[1:]:
        target = target[key]
    return target


def _schemas():
    for file in (ROOT / "schemas").glob("*.schema.json"):
        schema = json.loads(file.read_bytes())
        for path, _ in _nodes(schema, schema):
            if path and not path.endswith("*"):
                yield f"schema {file.name.partition('.')[0]}: {path[1:]}"


def _nodes(node, document, path="", within=()):
    """The parts of a schema by their path in the data, since the names of definitions are private."""
    if not isinstance(node, dict):
        return
    yield path, node
    if "$ref" in node and node["$ref"] not in within:
        yield from _nodes(_resolved(node, document), document, path, (*within, node["$ref"]))
    for key, value in node.get("properties", {}).items():
        yield from _nodes(value if isinstance(value, dict) else {}, document, f"{path}.{key}", within)
    for option in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ()), node.get("then")):
        yield from _nodes(option, document, path, within)
    patterned = [value for pattern, value in node.get("patternProperties", {}).items() if pattern != "^x-"]
    for item in (node.get("items"), node.get("additionalProperties"), *patterned):
        yield from _nodes(item, document, f"{path}.*", within)


def _python():
    for module, names in PYTHON.items():
        for name, members in names.items():
            if value := getattr(importlib.import_module(module), name, None):
                yield from _members(f"{module}.{name}", value, members)
    yield from _members("Lab.device()", typing.get_type_hints(Lab.device)["return"], DEVICE)
    yield from _members("Lab.acquire()", typing.get_type_hints(Lab.acquire)["return"], LEASE)


def _members(name, value, members):
    yield from _signature(name, value)
    for member in members.split():
        if hasattr(value, member) or _is_instance_attribute(value, member):
            yield from _signature(f"{name}.{member}", getattr(value, member, None))


def _is_instance_attribute(cls, name):
    own = [base for base in cls.__mro__ if base.__module__.startswith("hardware_mcp")]
    return any(
        name in inspect.get_annotations(base) or re.search(rf"self\.{name}\b", inspect.getsource(base))
        for base in own
    )


def _signature(name, value):
    yield f"python {name}"
    if inspect.isfunction(value) or inspect.ismethod(value):
        parameters = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
        for place, parameter in enumerate(parameters, 1):
            stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind)
            position = f"{place}. " if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else ""
            optional = "" if parameter.default is parameter.empty else "?"
            yield f"python {name}: {stars or position + parameter.name}{optional}"


if __name__ == "__main__":
    names, results = current()
    lines = sorted(released() | names | documented(results))
    FILE.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
