"""Saved procedures: plans that worked, with parameters, each a file in the lab's `Procedures/` folder."""

import asyncio
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from hardware_mcp.catalog import yaml_reader
from hardware_mcp.catalog.diagnostics import InvalidLab, Mistake
from hardware_mcp.catalog.validation import validate
from hardware_mcp.catalog.yaml_writer import to_text
from hardware_mcp.experience.files import stamp
from hardware_mcp.experience.sources import Passage, Source
from hardware_mcp.kernel.lab_actions import LabAction, Prepared
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.record import Omitted, Record
from hardware_mcp.model.schema import File, Name, Section
from hardware_mcp.model.secrets import scrub
from hardware_mcp.plans import parser as plans
from hardware_mcp.plans.check import off_the_loop
from hardware_mcp.runs.service import Runs
from hardware_mcp.runs.status import RunStatus, StepStatus

FOLDER = "Procedures"
_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)$)\w[\w-]{0,63}")
_PARAMETERS = {
    "name": "Letters, digits, - and _. It replaces a procedure of that name.",
    "description": "What it is for. `search` finds it by these words.",
    "run_id": "A run that succeeded as it was planned.",
    "parameters": "Optional: each name with its place, or places, in the plan. Lists count from 1: "
    '{"volume_ul": "operation_sequence.3.args.volume_ul"}. The value there is its default.',
}


class ProcedureFile(File):
    description: str
    parameters: dict[Name, Any] = {}
    """Each with its default. In the plan, a value that is exactly `${name}` stands for it."""
    origin: dict[str, str] = {}
    plan: dict[str, Any]


class ProcedureSummary(Record):
    """A saved procedure, or the `error` in its file."""

    name: str
    description: Omitted[str] = None
    parameters: Omitted[Json] = None
    error: Omitted[str] = None


class _SaveRequest(Section):
    name: str
    description: str = Field(min_length=1, max_length=2000)
    run_id: str
    parameters: dict[Name, str | list[str]] = Field(default={}, max_length=100)


class Procedures:
    """The files are read as they stand: a run of one is checked and approved like any other."""

    def __init__(self, root: Path, runs: Runs) -> None:
        self._folder, self._runs = root / FOLDER, runs
        self._summaries: dict[tuple[Path, str], ProcedureSummary] = {}
        """By file and stamp, since every `describe` lists them all."""
        description = "Save the plan of a run as a procedure, which start_run then takes by name."
        self.actions = {"save_procedure": LabAction(description, _PARAMETERS, self._prepare)}

    def listed(self) -> list[ProcedureSummary]:
        found, summaries = [], {}
        for name, file in self._files().items():
            key = file, stamp(file)
            try:
                summaries[key] = self._summaries.get(key) or _summary(name, _load(file))
                found.append(summaries[key])
            except Refused as refusal:
                found.append(ProcedureSummary(name=name, error=refusal.message))
        self._summaries = summaries
        return found

    def plan(self, name: str, args: Json) -> Json:
        file = self._named(name)
        if file is None:
            hint = suggest(name, self._files())
            raise Refused("not_found", f"The lab has no procedure {quoted(name)}.", hint=hint)
        procedure = _load(file)
        for given in args.keys() - procedure.parameters.keys():
            message = f"The procedure {name} has no parameter {quoted(given)}."
            raise Refused("invalid_argument", message, hint=suggest(given, procedure.parameters))
        return dict(plans.filled(procedure.plan, procedure.parameters | args))

    def sources(self) -> Iterator[Source]:
        """For `search`."""
        for name, file in self._files().items():
            yield Source(_shown(file), stamp(file), {"procedure": name}, partial(_passages, file))

    def _files(self) -> dict[str, Path]:
        files = (each for each in self._folder.glob("*") if each.suffix.lower() in (".yaml", ".yml"))
        # Of two with one name, the .yaml counts.
        found = {file.stem: file for file in sorted(files, reverse=True) if _NAME.fullmatch(file.stem)}
        return dict(sorted(found.items()))

    def _named(self, name: str) -> Path | None:
        return {each.casefold(): file for each, file in reversed(self._files().items())}.get(name.casefold())

    async def _prepare(self, caller: Caller, args: Json) -> Prepared:
        request = _parsed(args)
        run = await self._runs.find(caller, request.run_id)
        deviated = len(run.state.approved) > 1 or run.state.steps_with(StepStatus.SKIPPED)
        if run.status is not RunStatus.SUCCEEDED or run.twins or deviated:
            what = "not the plan as it was written" if deviated else run.status
            message = f"The run {request.run_id!r} is {'a rehearsal' if run.twins else what}."
            hint = "Save a plan that has run to its end on the devices."
            raise Refused("invalid_argument", message, hint=hint)
        plan = scrub(await off_the_loop(lambda: plans.data(run.state.first.source) or {}))
        defaults = {name: _take_out(plan, name, places) for name, places in request.parameters.items()}
        description = scrub(request.description)
        procedure = ProcedureFile.model_construct(description=description, parameters=defaults, plan=plan)
        await off_the_loop(lambda: _text(procedure))
        existing = self._named(request.name)
        file = existing or self._folder / f"{request.name}.yaml"

        async def save(by: str) -> Json:
            if self._named(request.name) != existing:
                raise Refused("invalid_argument", "That name was taken meanwhile.", hint="Ask again.")
            origin = {"run_id": run.run_id, "agent": caller.name, "confirmed_by": by, "at": run.clock.stamp()}
            await asyncio.to_thread(_write, file, procedure.model_copy(update={"origin": origin}))
            return {"procedure": file.stem, "file": _shown(file), "parameters": defaults}

        verb = "replaces" if existing else "becomes"
        summary = f"The plan of the run {request.run_id!r} {verb} the lab's procedure {file.stem}."
        return Prepared(summary, save)


