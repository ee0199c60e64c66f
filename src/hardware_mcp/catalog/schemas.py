"""JSON Schemas of the lab's files."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from hardware_mcp.catalog import drivers
from hardware_mcp.model.capabilities import CapabilitiesFile
from hardware_mcp.model.cards import InstanceCard, TypeCard
from hardware_mcp.model.classes import ClassFile
from hardware_mcp.model.errors import Json
from hardware_mcp.model.lab import LabFile
from hardware_mcp.model.protocol import Connection, DriverInfo, ProtocolFile
from hardware_mcp.model.relations import RelationsFile
from hardware_mcp.model.safety import SafetyFile

_FILES: dict[str, type[BaseModel]] = {
    "lab": LabFile,
    "type": TypeCard,
    "capabilities": CapabilitiesFile,
    "safety": SafetyFile,
    "instance": InstanceCard,
    "relations": RelationsFile,
    "class": ClassFile,
}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        result = super().dict_schema(schema)
        result["patternProperties"] = result.get("patternProperties", {}) | {"^x-": {}}
        return result


def generate() -> dict[str, Json]:
    """By file name. They cover the drivers that are installed."""
    infos: dict[str, DriverInfo] = {}
    for name in sorted(drivers.installed()):
        with suppress(LookupError):
            infos[name] = drivers.find(name)
    schemas = {name: model.model_json_schema(schema_generator=_Generator) for name, model in _FILES.items()}

    connections = list(dict.fromkeys(info.connection for info in infos.values())) or [Connection]
    refs, definitions = _definitions(*connections)
    schemas["connection"] = {"title": "connection.yaml", "anyOf": list(refs.values()), "$defs": definitions}

    refs, definitions = _definitions(ProtocolFile, *connections, *(info.options for info in infos.values()))
    protocol = definitions.pop(ProtocolFile.__name__)
    protocol["properties"]["driver"]["enum"] = list(infos)
    protocol["properties"]["transport"]["anyOf"] = [refs[each] for each in connections]
    protocol["properties"] |= {name: refs[info.options] for name, info in infos.items()}
    schemas["protocol"] = protocol | {"$defs": definitions}
    return {
        f"{name}.schema.json": {"$schema": _Generator.schema_dialect} | each for name, each in schemas.items()
    }


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in _texts().items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


@cache
def _texts() -> dict[str, str]:
    """Making them is most of the work of initialising a lab."""
    return {name: json.dumps(each, indent=2, ensure_ascii=False) + "\n" for name, each in generate().items()}


def _definitions(*models: type[BaseModel]) -> tuple[dict[type[BaseModel], dict[str, str]], Json]:
    refs, top = models_json_schema([(each, "validation") for each in models], schema_generator=_Generator)
    return {each: refs[each, "validation"] for each in models}, top["$defs"]
