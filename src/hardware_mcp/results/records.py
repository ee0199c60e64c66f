"""What `results` and its companions give."""

from hardware_mcp.analysis.findings import AssayReport, Point, RefiningPoint
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.errors import Json
from hardware_mcp.model.measurement import Analysis, Measurement
from hardware_mcp.model.record import Omitted, Record, Result
from hardware_mcp.runs.records import CampaignRun, Suggestion
from hardware_mcp.runs.status import RunStatus


class ReagentLot(Record):
    substance: str | None
    lot: str | None


class DeviceUsed(Record):
    name: str
    type: str
    serial: str | None
    simulated: bool


class RoomClimate(Record):
    """Means over the run. None where they are unknown."""

    temperature_c: float | None = None
    humidity_percent: float | None = None


class RunCircumstances(Record):
    """Which run it was, and what else may explain its results."""

    experiment_id: str
    status: RunStatus
    finished_at: str | None
    objective: str
    simulated: bool
    lots: list[ReagentLot]
    devices: list[DeviceUsed]
    room: RoomClimate


class RefusedPoint(Record):
    point: Point
    code: str
    message: str


class CampaignRound(Record):
    points: list[Suggestion]
    vetoed: list[Point]


class SweepRound(Record):
    points: list[RefiningPoint]
    plan: Json | None
    """None if no round is possible."""
    turned_down: list[RefusedPoint]
    """Points that failed the plan check."""
    error: ErrorInfo | None
    """Why there is none, if somebody can change that."""
    vetoed: list[Point]


class ResultFlag(Record):
    run_id: str
    flag: str
    step: int
    message: str


class SeriesSummary(Record):
    """It has what `history` needs to give all of the series."""

    device: str
    property: str
    since: str
    until: str
    unit: str | None
    count: int
    min: int | float
    max: int | float
    points: Omitted[list[tuple[str, float]]] = None
    """Enough to draw it, extremes included."""


class RunResults(Result, RunCircumstances, AssayReport):
    """What `results` gives."""

    run_id: str
    next_round: SweepRound | CampaignRound | None
    runs: list[CampaignRun]
    flags: list[ResultFlag]
    series: list[SeriesSummary]
    measurements: Omitted[list[Measurement]] = None
    """Only of a plan with `sweep` or `analyze`."""
    analyses: Omitted[dict[str, Analysis]] = None
    """By the id of the `analyze` step."""
    row_count: int
    next_page: int | None = None


class ResultsExport(Result):
    text: str


class FittedCurves(Result):
    curves: dict[str, list[list[float]]]
    """By sample, points of x, value and one standard deviation."""


class TracePoints(Result):
    points: list[tuple[float, float]]


class PointVetoed(Result):
    run_id: str
    vetoed: Point
