"""CEL conditions over readings and arguments."""

import math
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.cel import NO_ANSWER, STRING, Program, Samples
from hardware_mcp.model.errors import invalid, suggest

if sys.version_info >= (3, 15):
    from hardware_mcp.model.cel.rust import prepare
else:
    from hardware_mcp.model.cel.cpp import prepare

MAX_LENGTH = 2000
_NO_NUMBER = r"(?:''|true\b|false\b)"
ANY_KIND = ValueSpec(type="number")
"""In a scope, for a value whose kind is not declared. It is compared as it comes."""


class UnknownName(ValueError):
    """A condition names something that is not in its scope."""


@dataclass(frozen=True)
class Condition:
    text: str
    names: frozenset[str]
    """What it reads: `property`, `args.parameter` and `device.property`."""
    _variables: Mapping[str, str] = field(repr=False, compare=False)
    _program: Program = field(repr=False, compare=False)

    def evaluate(self, values: Mapping[str, Any]) -> bool | None:
        """True or false, or None after an error or if any value is missing or not finite."""
        data = {variable: values.get(name) for name, variable in self._variables.items()}
        if not all(map(_usable, data.values())):
            return None
        try:
            result = self._program(data)
        except NO_ANSWER:
            return None
        return result if isinstance(result, bool) else None

    def holds(self, values: Mapping[str, Any]) -> bool:
        return self.evaluate(values) is True

    def with_devices(self, renamed: Mapping[str, str]) -> "Condition":
        """The same, for values in which those devices go by other names."""

        def new(name: str) -> str:
            device, dot, last = name.rpartition(".")
            return renamed.get(device, device) + dot + last

        variables = {new(name): variable for name, variable in self._variables.items()}
        return Condition(self.text, frozenset(variables), variables, self._program)


def compile_condition(text: str, scope: Mapping[str, ValueSpec]) -> Condition:
    """Compile `text` over the names in `scope`, or raise ValueError with what is wrong.

    A device's name is no CEL identifier if it has a hyphen or Chinese in it, so each name with a dot is
    swapped for one that is. A device's may be written in any letter case, and with `_` for `-`.
    """
    if len(text) > MAX_LENGTH:
        raise ValueError(f"A condition has at most {MAX_LENGTH} characters.")
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("It is not valid CEL: it holds half of a character.")
    source, variables = re.sub(rf"({STRING})|//[^\n]*", lambda found: found[1] or " ", text), {}
    for index, name in enumerate(sorted(scope, key=len, reverse=True)):
        owner, _, last = name.rpartition(".")
        if last not in source:
            continue
        foreign = owner not in ("", "args")
        variable = f"dotted{index}__{last}" if owner else name
        spelling = f"(?i:{'[-_]'.join(map(re.escape, owner.split('-')))})" if foreign else owner
        source, found = _replace(source, spelling, last, variable)
        if found:
            variables[name] = variable
    specs = {variable: scope[name] for name, variable in variables.items()}
    plain = _without_texts(source, specs)
    for name, variable in variables.items():
        if scope[name].numeric and scope[name] is not ANY_KIND and _equated_with_no_number(plain, variable):
            raise ValueError(f"It mixes kinds of value: {name} is a number. Write numbers without quotes.")
    samples = {variable: _sample(spec, index) for index, (variable, spec) in enumerate(specs.items())}
    try:
        program = prepare(source, {k: None if specs[k] is ANY_KIND else each for k, each in samples.items()})
    except NameError as error:
        raise UnknownName(f"The name {error} is not known here. {suggest(str(error), scope)}") from None
    except ValueError as error:
        raise ValueError(f"It is not valid CEL: {error}") from None
    _try_out(program, samples)
    return Condition(text, frozenset(variables), variables, program)


def compile_until(text: str, properties: Mapping[str, ValueSpec]) -> Condition:
    """For a caller's wait on a device. Raises `Refused`."""
    try:
        return compile_condition(text, properties)
    except ValueError as error:
        hint = "Write it over the device's properties, such as `temperature_c > 36.5`."
        raise invalid(f"until cannot be used. {error}", hint) from None


def _sample(spec: ValueSpec, index: int) -> bool | int | float | str:
    """The numbers differ, so that a difference of two can be divided by."""
    if spec.numeric:
        return index + (2 if spec.type == "integer" else 1.37)
    return True if spec.type == "boolean" else "1"


def _usable(value: Any) -> bool:
    """CEL's integers have 64 bits, and one library would cut a text off at a NUL."""
    if isinstance(value, str):
        return "\0" not in value
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    return math.isfinite(value) if isinstance(value, float) else value is not None


def _replace(source: str, owner: str, last: str, variable: str) -> tuple[str, bool]:
    """Replace one name wherever it stands outside a string."""
    pattern = (rf"{owner}\." if owner else "") + last
    found = False

    def swap(match: re.Match[str]) -> str:
        nonlocal found
        found |= match[1] is not None
        return match[0] if match[1] is None else variable

    return re.sub(rf"{STRING}|(?<![\w.])({pattern})(?!\w)", swap, source), found


def _without_texts(source: str, specs: Mapping[str, ValueSpec]) -> str:
    """With `''` for each text, and for each variable that is no number."""
    others = [rf"(?<![\w.]){each}\b" for each, spec in specs.items() if not spec.numeric]
    return re.sub(r"\s+", " ", re.sub("|".join([STRING, *others]), "''", source))


def _equated_with_no_number(plain: str, variable: str) -> bool:
    """CEL lets a dynamic number be equated with anything, and `speed != "0"` would always be true."""
    name = rf"(?<![\w.]){re.escape(variable)}\b"
    after = rf"{name} ?(?:[=!]= ?|in ?\[(?:[^\]]*,)? ?){_NO_NUMBER}(?! ?\.)"
    return bool(re.search(rf"{after}|(?:^|[(&|?:]) ?{_NO_NUMBER} ?[=!]= ?{name}(?! ?[<>])", plain))


def _try_out(program: Program, sample: Samples) -> None:
    """Mixed arithmetic only fails when it runs, and `&&` or `||` can hide it: run with both truth values."""
    for truth in (True, False):
        try:
            result = program({k: truth if isinstance(v, bool) else v for k, v in sample.items()})
        except TypeError:
            cause = "It mixes kinds of value. In arithmetic on a number, write 1.0 and not 1."
            raise ValueError(cause) from None
        except NO_ANSWER:
            continue
        if not isinstance(result, bool):
            raise ValueError("It is not true or false. Compare it with something.")
