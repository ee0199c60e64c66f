"""The standard cases that follow from a type's own declarations."""

from hardware_mcp.bridges.line.options import LineOptions
from hardware_mcp.bridges.line.values import Template
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Json
from hardware_mcp.model.policy import Action, HardwareType
from hardware_mcp.model.safety import Limit
from hardware_mcp.model.schema import Scalar
from hardware_mcp.onboarding.cases import CaseStep, Expect

MARK = "x-generated"
"""On a case that a review writes anew."""


def standard_cases(kind: HardwareType) -> list[Json]:
    """As they stand in cases.yaml."""
    settings = [_step(kind, action) for action in kind.actions.values() if action.is_set]
    actions = [_step(kind, action) for action in kind.actions.values() if not action.is_set]
    stopped = {"expect": Expect(error="stopped")}
    refused = [step.model_copy(update=stopped) for step in (settings + actions)[:1]]
    cases = {
        "Each setting is read back": settings,
        "Each action is carried out": actions,
        "Nothing is written after a stop": refused and [CaseStep(operator="stop"), *refused],
    }
    return [
        {"name": name, MARK: True, "steps": [step.model_dump(exclude_defaults=True) for step in steps]}
        for name, steps in cases.items()
        if steps
    ]


def _step(kind: HardwareType, action: Action) -> CaseStep:
    name, options, limits = action.name, kind.files.options, kind.files.safety.hard_limits
    args = {
        key: _sample(spec, limits.get(action.limit_key(key), Limit()))
        for key, spec in action.parameters.items()
    }
    received = []
    if isinstance(options, LineOptions):
        command = options.set.get(name) or options.actions[name]
        # Without a reply, the step may end before the simulator has read the line.
        if command.expect is not None:
            received.append(Template(command.send).fill(args, command.maps))
    if action.is_set:
        return CaseStep(
            set=name, value=args["value"], expect=Expect(received=received, readings={name: args["value"]})
        )
    return CaseStep(
        invoke=name, args=args, expect=Expect(received=received, status=None if received else "succeeded")
    )


def _sample(spec: ValueSpec, limit: Limit) -> Scalar:
    """An allowed value, and where possible not the one that a simulator starts with."""
    if choices := limit.allowed or spec.enum:
        return choices[-1]
    if spec.type in ("boolean", "string"):
        return True if spec.type == "boolean" else "1"
    step = spec.resolution or (1 if spec.type == "integer" else None)
    number = max(limit.min or 0, step or 1) if limit.max is None else limit.max
    if step:
        steps = round(number / step, 6)
        number = round((-(-steps // 1) if limit.max is None else steps // 1) * step, 12)
    return int(number) if spec.type == "integer" else float(number)
