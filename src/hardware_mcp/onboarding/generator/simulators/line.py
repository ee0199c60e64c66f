"""Answers the commands in this type's protocol.yaml, and remembers what is set. It has no physics.

It knows no more than that file, so it shows that the type is consistent, not that it is right.
"""

import re
from functools import cached_property
from pathlib import Path
from string import Formatter
from typing import Any

from ruamel.yaml import YAML

from hardware_mcp.sim import LineSimulator


class FromProtocol(LineSimulator):
    values: dict[str, str] = {}
    """Each property's text on the wire. It starts as 0."""

    @cached_property
    def _line(self) -> Any:
        return YAML(typ="safe").load(Path(__file__).parents[1] / "protocol.yaml")["line"]

    def handle(self, line: str) -> str | None:
        for name, query in self._line.get("get", {}).items():
            if _fields(query["send"], line) is not None:
                return _reply(
                    query["expect"], {"value": self.values.get(name, next(iter(query.get("map", "0"))))}
                )
        commands = [self._line.get("halt"), self._line.get("feed"), *self._line.get("actions", {}).values()]
        # A fixed command comes first, since `RUN {time}` would also match `RUN STOP`.
        for command in filter(None, commands):
            if command["send"] == line:
                return _reply(command["expect"], {})
        settings = [(name, each) for name, each in self._line.get("set", {}).items()]
        candidates = [*settings, *((None, each) for each in commands if each)]
        for name, command in sorted(candidates, key=lambda each: -each[1]["send"].find("{")):
            if (fields := _fields(command["send"], line)) is not None:
                self.values |= {name: fields["value"]} if name else {}
                return _reply(command["expect"], fields)
        return None


def _fields(template: str, line: str) -> dict[str, str] | None:
    parts = list(Formatter().parse(template))
    match = re.fullmatch("".join(re.escape(text) + "(.+?)" * bool(name) for text, name, *_ in parts), line)
    names = [name for _, name, *_ in parts if name]
    return dict(zip(names, match.groups(), strict=True)) if match else None


def _reply(expect: str | None, fields: dict[str, str]) -> str | None:
    if expect is None:
        return None
    parts = Formatter().parse(expect)
    return "".join(text + ("" if name is None else str(fields.get(name, 0))) for text, name, *_ in parts)
