"""Checks limits, lays an instance's over its type's, and holds the values in the files to them."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.catalog.vocabulary import Vocabulary
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.safety import Limit
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.values import convert

_KINDS = {"number": (int, float), "integer": (int,), "boolean": (bool,), "string": (str,), "file": (str,)}
_WANTED = {
    "number": "a plain number",
    "integer": "a whole number",
    "boolean": "true or false",
    "string": "text (put it in quotes)",
    "file": "an artifact's id",
}


def check_value(
    name: str, spec: ValueSpec, value: Scalar, node: Node, limit: Limit | None = None
) -> Iterator[Mistake]:
    """A value in a file is used as it stands, so it must already be what a request would be converted to."""
    if type(value) not in _KINDS[spec.type]:
        yield node.mistake("invalid_value", f"{name} takes {_WANTED[spec.type]}, not {quoted(value)}.")
        return
    try:
        converted = convert(name, spec, value)
    except Refused as error:
        yield node.mistake("invalid_value", error.message)
        return
    if converted != value:
        yield node.mistake("invalid_value", f"{name} cannot be {quoted(value)}. Write {quoted(converted)}.")
    elif limit is not None and not limit.admits(value):
        message = f"{quoted(value)} is outside the hard limits of {name} ({describe(limit)})."
        yield node.mistake("invalid_value", message)


def describe(limit: Limit) -> str:
    given = limit.model_dump(exclude_none=True)
    return ", ".join(f"{k} {v:.15g}" if isinstance(v, float) else f"{k} {v}" for k, v in given.items())


def sound_limits(
    limits: Mapping[str, Limit], names: Vocabulary, node: Node, mistakes: list[Mistake]
) -> dict[str, Limit]:
    """Those of `limits` that have no mistake."""
    sound = {}
    for key, limit in limits.items():
        if key not in names.limitable:
            mistakes += names.unknown(
                key, "a settable property or action.parameter", names.limitable, node.at(key)
            )
        elif found := list(_check_limit(key, limit, names.limitable[key], node.at(key))):
            mistakes += found
        else:
            sound[key] = limit
    return sound


def _check_limit(key: str, limit: Limit, spec: ValueSpec, node: Node) -> Iterator[Mistake]:
    if not describe(limit) and node.intact():
        yield node.mistake("invalid_limit", f"The limit on {key} is empty. Give min, max or allowed.")
    if not spec.numeric and (limit.min is not None or limit.max is not None):
        yield node.mistake("invalid_limit", f"{key} is not a number. Limit it with allowed.")
    if limit.min is not None and limit.max is not None and limit.min > limit.max:
        yield node.mistake("invalid_limit", f"The min of {key} is above its max ({describe(limit)}).")
    for index, value in enumerate(limit.allowed or ()):
        yield from check_value(key, spec, value, node.at("allowed", index))


def check_bounded(limits: Mapping[str, Limit], names: Vocabulary, safety: Node) -> Iterator[Mistake]:
    # A limit under a misspelt name has been reported, and is probably the one that seems to be missing.
    unknown = limits.keys() - names.limitable.keys()
    misspelt = {each for key in unknown for each in get_close_matches(key[:128], names.limitable, n=1)}
    for key, spec in names.limitable.items():
        limit = limits.get(key, Limit())
        if not spec.numeric or spec.enum is not None or limit.unlimited or limit.allowed is not None:
            continue
        lacking = [end for end in ("min", "max") if getattr(limit, end) is None]
        if lacking and safety.intact("hard_limits", key) and key not in misspelt:
            message = f"{key} needs a hard {' and '.join(lacking)}, or `unlimited: <reason>`."
            yield safety.at("hard_limits", key).mistake("missing_limit", message)


def tighten(
    base: Mapping[str, Limit],
    own: Mapping[str, Limit],
    names: Vocabulary,
    node: Node,
    mistakes: list[Mistake],
) -> dict[str, Limit]:
    merged = dict(base)
    for key, limit in sound_limits(own, names, node, mistakes).items():
        wide = base.get(key, Limit())
        both = Limit(**wide.model_dump(exclude_none=True) | limit.model_dump(exclude_none=True))
        if loosens(wide, both) or (limit.unlimited and not wide.unlimited):
            message = f"An instance may only tighten: {key} has {describe(limit)} here"
            mistakes.append(
                node.at(key).mistake("loosened_limit", f"{message}; its type has {describe(wide) or 'none'}.")
            )
        elif both.min is not None and both.max is not None and both.min > both.max:
            message = f"With its type's limit, {key} has no value left ({describe(both)})."
            mistakes.append(node.at(key).mistake("invalid_limit", message))
        elif outside := [each for each in limit.allowed or () if not wide.admits(each)]:
            message = f"{outside[0]} is outside its type's limit on {key} ({describe(wide)})."
            mistakes.append(node.at(key).mistake("loosened_limit", message))
        else:
            bounded = both.min is not None and both.max is not None
            merged[key] = both.model_copy(update={"unlimited": None}) if bounded else both
    return merged


def loosens(old: Limit, new: Limit) -> bool:
    """Whether any one of the old bounds gives way."""
    return (
        (old.min is not None and (new.min is None or new.min < old.min))
        or (old.max is not None and (new.max is None or new.max > old.max))
        or (old.allowed is not None and (new.allowed is None or not set(new.allowed) <= set(old.allowed)))
    )
