"""Validates nodes against a model. What is wrong is reported and dropped, and the rest is checked."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hardware_mcp.catalog.diagnostics import Key, Mistake, Node
from hardware_mcp.model.errors import quoted, suggest

M = TypeVar("M", bound=BaseModel)
Keys = tuple[Key, ...]

_KINDS = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a plain number",
    "string_type": "text",
    "list_type": "a list, such as [a, b]",
    "dict_type": "a mapping of `key: value`",
    "model_type": "a mapping of `key: value`",
}
_FURTHER = {"missing", "too_short", "too_long"}
_MAY_BE_EMPTY = {"list_type", "dict_type", "string_type"}


def validate(
    model: type[M], root: Node, mistakes: list[Mistake], *, also: tuple[str, ...] = (), partial: bool = False
) -> M | None:
    """The model of what is right in `root`, or None if too little is. No message repeats a value.

    `also` are further valid keys at the top, for suggestions. With `partial`, keys may be missing there.
    """
    while True:
        try:
            return model.model_validate(root.data())
        except ValidationError as error:
            faults = _by_place(root, error.errors(include_url=False, include_input=False))
        if _read_as_meant(root, faults):
            continue
        doomed: list[tuple[Node, Key]] = []
        for keys, errors in faults.items():
            if errors[0]["type"] == "extra_forbidden":
                mistakes.append(_unknown(model, root, keys, also))
                doomed.append((root.at(*keys[:-1]), keys[-1]))
        for keys, errors in faults.items():
            if errors[0]["type"] != "extra_forbidden":
                mistakes += () if partial and not keys else _wrong(root.at(*keys), keys, errors)
                doomed += [(root.at(*keys[:-1]), keys[-1])] if keys else []
        # From the end, so that a list's earlier positions stay as they are.
        for parent, key in sorted(doomed, key=lambda each: -each[1] if isinstance(each[1], int) else 0):
            del parent.value[key]
            parent.dropped.add(key)
        if () in faults:
            return None


def _by_place(root: Node, errors: list[ErrorDetails]) -> dict[Keys, list[ErrorDetails]]:
    faults: dict[Keys, list[ErrorDetails]] = defaultdict(list)
    for error in errors:
        node, path = root, []
        # A location also names the branches of unions, which are not in the file.
        for key in error["loc"]:
            if (child := node.child(key)) is not None:
                node = child
                path.append(key)
        faults[tuple(path)].append(error)
    # Where one branch of a union got further, the others' complaints about the kind are noise.
    entered = {keys[:end] for keys in faults for end in range(len(keys))}
    entered |= {keys for keys, found in faults.items() if any(each["type"] in _FURTHER for each in found)}
    for keys in entered & faults.keys():
        faults[keys] = [each for each in faults[keys] if each["type"] not in _KINDS]
    return {keys: found for keys, found in faults.items() if found}


def _read_as_meant(root: Node, faults: dict[Keys, list[ErrorDetails]]) -> bool:
    """Where text is wanted, `007` is text as typed; a heading with nothing under it is left out."""
    changed = False
    for keys, errors in faults.items():
        node, kinds = root.at(*keys), {each["type"] for each in errors}
        if "string_type" in kinds and node.text and not isinstance(node.value, str):
            node.value, changed = node.text, True
        elif node.value is None and "model_type" in kinds:
            node.value, changed = {}, True
        elif node.value is None and kinds <= _MAY_BE_EMPTY and isinstance(keys[-1], str):
            del root.at(*keys[:-1]).value[keys[-1]]
            changed = True
    return changed


def _unknown(model: type[BaseModel], root: Node, keys: Keys, also: tuple[str, ...]) -> Mistake:
    valid = {*_valid_keys(model, keys[:-1]), *(also if len(keys) == 1 else ())}
    # A key with no value may be a whole `key:value` that lacks its space, and the value may be a secret.
    key = str(keys[-1]).replace("：", ":").partition(":")[0]
    root.at(*keys[:-1]).dropped.update(get_close_matches(key.lower()[:128], valid, n=1))
    advice = suggest(key.lower(), valid) if key == keys[-1] else "Write an ASCII colon and a space after it."
    return root.at(*keys).mistake("unknown_key", f"The key {quoted(key)} is not known here. {advice}")


def _valid_keys(annotation: Any, keys: Keys) -> Iterator[str]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (dict, list):
        yield from _valid_keys(arguments[-1], keys[1:]) if keys else ()
    elif origin is not None:
        for each in arguments:
            yield from _valid_keys(each, keys)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
        yield from _valid_keys(fields.get(str(keys[0])), keys[1:]) if keys else fields


def _wrong(node: Node, keys: Keys, errors: list[ErrorDetails]) -> Iterator[Mistake]:
    place = ".".join(str(key + 1 if isinstance(key, int) else key[:64]) for key in keys) or "This file"
    wanted: list[str] = []
    for error in errors:
        if error["type"] == "missing":
            if error["loc"][-1] not in node.dropped:
                yield node.mistake("missing_key", f"{place} needs the key {error['loc'][-1]}.")
        elif error["loc"][-1:] == ("[key]",):
            wanted.append("named with ASCII letters, digits and _, from a letter on and at most 64 long")
        elif error["type"] == "value_error":
            yield node.mistake("invalid_value", f"{place}: {error['msg'].removeprefix('Value error, ')}")
        elif error["type"] in _KINDS or error["msg"].startswith("Input should be "):
            wanted.append(_KINDS.get(error["type"], error["msg"].removeprefix("Input should be ")))
        else:
            yield node.mistake("invalid_value", f"{place}: {error['msg']}.")
    if wanted:
        advice = ""
        if "text" in wanted and isinstance(node.value, dict | list):
            advice = " Text that starts with { or [ needs quotes."
        elif "a plain number" in wanted and isinstance(node.value, str):
            advice = " Write it without quotes or a unit, and with a point for decimals."
        elif "a whole number" in wanted and isinstance(node.value, str):
            advice = " Write it without quotes or a unit."
        yield node.mistake("invalid_value", f"{place} must be {', or '.join(dict.fromkeys(wanted))}.{advice}")
