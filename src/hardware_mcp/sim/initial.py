"""The values that a derived twin starts with.

A twin starts as a unit in good order that nobody has used: its interlocks hold, and so does whatever a
precondition needs that no action or setting could bring about. The rest is left to the agent.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise, product

from hardware_mcp.model.capabilities import ActionSpec, Property, ValueSpec
from hardware_mcp.model.conditions import Condition
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.safety import Limit
from hardware_mcp.model.schema import Scalar

_MAX_TRIALS = 5000
_ROOM_TEMPERATURE = {"degC": 22, "K": 295, "degF": 72}


def initial_values(device: DevicePolicy) -> dict[str, Scalar]:
    properties = device.type.properties
    actions = device.type.actions.values()
    effects = [
        pair for each in actions if isinstance(each.spec, ActionSpec) for pair in each.spec.effects.items()
    ]
    reachable = {name for name, _ in effects} | {each.name for each in actions if each.is_set}
    at_rest = device.type.files.safety.e_stop.safe_state
    declared = {name: spec.initial for name, spec in properties.items() if spec.initial is not None}
    values = {
        name: at_rest.get(
            name, _default(spec, device.hard_limits.get(name), [v for n, v in effects if n == name])
        )
        for name, spec in properties.items()
    } | declared

    free = properties.keys() - declared.keys()
    goals = [(each.require, free) for each in device.interlocks]
    goals += [(check.require, free - reachable) for each in actions for check in each.preconditions]
    texts = " ".join(condition.text for condition, _ in goals)
    for index, (condition, changeable) in enumerate(goals):
        kept = [each for each, _ in goals[:index] if each.holds(values)]
        for trial in _trials(condition, values, declared, properties, texts):
            after = values | {name: trial[name] for name in trial.keys() & changeable}
            if condition.holds(trial) and all(each.holds(after) for each in kept):
                values = after
                break
    return values


def _default(spec: Property, limit: Limit | None, effects: list[Scalar]) -> Scalar:
    limit = limit or Limit()
    if choices := limit.allowed or spec.enum:
        return next((each for each in choices if each not in effects), choices[0])
    if not spec.numeric:
        return False if spec.type == "boolean" else ""
    value: float = _ROOM_TEMPERATURE.get(spec.unit or "", 0)
    value = value if limit.min is None else max(value, limit.min)
    value = value if limit.max is None else min(value, limit.max)
    return float(value) if spec.type == "number" else int(value)


def _trials(
    condition: Condition,
    values: Mapping[str, Scalar],
    declared: Mapping[str, Scalar],
    properties: Mapping[str, Property],
    texts: str,
) -> Iterator[dict[str, Scalar]]:
    """Values for the condition's names, the present ones first. Arguments and other devices are free."""
    # The last name varies fastest, so a property changes only if no argument will do.
    names = sorted(condition.names, key=lambda name: (name not in values, name))
    options = [
        ([values[name]] if name in values else [])
        + ([] if name in declared else _candidates(properties.get(name), condition.text + " " + texts))
        for name in names
    ]
    options = [list({(type(each), each): each for each in option}.values()) for option in options]
    for combination in islice(product(*options), _MAX_TRIALS):
        yield dict(zip(names, combination, strict=True))


def _candidates(spec: ValueSpec | None, text: str) -> list[Scalar]:
    """Values on and around the constants that the conditions mention."""
    if spec and spec.enum:
        return list(spec.enum)
    constants = sorted({float(each) for each in re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?", text)})
    between = [(low + high) / 2 for low, high in pairwise(constants)]
    numbers = between + [each + step for each in constants or [0.0] for step in (-1, 1, 0)]
    kinds: dict[str, list[Scalar]] = {
        "boolean": [True, False],
        "number": [*numbers],
        "integer": [int(each) for each in numbers],
        "string": [match[1] for match in re.findall(r"([\"'])(.*?)\1", text)] + ["?"],
    }
    return (
        kinds.get(spec.type, kinds["string"])
        if spec
        else [each for option in kinds.values() for each in option]
    )
