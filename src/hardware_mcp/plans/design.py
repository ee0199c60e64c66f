"""What an extension adds to a plan as a whole: keys at its top, and the samples and sweep that they mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from hardware_mcp.model.errors import Refused, invalid
from hardware_mcp.model.schema import Section
from hardware_mcp.plans.compiled import MAX_STEPS, CompiledSample
from hardware_mcp.plans.forecast import Forecast
from hardware_mcp.plans.language import WrittenPlan
from hardware_mcp.plans.report import Report
from hardware_mcp.plans.sweep import Rounds


@dataclass(frozen=True)
class PlannedSample:
    name: str
    sweep_values: frozenset[float] | None = None
    """The rounds in which it is worked on. None: all."""


class Design:
    """A plan's samples and sweep. This one has neither."""

    sample_count = 0
    prepared_at: int | None = None
    """The plan step that prepares the samples."""
    sized_at: int | None = None
    """The plan step under which it is said that the plan is too large."""
    size_hint = "Use fewer values, or split it up."
    measuring_hint = "Add a step that measures it."

    def rounds(self, report: Report) -> Rounds | None:
        return None

    @property
    def samples(self) -> Mapping[str, PlannedSample]:
        """By id. They are asked for only once `sample_count` has passed."""
        return {}

    def place(self, lab: Forecast) -> list[CompiledSample]:
        """Gives the samples their wells, when a step first needs them."""
        raise invalid("The plan has no samples for this step.", "List samples.")


class PlanKeys(Section):
    """Keys at the top of a plan. It is registered under the name of each."""

    listed_under: ClassVar[dict[str, str]] = {}
    """By key, the step under which a mistake in it is listed."""

    @classmethod
    def design(cls, plan: WrittenPlan) -> Design | None:
        """None leaves the plan as it is. The plan's `heading` is an instance of this class."""
        return None


def require_few_steps(count: int, hint: str) -> None:
    if count > MAX_STEPS:
        message = f"The plan would have at least {count} steps, and at most {MAX_STEPS} are allowed."
        raise Refused("limit_exceeded", message, hint=hint)