def _shown(file: Path) -> str:
    return f"{FOLDER}/{file.name}"


def _passages(file: Path) -> list[Passage]:
    try:
        procedure = _load(file)
    except Refused as refusal:
        raise ValueError(refusal.message) from None
    lines = [procedure.description, str(procedure.plan.get("objective", ""))]
    lines.append(f"Parameters: {json.dumps(procedure.parameters, ensure_ascii=False)}")
    return [Passage("procedure", _shown(file), "\n".join(filter(None, lines)), file.stem)]


def _summary(name: str, procedure: ProcedureFile) -> ProcedureSummary:
    return ProcedureSummary(name=name, description=procedure.description, parameters=procedure.parameters)


def _parsed(args: object) -> _SaveRequest:
    try:
        request = _SaveRequest.model_validate(args)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name = str(error["loc"][0])
        hint = _PARAMETERS.get(name) or suggest(name, _PARAMETERS)
        raise Refused("invalid_argument", f"{quoted(name)}: {error['msg']}.", hint=hint) from None
    if not _NAME.fullmatch(request.name):
        message = f"{quoted(request.name)} cannot be its name."
        raise Refused("invalid_argument", message, hint=_PARAMETERS["name"])
    return request


def _take_out(plan: object, name: str, places: str | list[str]) -> Any:
    """Put the parameter's placeholder in its places, and give the value that stood there."""
    values = []
    for place in [places] if isinstance(places, str) else places:
        node: Any = plan
        for part in place.split("."):
            keys = {key: key for key in node} if isinstance(node, dict) else {}
            if isinstance(node, list):
                keys = {str(index + 1): index for index in range(len(node))}
            if part not in keys:
                message = f"The plan has no {quoted(place)}, for the parameter {name}."
                raise Refused("invalid_argument", message, hint=suggest(part, keys))
            parent, key, node = node, keys[part], node[keys[part]]
        values.append(node)
        parent[key] = f"${{{name}}}"
    agree = values and all(each == values[0] for each in values)
    if not agree or plans.PLACEHOLDER.search(json.dumps(values)):
        message = f"The places of {name} must hold one value, and belong to no other parameter."
        raise Refused("invalid_argument", message, hint=_PARAMETERS["parameters"])
    return values[0]


def _load(file: Path) -> ProcedureFile:
    mistakes: list[Mistake] = []
    node = yaml_reader.read(file, _shown(file), mistakes)
    procedure = validate(ProcedureFile, node, mistakes) if node else None
    if node is None or procedure is None or mistakes:
        message = f"{mistakes[0].file}:{mistakes[0].line}: {mistakes[0].message}"
        raise Refused("invalid_argument", message, hint="Correct the file.")
    return procedure.model_copy(update={"plan": plans.as_meant(node.at("plan"))})


def _text(procedure: ProcedureFile) -> str:
    """Refuses what could not be read back."""
    text, hint = to_text(procedure.model_dump()), "Keep it as a plan's file."
    if len(text.encode()) > yaml_reader.MAX_BYTES:
        raise Refused("limit_exceeded", "A procedure's file has at most 1 MiB.", hint=hint)
    try:
        yaml_reader.from_text(text, "", [])
    except InvalidLab as error:
        message = f"It is too large for a procedure. {error.mistakes[0].message}"
        raise Refused("limit_exceeded", message, hint=hint) from None
    return text


def _write(file: Path, procedure: ProcedureFile) -> None:
    text, draft = _text(procedure), file.with_suffix(".draft")
    try:
        file.parent.mkdir(exist_ok=True)
        draft.write_text(text, encoding="utf-8")
        draft.replace(file)
    except OSError as error:
        raise Refused("unavailable", f"It cannot be saved: {error}", hint="Free some disk space.") from None
