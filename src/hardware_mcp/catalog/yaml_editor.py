"""Sets one entry of a YAML file, and leaves every other character as it was."""

import codecs
import io
import json
import re
import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from hardware_mcp.catalog.yaml_reader import resolve
from hardware_mcp.catalog.yaml_writer import editor
from hardware_mcp.model.errors import invalid, quoted

_ONE_LINE, _WIDTH = 200, 80


def write(file: Path, content: bytes | None) -> None:
    if content is None:
        file.unlink()
    else:
        (draft := file.with_name(f".{file.name}.new")).write_bytes(content)
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file.resolve())


def with_value(content: bytes, name: str, keys: list[str], data: object) -> bytes:
    """`name` is the file's, for messages."""
    text, yaml = re.sub("\r\n?", "\n", content.decode("utf-8-sig")), YAML(typ="safe", pure=True)
    value = _in_flow_style(data, indent=2 * len(keys) + 2)
    edited = _spliced(text, yaml.compose(text), keys, value)
    message = f"That entry of {name} shares an anchor with others, which would change too."
    try:
        faithful = yaml.load(edited) == _merged(yaml.load(text), keys, data)
    except (YAMLError, ValueError) as error:
        faithful = False
        message = f"{name} cannot be read back after the change: {quoted(getattr(error, 'problem', error))}."
    if not faithful:
        raise invalid(message, f"Write it by hand: {keys[-1]}: {value}")
    edited = edited.replace("\n", "\r\n") if b"\r" in content else edited
    return edited.encode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8")


def _in_flow_style(data: object, indent: int) -> str:
    """What is too long for one line is broken between its entries."""
    yaml, out = editor(), io.StringIO()
    yaml.default_flow_style = True
    yaml.dump([data], out)
    text = out.getvalue().strip()[1:-1] or "null"
    if len(text) <= _ONE_LINE:
        return text
    lines = [""]
    for part in re.findall(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\[[\w, ]*\]|[^,])+,?""", text):
        if len(lines[-1] + part) > _WIDTH and lines[-1]:
            lines.append("")
        lines[-1] += part
    return f"\n{' ' * indent}".join(each.strip() for each in lines)


def _merged(data: Any, keys: list[str], value: object) -> Any:
    return {**(data or {}), keys[0]: _merged((data or {}).get(keys[0]), keys[1:], value)} if keys else value


def _spliced(text: str, node: Any, keys: list[str], value: str) -> str:
    if not isinstance(node, MappingNode):
        return (text.rstrip("\n") + _lines(keys, value, 0)).lstrip("\n") + "\n"
    for key, child in node.value:
        if key.value == keys[0] and keys[1:] and isinstance(child, MappingNode) and child.value:
            return _spliced(text, child, keys[1:], value)
        if key.value == keys[0]:
            block = keys[1:] and not node.flow_style
            new = (
                _lines(keys[1:], value, key.start_mark.column + 2) if block else f" {_flow(keys[1:], value)}"
            )
            # An empty value, or an alias, has its marks somewhere else.
            is_empty = child.value == "" and not child.style
            alias = re.compile(" *:" if is_empty else r" *: *\*[^\s,}]+").match(text, key.end_mark.index)
            return f"{text[: key.end_mark.index]}:{new}{text[alias.end() if alias else _end(child) :]}"
    if node.flow_style:
        at = text.index("{", node.start_mark.index) + 1
        return f"{text[:at]}{_key(keys[0])}: {_flow(keys[1:], value)}, {text[at:]}"
    at = (text + "\n").index("\n", _end(node))
    return text[:at] + _lines(keys, value, node.value[0][0].start_mark.column) + text[at:]


def _end(node: Any) -> int:
    """A block's own end lies past the comments that follow it."""
    if isinstance(node, MappingNode) and not node.flow_style:
        return max(_end(each) for pair in node.value for each in pair)
    if isinstance(node, SequenceNode) and not node.flow_style:
        return max(map(_end, node.value))
    if isinstance(node, ScalarNode) and node.style in ("|", ">"):
        return int(node.end_mark.index) - 1
    return int(node.end_mark.index)


def _lines(keys: list[str], value: str, indent: int) -> str:
    return (
        "".join(f"\n{' ' * (indent + 2 * depth)}{_key(key)}:" for depth, key in enumerate(keys)) + f" {value}"
    )


def _flow(keys: list[str], value: str) -> str:
    return f"{{{_key(keys[0])}: {_flow(keys[1:], value)}}}" if keys else value


def _key(name: str) -> str:
    return (
        name
        if re.fullmatch(r"\w[\w./-]*", name) and resolve(name) == name
        else json.dumps(name, ensure_ascii=False)
    )
