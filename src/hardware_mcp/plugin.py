"""All that another package needs to add plan steps and analyses. It imports nothing else of ours.

A package names its classes in two groups of entry points:

- `hardware_mcp.operations`: a `PlanStep`, most often an `Operation`, under the name of the step.
  A `PlanKeys` adds keys to the top of a plan.
- `hardware_mcp.analyses`: an `AnalysisMethod`, under the name that `analyze` gives as its `method`.
  An `Assay` reads the results of its own steps without being asked.

A step only says which primitive steps it stands for. Those pass the same check, approval and pipeline as any.
"""

from hardware_mcp.analysis.findings import (
    AssayReport,
    Axis,
    CalibrationLine,
    Findings,
    Point,
    ResultRow,
    SeriesFindings,
)
from hardware_mcp.analysis.method import AnalysisMethod
from hardware_mcp.analysis.plots import Layer, Pairs, plot, table, thinned
from hardware_mcp.catalog.tables import Table, read_table
from hardware_mcp.model.errors import Json, Refused, invalid, quoted, suggest
from hardware_mcp.model.inventory import Labware
from hardware_mcp.model.labware import USUAL_TIME_CONSTANT_S, Slot, position, well_name
from hardware_mcp.model.labware import Kind as LabwareKind
from hardware_mcp.model.measurement import AnalysedSample, Analysis, FittedParameter, Measurement
from hardware_mcp.model.pipettes import LiquidClass, Mix, Move, NewTip
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.record import Omitted
from hardware_mcp.model.schema import Scalar, Section
from hardware_mcp.model.text import folded
from hardware_mcp.plans.assay import Assay, Correction, EndedStep, Locate, ReportParts, RunSnapshot
from hardware_mcp.plans.builder import PlanBuilder, between
from hardware_mcp.plans.compiled import (
    MAX_STEPS,
    CompiledSample,
    CompiledStep,
    KeyParameter,
    Place,
    SweptParameter,
)
from hardware_mcp.plans.design import Design, PlanKeys, PlannedSample, require_few_steps
from hardware_mcp.plans.forecast import Forecast
from hardware_mcp.plans.key_types import (
    AS_LIST,
    WHOLE_NUMBER,
    Celsius,
    Deadline,
    Flag,
    Kelvins,
    Label,
    Labels,
    Microlitres,
    Milligrams,
    Nanometres,
    Rpm,
    Seconds,
    Wells,
    quantity,
)
from hardware_mcp.plans.language import WrittenPlan, WrittenStep
from hardware_mcp.plans.logistics import within_limit
from hardware_mcp.plans.pipetting import can_pipette, most_to_mix, pipette, portions, well_to_well
from hardware_mcp.plans.report import AlreadyReported, Report
from hardware_mcp.plans.step import LabwareOperation, Operation, PlanStep
from hardware_mcp.plans.sweep import Rounds, evenly_spaced
from hardware_mcp.plans.worklists import worklist_moves
from hardware_mcp.safety.chemistry import ROOM_C, plain_name
from hardware_mcp.safety.inventory_transaction import unmet
from hardware_mcp.safety.wells import paired, wells_in

__all__ = [  # noqa: RUF022
    # To write a step: its base classes, the types of its keys, and what it compiles against.
    "PlanStep", "Operation", "LabwareOperation", "Section", "Refused", "invalid", "unmet", "quoted",
    "suggest", "quantity", "WHOLE_NUMBER", "Celsius", "Deadline", "Flag", "Kelvins", "Label", "Labels",
    "Microlitres", "Milligrams", "Nanometres", "Rpm", "Scalar", "Seconds", "Wells", "AS_LIST",
    "PlanBuilder", "Forecast", "DevicePolicy", "Labware", "LabwareKind", "Slot", "Place", "CompiledSample",
    "CompiledStep", "KeyParameter",
    # To write an analysis method.
    "AnalysisMethod", "Measurement", "Analysis", "FittedParameter", "AnalysedSample",
    # For steps that pipette or heat.
    "pipette", "Move", "Mix", "NewTip", "LiquidClass", "can_pipette", "portions", "most_to_mix", "paired",
    "wells_in", "well_name", "position", "well_to_well", "worklist_moves", "plain_name", "within_limit",
    "between", "ROOM_C", "USUAL_TIME_CONSTANT_S",
    # Only for a whole assay: keys at the top of a plan, its samples, and how its results are read.
    "PlanKeys", "Design", "PlannedSample", "Rounds", "WrittenPlan", "WrittenStep", "Report",
    "AlreadyReported", "MAX_STEPS", "evenly_spaced", "require_few_steps",
    "Assay", "RunSnapshot", "EndedStep", "SweptParameter", "Locate", "Correction", "Point", "Findings",
    "Axis", "SeriesFindings", "ResultRow", "CalibrationLine", "AssayReport", "ReportParts", "Layer", "Pairs",
    "plot", "table", "thinned", "Table", "read_table", "folded", "Json", "Omitted",
]  # fmt: skip
