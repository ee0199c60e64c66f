"""What a run found, and vetoing what it suggests."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import cast

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command, pairs
from hardware_mcp.client.result_types import RunResults, SweepRound
from hardware_mcp.model.errors import Refused, quoted

_ID = argument("id", metavar="RUN", help="a run_id")
_COLUMNS = {
    "step": "Step",
    "role": "Role",
    "vial": "Vial",
    "temperature_c": "°C",
    "expected_mg_ml": "Expected",
    "concentration_mg_ml": "mg/mL",
    "uncertainty_mg_ml": "±",
    "area": "Area",
    "calibration": "Calibration",
    "flags": "Flags",
}
_MEASUREMENT_COLUMNS = {
    key: key.capitalize()
    for key in ("step", "condition", "plate", "well", "sample", "role", "quantity", "value", "unit", "flags")
}
_SAMPLE_COLUMNS = {key: key.capitalize() for key in ("sample", "concentration", "unit", "flags")}


@command(
    "results",
    _ID,
    argument("--csv", type=Path, metavar="FILE", help="write the measurements for a spreadsheet"),
    argument("--report", type=Path, metavar="FILE", help="write an HTML report with plots"),
    argument("--next-plan", type=Path, metavar="FILE", help="write the plan of the suggested next round"),
)
def results(call: Call) -> Output:
    """Show a run's measurements, conclusions and suggested next round."""
    args, written = call.args, []
    data = call.ask("results", run_id=args.id)
    for path, kind in ((args.csv, "csv"), (args.report, "html")):
        if path:
            written.append(_write(path, call.ask("results_export", run_id=args.id, format=kind)["text"]))
    if args.next_plan:
        next_round = _next_round(data)
        if not next_round.get("plan"):
            error = next_round.get("error")
            why = error["message"] if error else ""
            hint = f"`hwmcp results` says more. A next round follows a sweep that has ended. {why}".strip()
            raise Refused("not_found", "This run suggests no plan.", hint=hint)
        written.append(_write(args.next_plan, json.dumps(next_round["plan"], indent=2, ensure_ascii=False)))
    return Output({**data, "written": written}, lambda _: _show(data, written))


@command(
    "veto",
    _ID,
    argument("point", metavar="NAME=VALUE", nargs="+", help="as `hwmcp results` shows it"),
    argument("--reason", help="for the log"),
)
def veto(call: Call) -> Output:
    """Strike a point from what a run or a campaign suggests."""
    args = call.args
    answer = call.ask(
        "control_run", run_id=args.id, action="veto", point=pairs(args.point), reason=args.reason
    )
    return Output(answer, lambda data: display.say("Vetoed", display.one_line(data["vetoed"])))


def _next_round(data: RunResults) -> SweepRound:
    """A campaign's round has only `points` and `vetoed`."""
    return cast(SweepRound, data["next_round"] or {})


def _write(path: Path, text: str) -> str:
    try:
        path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    except OSError as error:
        message = f"{quoted(str(path), 300)} cannot be written: {error.strerror}."
        raise Refused("invalid_argument", message, hint="Close it if it is open, or name another.") from None
    return str(path)


def _cell(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else display.one_line(value)


def _table(title: str, columns: dict[str, str], rows: Iterable[Mapping[str, object]]) -> None:
    cells = ([_cell(row.get(key)) for key in columns] for row in rows)
    display.table(list(columns.values()), cells, title=title)


def _show(data: RunResults, written: list[str]) -> None:
    heading = f"Run {data['run_id']} of {data['experiment_id']}: {data['status'].replace('_', ' ')}"
    display.say(display.one_line(heading + " (simulated)" * data["simulated"]), style="bold")
    of_campaign = {"run_id": "Run"} if data["runs"] else {}
    _table("Measurements", of_campaign | _COLUMNS, data["rows"])
    if not data["rows"]:
        _table("Measurements", _MEASUREMENT_COLUMNS, data.get("measurements", []))
    for name, analysis in data.get("analyses", {}).items():
        fitted = [{"name": key, **each} for key, each in analysis["parameters"].items()]
        _table(f"Analysis {name}", {"name": "Parameter", "value": "Value", "uncertainty": "±"}, fitted)
        _table(f"Samples of {name}", _SAMPLE_COLUMNS, analysis["samples"])
        _lines(f"Notes on {name}", [*filter(None, [analysis["error"]]), *analysis["flags"]])
    lines = {
        "id": "Calibration",
        "steps": "From steps",
        "slope": "Slope",
        "r_squared": "R²",
        "drift": "Drift",
    }
    _table("Calibrations", of_campaign | lines, data["calibrations"])
    _table("Runs", of_campaign | {"point": "Point", "status": "Status", "value": "Value"}, data["runs"])
    flags = [f"Step {each['step']} of {each['run_id']}: {each['message']}" for each in data["flags"]]
    _lines("Flags", flags)
    _lines("Conclusions", [*(each["sentence"]["en"] for each in data["conclusions"]), *data["notes"]])
    next_round = _next_round(data)
    columns = {"point": "Point", "reason": "Why", "expected": "Expected", "uncertainty": "±"}
    _table("Next round", columns, next_round.get("points", []))
    refused = (
        f"{display.plain(each['point'])}: {each['message']}" for each in next_round.get("turned_down", ())
    )
    _lines("Turned down by the plan check", list(refused))
    for path in written:
        display.say("Wrote", path)


def _lines(title: str, lines: list[str]) -> None:
    if lines:
        display.say("\n" + title, style="bold")
    for line in lines:
        display.say(display.one_line(line))
