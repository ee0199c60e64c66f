"""The base classes of plan steps. A subclass declares its keys as fields, and how it compiles.

Its docstring and those of its fields are published in the plan's JSON Schema.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.plans.builder import PlanBuilder
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.plans.forecast import Forecast
from hardware_mcp.plans.key_types import Label, number_spec
from hardware_mcp.plans.language import OperationKeys, StepKeys


class PlanStep(StepKeys):
    position: ClassVar[int] = 1000
    """Where it is listed. Those with the same position go by name."""
    assay: ClassVar[str | None] = None
    """The registered assay that reads its results."""

    @abstractmethod
    def compile(self, plan: PlanBuilder) -> None:
        """Adds its primitive steps. It does no I/O, and is called again for each round and each check."""

    @classmethod
    def take_over(cls, plan: PlanBuilder, done: CompiledStep) -> None:
        """For a plan that replaces a run's remaining steps: notes what such a step has left behind."""

    @classmethod
    def sweep_key(cls, parameter: str, keys: Mapping[str, object], named: bool) -> str | None:
        """Which of the written keys holds that parameter. With `named`, the sweep names this step."""
        field = None if parameter in StepKeys.model_fields else cls.model_fields.get(parameter)
        return parameter if field and number_spec(field) else None

    def sweep_spec(self, parameter: str, lab: Forecast) -> ValueSpec | None:
        return number_spec(type(self).model_fields[parameter])

    def at(self, parameter: str, value: float) -> Self:
        """The step as it is in one round of a sweep. Raises ValidationError for a wrong value."""
        keys = {name: getattr(self, name) for name in self.model_fields_set}
        return self.model_validate(
            keys | {parameter: int(value) if value.is_integer() else value}, by_name=True
        )


class Operation(PlanStep, OperationKeys):
    """A step that asks for a device of one of its `classes`."""

    settles: ClassVar[bool] = False
    """It waits by itself for what earlier steps have set."""


class LabwareOperation(Operation):
    """An operation on one piece of labware, which `plan.labware(self.labware)` gives."""

    labware: Label | None = None
    """A barcode, or its slot. Default: the samples' vials, or else the labware of the step before."""
