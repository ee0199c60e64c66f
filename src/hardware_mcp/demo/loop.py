"""The closed loop: a solubility screen, a detector that drifts, the conclusion, and a refining round."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import cast

from ruamel.yaml import YAML

from hardware_mcp.client.result_types import ResultRow, RunResults, RunSummary, SweepRound
from hardware_mcp.demo.chemistry import HPLC, SAMPLER, SCREEN
from hardware_mcp.demo.client import Agent, expect
from hardware_mcp.model.errors import Json, LabError
from hardware_mcp.sim.control import RemoteSimulator

SPEED = 1000
"""The two rounds take about nine hours of simulated time."""
CALIBRATION = {"standards_mg_ml": [1, 4, 10], "control_mg_ml": 5}
SCREEN_RUN, REFINING_RUN = "screen", "refine"
Approve = Callable[[str], Awaitable[object]]


def screen() -> Json:
    plan: Json = YAML(typ="safe").load(SCREEN)
    plan["operation_sequence"][-1]["calibration"] = CALIBRATION
    return plan


async def walk(agent: Agent, approve: Approve, lab: Path, plan: Json, drift_after: int = 19) -> None:
    agent.tell("heading", "Screen: " + plan["objective"])
    await agent.quietly("get", device=HPLC)
    detector = RemoteSimulator(lab, HPLC)
    await asyncio.to_thread(detector.inject, "detector_drift", loss=0.12, after=drift_after, over=2)
    agent.says(
        f"Unknown to the lab, the detector will lose 12% of its response after {drift_after} injections."
    )
    await _run(agent, approve, SCREEN_RUN, plan)

    agent.tell("heading", "Read the conclusion")
    found = await _results(agent, SCREEN_RUN)
    for line in found["calibrations"]:
        how = f"replaces {line['replaces']}" if line["replaces"] else f"has R² = {line['r_squared']:.4f}"
        agent.says(f"The calibration {line['id']} {how}.")
    for claim in found["conclusions"]:
        agent.says(claim["sentence"]["en"])

    agent.tell("heading", "Refine it")
    suggested = cast(SweepRound, found["next_round"] or {"plan": None})
    if not suggested["plan"]:
        message = f"The demo expected a next round, but got {suggested}."
        raise LabError(
            "unavailable", message, hint="Run it with --dir, and see `hwmcp results screen` there."
        )
    points = (f"{each['point']['temperature_c']:g} °C ({each['reason']})" for each in suggested["points"])
    agent.says(f"Suggested, and passed by the plan check: {', '.join(points)}.")
    await _run(agent, approve, REFINING_RUN, suggested["plan"])
    refined = await _results(agent, REFINING_RUN)
    for row in (row for row in refined["rows"] if row["used"]):
        value = f"{row['concentration_mg_ml']:.2f} ± {row['uncertainty_mg_ml']:.2f} mg/mL"
        agent.says(f"{row['vial']} at {row['temperature_c']:.1f} °C: {value}")

    agent.tell("heading", "Remember it")
    for hit in (await agent.call("search", query="solubility in acetone"))["results"]:
        if hit["kind"] == "conclusion" and hit["data"]["solvent"] == "acetone":
            lots = ", ".join(f"{each['substance']} {each['lot']}" for each in hit["data"]["lots"])
            agent.says(f"Run {hit['run_id']}: {len(hit['data']['readings'])} readings, with the lots {lots}.")

    agent.tell("heading", "Compare with the simulated world, which the analysis cannot see")
    drawn = await asyncio.to_thread(lambda: RemoteSimulator(lab, SAMPLER).state["drawn"])
    errors = _errors([row for each in (found, refined) for row in each["rows"] if row["vial"]], drawn)
    agent.says(
        f"The worst of {len(errors)} measurements is {max(errors):.1%} from what its vial really held."
    )
    agent.says("Its solubilities are fitted to CombiSolu-Exp (Vermeire, Chung and Green, 2022; CC BY 4.0).")


def _errors(rows: list[ResultRow], drawn: list[Json]) -> list[float]:
    """The sampler's simulator lists what it drew, in the order in which each was first injected."""
    aliquots = dict.fromkeys((row["run_id"], row["sampled_in"]) for row in rows)
    truth = {key: sum(each["mg_per_ml"].values()) for key, each in zip(aliquots, drawn, strict=True)}
    used = (row for row in rows if row["used"])
    return [abs(row["concentration_mg_ml"] / truth[row["run_id"], row["sampled_in"]] - 1) for row in used]


async def _run(agent: Agent, approve: Approve, run_id: str, plan: object) -> None:
    agent.tell("call", f'start_run {{"run_id": "{run_id}", "plan": …}}')
    run: RunSummary = expect(await agent.quietly("start_run", run_id=run_id, plan=plan), "awaiting_approval")
    agent.says(f"The plan passes its check: {run['progress']['total']} steps. The operator approves it.")
    await approve(run_id)
    flags, quarters = 0, 0
    while True:
        run = cast(RunSummary, await agent.quietly("wait", run_id=run_id, wait_s=1))
        if run["status"] == "succeeded":
            break
        if run["status"] != "paused" or any(each["needs_resume"] for each in run["holds"]):
            expect({"status": run["status"], "error": run["error"] or run["holds"]}, "running")
        if (reached := int(4 * run["progress"]["fraction"])) > quarters:
            agent.says(f"{run['progress']['done']} of {run['progress']['total']} steps are done.")
            quarters = reached
        flags = _say_flags(agent, run, flags)
    _say_flags(agent, run, flags)


def _say_flags(agent: Agent, run: RunSummary, shown: int) -> int:
    for flag in run["flags"][::-1][: run["flag_count"] - shown][::-1]:
        agent.says(f"Step {flag['step']}: {flag['message']}")
    return run["flag_count"]


async def _results(agent: Agent, run_id: str) -> RunResults:
    found = page = await agent.call("results", run_id=run_id)
    while page["next_page"]:
        page = await agent.quietly("results", run_id=run_id, page=page["next_page"])
        found["rows"] += page["rows"]
    return found
