"""The plan step `analyze`. It moves nothing: `results` works the analysis out from what the run stored."""

from functools import cache
from typing import Annotated, cast

from pydantic import BaseModel, Field, create_model

from hardware_mcp.analysis.method import AnalysisMethod
from hardware_mcp.model.schema import Name
from hardware_mcp.plans.builder import PlanBuilder
from hardware_mcp.plans.compiled import AnalysisRequest
from hardware_mcp.plans.key_types import AS_LIST, Label
from hardware_mcp.plans.step import PlanStep


class Analyze(PlanStep):
    """Analyse what earlier steps measured, once after any sweep. A method adds keys, such as model."""

    position, after_sweep = 900, True
    id: Name
    of: Annotated[list[Name | int], Field(min_length=1), AS_LIST]
    """The ids or numbers of those steps."""
    method: Label

    def compile(self, plan: PlanBuilder) -> None:
        emitter = plan.emitter
        numbers = sorted({number for each in self.of for number in emitter.references.find_all(each)})
        own_keys = set(Analyze.model_fields)
        options = self.model_dump(mode="json", exclude=own_keys, exclude_none=True, by_alias=True)
        request = AnalysisRequest(id=self.id, method=self.method, options=options, of=numbers)
        emitter.follows = emitter.last_of({*emitter.follows, *numbers})
        summary = f"Analyse with {self.method}"
        emitter.pause("hold", None, summary, main=True, state="ready for analysis", analysis=request)


@cache
def with_options(method: type[AnalysisMethod]) -> type[Analyze]:
    """The step with that method's keys beside its own."""
    bases: tuple[type[BaseModel], ...] = (Analyze, method)
    return cast(type[Analyze], create_model("Analyze", __base__=bases))
