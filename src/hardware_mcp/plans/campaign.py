"""The `campaign` key of a plan. The docstrings are published in the plan's JSON Schema."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from hardware_mcp.model.schema import Name, Section
from hardware_mcp.plans.key_types import Label, Seconds

_COLUMNS = {"run_id", "point", "status", "value", "expected", "uncertainty"}
Objective = Annotated[str, StringConstraints(pattern=r"^(concentration|[A-Za-z]\w*\.\w+)$", max_length=200)]


class Bounds(Section):
    min: float
    max: float
    step: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not 0 < self.max - self.min < 1e100:
            raise ValueError("min must be below max.")
        return self


class Campaign(Section):
    """Repeats the plan as runs, under one approval. With no objective it refines the temperatures."""

    maximize: Objective | None = None
    """concentration, or <id>.<key> of a step's result."""
    minimize: Objective | None = None
    factors: Annotated[
        dict[Name, Bounds | Annotated[list[float | Label], Field(min_length=1, max_length=50)]],
        Field(max_length=20),
    ] = {}
    """A value in the plan that is exactly ${name} stands for that factor."""
    max_runs: int = Field(ge=1, le=500)
    max_hours: Annotated[float, Field(gt=0)] | None = None
    batch: int = Field(default=3, ge=1, le=50)
    veto_s: Seconds = 60
    """How long suggestions wait for a veto."""
    seed: int = Field(default=0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.maximize and self.minimize:
            raise ValueError("Give maximize or minimize, not both.")
        if bool(self.objective) != bool(self.factors):
            raise ValueError("factors go with maximize or minimize, and each of those needs factors.")
        if taken := sorted(self.factors.keys() & _COLUMNS):
            raise ValueError(f"{taken[0]} is a column of the results. Give that factor another name.")
        return self

    @property
    def objective(self) -> str | None:
        return self.maximize or self.minimize
