"""A snapshot of a run, its measurements, and the analyses that its `analyze` steps ask for."""

import asyncio
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from anyio import to_thread

from hardware_mcp.analysis.method import AnalysisMethod
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.inventory import WellLabel
from hardware_mcp.model.measurement import Analysis, Measurement
from hardware_mcp.plans import registry
from hardware_mcp.plans.assay import EndedStep, RunSnapshot
from hardware_mcp.plans.compiled import AnalysisRequest, Place
from hardware_mcp.plans.registry import ANALYSES, Overdue, overdue, plugin_code, within_time_limit
from hardware_mcp.runs.records import StepProgress
from hardware_mcp.runs.state import RunState
from hardware_mcp.runs.status import StepStatus

MAX_ANALYSIS_BYTES = 1_000_000


def snapshot(state: RunState, latest: Mapping[int, StepProgress] | None = None) -> RunSnapshot:
    """A copy that a thread can work on while the run goes on. `latest` is what is about to be recorded."""
    progress = {**state.progress, **(latest or {})}
    times = {number: each.ended_t for number, each in progress.items() if each.ended_t is not None}
    in_order = {number: progress[number] for number in sorted(times, key=times.__getitem__)}
    ended = [
        EndedStep(
            state.steps[number],
            succeeded=each.status is StepStatus.SUCCEEDED,
            ended_t=times[number] * each.speed,
            device=state.progress[number].device or state.steps[number].device,
            result=each.result or {},
            readings=each.readings or {},
            artifacts=each.artifacts or (),
            actual=each.actual,
            wells=each.wells or {},
        )
        for number, each in in_order.items()
    ]
    flags: dict[str, list[tuple[str, int]]] = {}
    for flag in state.flags:
        for sample in flag.samples:
            flags.setdefault(sample, []).append((flag.flag, flag.step))
    added = state.steps.keys() - state.proposal_of.keys()
    sweep = next(filter(None, (each.entry.plan.sweep for each in reversed(state.approved))), state.plan.sweep)
    return RunSnapshot(state.run_id, dict(state.steps), added, ended, dict(state.samples), flags, sweep)


def measurements(run: RunSnapshot, by_assay: Sequence[Measurement]) -> list[Measurement]:
    """In the order in which they were made, each with the condition of its step."""
    derived: dict[int | None, list[Measurement]] = {}
    for each in by_assay:
        derived.setdefault(each.step, []).append(each)
    names = {sample.place: sample.name for sample in run.samples.values()}
    found = []
    for ended in run.ended:
        step = ended.step
        sample = run.samples.get(step.sample or "")
        place = step.portion or (sample.place if sample else None)
        if sample and place:
            names[place] = sample.name
        for each in derived.get(step.number) or (_numbers(ended) if ended.succeeded else ()):
            where = Place(labware=each.plate, well=each.well) if each.plate and each.well else place
            if where:
                each.plate, each.well = where.labware, where.well
                each.sample = each.sample or names.get(where)
                if where.labware == ended.result.get("labware") and where.well in ended.wells:
                    _label(each, ended.wells[where.well])
            each.step, each.condition = step.number, dict(step.condition)
            each.device, each.time_s = ended.device, round(ended.ended_t, 3)
            each.flags = each.flags or (["missing"] if each.value is None else [])
            found.append(each)
    return found


def _label(measurement: Measurement, well: WellLabel) -> None:
    measurement.sample, measurement.role = measurement.sample or well.sample, measurement.role or well.role
    measurement.samples = well.samples if len(well.samples) > 1 else None
    measurement.concentrations = well.concentrations or None
    measurement.dilution, measurement.columns = well.dilution, well.columns


def _numbers(ended: EndedStep) -> Iterator[Measurement]:
    """Each number of its result and readings. A result with `labware` may give `values` by well."""
    step, result = ended.step, ended.result
    plate, by_well = result.get("labware"), result.get("values")
    if isinstance(plate, str) and isinstance(by_well, dict):
        quantity = (step.name or "values").removeprefix("read_")
        nm = _number(step.args.get("wavelength_nm", step.args.get("emission_nm")))
        for well, raw in by_well.items():
            yield Measurement(plate=plate, well=well, quantity=quantity, value=_number(raw), wavelength_nm=nm)
    for key, raw in result.items():
        if (value := _number(raw)) is not None:
            unit = step.key.unit if step.key and step.key.measured_by == f"result.{key}" else None
            yield Measurement(quantity=key, value=value, unit=unit)
    for name, reading in ended.readings.items():
        value = _number(reading.value)
        if name not in result and (value is not None or reading.unit):
            yield Measurement(quantity=name, value=value, unit=reading.unit)
    # The run has read it apart from the step's own readings, as it does the temperature at a hold's end.
    own = step.key if step.key and step.key.device in (None, step.device) else None
    if own and not own.measured_by.startswith("result.") and own.measured_by not in ended.readings:
        yield Measurement(quantity=own.measured_by, value=ended.actual, unit=own.unit)


def _number(raw: object) -> float | None:
    if isinstance(raw, bool) or not isinstance(raw, int | float):
        return None
    return float(raw) if abs(raw) < 1e308 else None


async def analyses(run: RunSnapshot, measured: Sequence[Measurement], has_ended: bool) -> dict[str, Analysis]:
    """Of each `analyze` step that was reached and, once the run has ended, of the others too."""
    succeeded = {each.step.number for each in run.ended if each.succeeded}
    found = {}
    for step in run.steps.values():
        if (request := step.analysis) and (has_ended or step.number in succeeded):
            numbers = set(request.of)
            work = partial(_analyze, request, [each for each in measured if each.step in numbers])
            try:
                # A thread of its own, so that a method that blocks for good holds up nothing else.
                async with asyncio.timeout(registry.TIME_LIMIT_S):
                    analysis = await to_thread.run_sync(work, abandon_on_cancel=True)
            except TimeoutError:
                analysis = Analysis(error=overdue("It").message)
            except Refused as refusal:
                analysis = Analysis(error=refusal.message)
            model = request.options.get("model")
            analysis.method = request.method
            analysis.model = analysis.model or (model if isinstance(model, str) else None)
            analysis.flags += [] if numbers <= succeeded else ["incomplete"]
            found[request.id] = analysis
    return found


def _analyze(request: AnalysisRequest, measured: Sequence[Measurement]) -> Analysis:
    method = ANALYSES.require(request.method, AnalysisMethod)
    with plugin_code(ANALYSES.title(request.method)):
        copies = [each.model_copy(deep=True) for each in measured]
        try:
            analysis = within_time_limit(
                lambda: method.model_validate(request.options, strict=False).analyze(copies)
            )
        except Overdue:
            raise overdue("It") from None
        if not isinstance(analysis, Analysis):
            raise TypeError("it gave no Analysis")
        for name, parameter in analysis.parameters.items():
            if not math.isfinite(parameter.value):
                raise ValueError(f"its parameter {name} is {parameter.value}")
        # Through JSON, so that what cannot be sent fails here.
        text = analysis.model_dump_json().encode()
        if len(text) > MAX_ANALYSIS_BYTES:
            raise ValueError(f"it gave more than {MAX_ANALYSIS_BYTES} bytes")
        return Analysis.model_validate_json(text)
