"""Which properties a method of driver.py waits for with `ctx.until`, as far as its source shows."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache

from hardware_mcp.bridges.python.check import Method


def awaited_properties(source: bytes, properties: Collection[str], write: str) -> set[str]:
    """All of them where a condition is computed, so that its text names none."""
    method = f"set_{write}" if write in properties else f"do_{write}"
    names: set[str] = set()
    for words in _conditions(source, method):
        names.update(words.intersection(properties) or properties)
    return names


@lru_cache(maxsize=1024)
def _conditions(source: bytes, method: str) -> list[frozenset[str]]:
    """The words in each condition of the method, of `act`, and of whatever in the file those refer to."""
    functions = defaultdict(list)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, Method):
            functions[node.name].append(node)
    nodes = [*functions.pop(method, ()), *functions.pop("act", ())]
    conditions = []
    while nodes:
        for node in ast.walk(nodes.pop()):
            match node:
                case ast.Call(func=ast.Attribute(attr="until")):
                    conditions.append(frozenset(_words(node)))
                case ast.Attribute(attr=name) | ast.Name(id=name):
                    nodes += functions.pop(name, ())
    return conditions


def _words(call: ast.Call) -> Iterator[str]:
    for node in ast.walk(call):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"\w+", node.value)
