"""Runs across restarts, and with storage that fails."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hardware_mcp.runs import run_log
from tests.support.bench import code, eventually
from tests.support.runs import (
    at_step,
    begin,
    control,
    dose,
    held_by,
    hold,
    outcome,
    plan,
    prime,
    reasons,
    shown,
)

pytestmark = pytest.mark.anyio


def runs_file(bench):
    return bench.root / ".hwmcp" / "runs.sqlite"


def sql(bench, statement):
    with closing(sqlite3.connect(runs_file(bench), timeout=30)) as db, db:
        db.execute(statement)


def fill_disk(bench):
    sql(
        bench,
        "CREATE TRIGGER full BEFORE INSERT ON operation_outputs BEGIN SELECT RAISE(FAIL, 'full'); END",
    )


async def test_a_run_keeps_its_approval_lease_and_timer_over_short_outages(bench, doser):
    await bench.agent("start_run", run_id="r", plan=plan(prime(), hold(50), dose(1)))
    await bench.restart()
    await bench.operator("approve", id="r")
    await shown(bench, at_step(2))
    await bench.__aexit__()
    bench.clock.ahead_s += 20
    await bench.__aenter__()
    assert code(await bench.agent.invoke("doser-01", "prime")) == ("refused", "leased")
    await shown(bench, at_step(2))
    bench.advance(30)
    assert code(await bench.agent("wait", run_id="r", wait_s=19)) == "succeeded"
    assert doser.writes == ["PRIME", "DOSE 1.0"]


async def test_a_long_outage_pauses_the_run(bench, doser):
    await begin(bench, hold(100), prime())
    await shown(bench, at_step(1))
    await bench.__aexit__()
    bench.clock.ahead_s += 3600
    await bench.__aenter__()
    assert reasons(await shown(bench, lambda run: run["progress"]["done"])) == ["outage"]
    assert doser.writes == []
    await control(bench, "resume")
    assert [each["flag"] for each in (await outcome(bench))["flags"]] == ["hold_overran"]


async def test_a_step_whose_end_was_not_stored_is_found_and_not_repeated(bench, doser, monkeypatch):
    monkeypatch.setattr("hardware_mcp.runs.executor._LAST_SAVE_S", 0)
    doser.primed = doser.hold = True
    await begin(bench, dose(1), dose(2))
    await eventually(lambda: doser.dosing)
    fill_disk(bench)
    doser.hold = doser.dosing = False
    await shown(bench, held_by("storage"))
    assert (await bench.agent("stop"))["confirmed"]
    await bench.operator("reset")
    await bench.__aexit__()
    sql(bench, "DROP TRIGGER full")
    bench.clock.ahead_s += 3600
    await bench.__aenter__()
    # The run could not store the stop either, and learns of it from the journal.
    assert reasons(await outcome(bench)) == ["outage", "stop"]
    await control(bench, "resume")
    assert code(await outcome(bench)) == "succeeded"
    assert [line for line in doser.writes if line.startswith("DOSE")] == ["DOSE 1.0", "DOSE 2.0"]


async def test_a_run_goes_on_once_it_can_be_stored_again(bench, doser, monkeypatch):
    monkeypatch.setattr("hardware_mcp.runs.executor._STORAGE_RETRY_S", 0.05)
    await begin(bench, hold(100), prime())
    await shown(bench, at_step(1))
    fill_disk(bench)
    bench.advance(100)
    await shown(bench, held_by("storage"))
    assert doser.writes == []
    sql(bench, "DROP TRIGGER full")
    assert code(await outcome(bench)) == "succeeded"
    await bench.restart()
    assert (await shown(bench))["step_counts"] == {"succeeded": 2}


async def test_a_damaged_file_blocks_runs_and_nothing_else(bench, doser):
    await begin(bench, hold(100), prime())
    await shown(bench, at_step(1))
    await bench.__aexit__()
    runs_file(bench).write_bytes(b"not a database" * 1000)
    await bench.__aenter__()
    assert (await bench.agent("stop", device="doser-01"))["confirmed"]
    assert code(await bench.agent.invoke("doser-02", "prime")) == "succeeded"
    other = plan(prime(device="doser-02"))
    assert code(await bench.operator("start_run", run_id="new", plan=other)) == ("refused", "unavailable")
    assert code(await outcome(bench)) == ("refused", "unavailable")
    assert "run_stalled" in [each.kind for each in bench.service.alerts()]
    runs_file(bench).unlink()
    assert code(await outcome(bench)) == ("refused", "not_found")
    assert [each["status"] for each in (await bench.agent("run_list"))["runs"]] == ["failed"]
    assert bench.kernel.leases.held == {}
    await bench.operator("start_run", run_id="new", plan=other)
    assert code(await outcome(bench, "new")) == "succeeded"


async def test_dbos_is_left_alone_while_no_run_is_unfinished(bench, monkeypatch):
    await begin(bench, prime())
    await outcome(bench)
    await eventually(lambda: not bench.service.runs.live)
    launches = []
    monkeypatch.setattr(run_log, "launch", lambda *args: launches.append(args))
    await bench.restart()
    assert [each["status"] for each in (await bench.agent("run_list"))["runs"]] == ["succeeded"]
    assert (await bench.operator("approvals"), launches) == ({"approvals": []}, [])


async def test_a_run_stored_by_the_first_release_goes_on(bench, doser):
    """A dump of prime, a hold of 100 s and a dose of 7 µL, taken during the hold. Never regenerate it."""
    with closing(sqlite3.connect(runs_file(bench))) as db:
        db.executescript((Path(__file__).parent / "stored-by-0.1.0.sql").read_text(encoding="utf-8"))
    brief = {"run_id": "r", "agent": "agent-a", "status": "running", "rehearsal": False, "requested_at": ""}
    brief |= {"experiment_id": "trial", "finished_at": None}
    await bench.kernel.journal.commit(bench.kernel.journal.event("run_started"), {"run": {"r": brief}})
    await bench.restart()
    doser.primed = True
    assert reasons(await outcome(bench)) == ["outage"]
    bench.advance(100)
    assert (await control(bench, "resume"))["recorded"]
    assert code(await outcome(bench)) == "succeeded"
    assert doser.writes == ["DOSE 7.0"]


async def test_a_start_that_could_not_be_stored_can_be_repeated(bench, doser):
    await bench.operator("start_run", run_id="first", plan=plan(hold(0)))
    await outcome(bench, "first")
    sql(bench, "CREATE TRIGGER full BEFORE INSERT ON workflow_status BEGIN SELECT RAISE(FAIL, 'full'); END")
    assert code(await bench.operator("start_run", run_id="r", plan=plan(prime()))) == (
        "refused",
        "unavailable",
    )
    sql(bench, "DROP TRIGGER full")
    await bench.operator("start_run", run_id="r", plan=plan(prime()))
    assert (code(await outcome(bench)), doser.writes) == ("succeeded", ["PRIME"])
