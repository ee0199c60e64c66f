"""Ties a plan's references to earlier steps, in quality conditions and delays, to compiled steps."""

import re

from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.plans.compiled import CompiledSample, Requirement, over_results
from hardware_mcp.plans.outline import Outline

_REFERENCE = re.compile(r"\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'|(?<![\w.])([A-Za-z]\w*)\.(\w+)", re.ASCII)


class References:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._steps: dict[int, dict[str | None, int]] = {}
        self._all: dict[int, list[int]] = {}
        self._sound: set[str] = set()

    def note(self, plan_step: int, sample: CompiledSample | None, number: int) -> None:
        self._steps.setdefault(plan_step, {})[sample.id if sample else None] = number
        self._all.setdefault(plan_step, []).append(number)

    def has_result(self, plan_step: int) -> bool:
        return plan_step in self._steps

    def find_all(self, reference: str | int) -> list[int]:
        """The compiled steps of that plan step, for every sample and round so far."""
        self.find(reference, None, last_will_do=True)
        return self._all[self._outline.number(reference)]

    def find(self, reference: str | int, sample: CompiledSample | None, *, last_will_do: bool = False) -> int:
        """The latest compiled step of that plan step: the one for the same sample, if it has one for each."""
        steps = self._steps.get(self._outline.number(reference))
        if not steps:
            message = f"The step {quoted(reference)} has given no result by then."
            raise invalid(message, "Name a step that comes earlier and has no error.")
        if found := steps.get(sample.id if sample else None) or steps.get(None):
            return found
        if last_will_do:
            return max(steps.values())
        message = f"The step {quoted(reference)} has one result for each sample, and none for this step."
        hint = "Put the condition on a step that acts on each of those samples, such as sample or inject."
        raise invalid(message, hint)

    def requirement(self, text: str, sample: CompiledSample | None) -> Requirement:
        named = (match for match in _REFERENCE.finditer(text) if match[1])
        reads = {match[0]: self.find(match[1], sample) for match in named}
        if text not in self._sound:
            try:
                over_results(text, reads)
            except ValueError as error:
                hint = "Give the earlier step an id, and compare <id>.<key of its result> with something."
                raise invalid(f"require cannot be used. {error}", hint) from None
            self._sound.add(text)
        return Requirement(text=text, reads=reads)
