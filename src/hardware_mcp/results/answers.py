"""What `results` says of a run or a campaign, and its exports."""

from hardware_mcp.analysis.report import as_html
from hardware_mcp.analysis.spreadsheet import as_csv
from hardware_mcp.campaigns import views
from hardware_mcp.model.errors import Json
from hardware_mcp.plans import parser
from hardware_mcp.results import next_round as refining
from hardware_mcp.results.service import Results, about, in_thread
from hardware_mcp.runs.run import Run

PAGE = 20
_PAGED = ("rows", "conclusions", "calibrations", "runs", "flags", "series", "lots", "devices")
_REFINING_POINTS, _DRAWN_TRACES = 3, 6
_NOT_LISTED = "It has injected nothing. `history` with its run_id gives the result of each action."


class Answers:
    def __init__(self, results: Results) -> None:
        self._results = results

    async def page(self, run: Run, number: int | None) -> Json:
        """That page of every list, or with None all. Only the first suggests a next round."""
        data, _ = await self._whole(run, suggest=number in (None, 1), points=False)
        counts = {"row_count": len(data["rows"])}
        if number is None:
            return data | counts | {"next_page": None}
        end, longest = number * PAGE, max(len(data[key]) for key in _PAGED)
        cut = {key: data[key][end - PAGE : end] for key in _PAGED}
        return data | cut | counts | {"next_page": number + 1 if end < longest else None}

    async def csv(self, run: Run) -> str:
        """A campaign that injects nothing has a row for each run."""
        data, _ = await self._whole(run, suggest=False, points=False)
        tried = [{"run_id": each["run_id"], **(each["point"] or {}), **each} for each in data["runs"]]
        rows = data["rows"] or [{k: v for k, v in each.items() if k != "point"} for each in tried]
        return await in_thread(lambda: as_csv(rows))

    async def html(self, run: Run) -> str:
        data, curves = await self._whole(run, suggest=True, points=True)
        ids = [row["chromatogram"] for row in data["rows"] if row["peaks"] is not None]
        traces = await self._results.traces(ids[:: max(1, -(-len(ids) // _DRAWN_TRACES))])
        return await in_thread(lambda: as_html(data, curves, traces))

    async def _whole(self, run: Run, *, suggest: bool, points: bool) -> tuple[Json, Json]:
        results, state = self._results, run.state
        parts = await results.parts(run)
        findings, vetoed = await results.findings(parts), results.vetoed(run.run_id)
        best = views.conclusions(state)
        if state.plan.campaign:
            next_round = {
                "points": [] if state.ending else [one.to_json() for one in views.waiting(state, vetoed)]
            }
        elif (
            suggest
            and state.end
            and findings.curves
            and (plan := await in_thread(lambda: parser.data(state.first.source)))
        ):
            next_round = await refining.closer_points(run, plan, findings, vetoed, _REFINING_POINTS)
        else:
            next_round = None
        listed = state.plan.campaign or any(each.rows for each in findings.assays.values())
        data = {
            "run_id": run.run_id,
            **about(run, parts),
            **findings.quantities,
            # Runs that differ in other factors as well are no sweep.
            "conclusions": best or findings.conclusions(),
            "notes": [] if best else findings.notes() if listed else [_NOT_LISTED],
            "next_round": next_round and next_round | {"vetoed": vetoed[-PAGE:]},
            "runs": [one.to_json() for one in views.experiments(state)],
            "calibrations": findings.calibrations(),
            "flags": [
                {"run_id": each.run_id} | {key: flag[key] for key in ("flag", "step", "message")}
                for each in parts
                for flag in each.state.flags
            ],
            "series": await results.series(run, points=points),
            "rows": await in_thread(findings.rows),
        }
        return data, await in_thread(findings.drawn) if points and not best else {}
