import json
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from hardware_mcp.journal import audit, database, logfiles
from hardware_mcp.journal.journal import create
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import journal_file
from tests.support.bench import Bench, code, eventually
from tests.support.labs import make_lab

pytestmark = pytest.mark.anyio
D = "doser-01"


@pytest.fixture
async def used(tmp_path, doser):
    """A lab that has seen some work, and whose daemon has ended."""
    async with Bench(make_lab(tmp_path, {D: doser.port})) as bench:
        await bench.agent.invoke(D, "prime", action_id="good", reason="准备\u2028second line")
        await bench.agent.set(D, "setpoint_c", 99, action_id="bad")
        await bench.agent("get", device=D, names=["primed"])
        await bench.agent("stop")
    return bench


def lines(lab, folder):
    (file,) = (lab / "HardwareInstance" / D / folder).glob("*.jsonl")
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def tamper(lab, sql):
    with closing(sqlite3.connect(journal_file(lab))) as db:
        db.executescript(sql)


def fill_disk(bench, full):
    """As on a full disk, every write then fails inside SQLite."""
    bench.kernel.journal._writer.db.execute(f"PRAGMA query_only = {full}")


async def test_the_log_has_a_line_for_each_operation_and_errors_again_on_their_own(used):
    log = lines(used.root, "log")
    assert [(each["action"], each["status"]) for each in log] == [
        ("prime", "succeeded"),
        ("setpoint_c", "refused"),
        ("get", "succeeded"),
    ]
    assert log[0]["duration_s"] > 0
    assert lines(used.root, "log/errors") == [log[1]]


async def test_the_log_can_be_rebuilt_and_is_completed_after_a_crash(used):
    log, folder = lines(used.root, "log"), used.root / "HardwareInstance" / D / "log"
    shutil.rmtree(folder)
    logfiles.rebuild(used.root)
    assert lines(used.root, "log") == log
    (file,) = folder.glob("*.jsonl")
    file.write_bytes(file.read_bytes()[:-30])
    tamper(used.root, f"UPDATE log_files SET written_to = {log[1]['seq']}")
    async with used:
        assert lines(used.root, "log") == log


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE events SET data = replace(data, '99', '50') WHERE action_id = 'bad'",
        "UPDATE events SET agent = 'other' WHERE seq = 5",
        "DELETE FROM events WHERE seq = 1",
        "DELETE FROM events WHERE action_id = 'bad'",
        "DELETE FROM events",
        "UPDATE actions SET status = 'refused' WHERE action_id = 'good'",
        "DELETE FROM actions WHERE action_id = 'good'",
        "DELETE FROM facts WHERE kind = 'stop'",
        "DROP TABLE events",
    ],
)
async def test_verify_finds_an_edited_or_removed_row(used, sql):
    assert audit.verify(used.root).valid
    tamper(used.root, sql)
    assert not audit.verify(used.root).valid


async def test_a_head_noted_earlier_finds_a_tail_that_was_cut_off(used):
    head = audit.verify(used.root).head
    async with used:
        pass
    assert audit.verify(used.root, head).valid
    tamper(
        used.root,
        f"DELETE FROM events WHERE seq >= (SELECT seq FROM events WHERE hash = '{head}');"
        "UPDATE log_files SET written_to = 0",
    )
    assert not audit.verify(used.root).valid
    (used.root / ".hwmcp" / "journal.tail").unlink()
    assert audit.verify(used.root).valid
    assert not audit.verify(used.root, head).valid


async def test_a_later_format_is_migrated_to_and_never_opened_by_an_earlier_release(used, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, "CREATE TABLE later (x);"])
        async with used:
            assert (await used.agent("wait", action_id="good"))["status"] == "succeeded"
    with pytest.raises(Refused, match="format"):
        await used.__aenter__()


async def test_a_full_disk_blocks_actions_but_no_stop_and_nothing_is_lost(tmp_path, doser):
    doser.primed = doser.hold = doser.heater_on = True
    async with Bench(make_lab(tmp_path, {D: doser.port})) as bench:
        await bench.agent.invoke(D, "dispense", {"volume_ul": 5}, action_id="a", wait_s=0)
        await eventually(lambda: doser.dosing)
        await bench.events()
        fill_disk(bench, True)
        doser.finish()
        assert code(await bench.agent("wait", action_id="a")) == "succeeded"
        assert (await bench.agent.invoke(D, "dispense", {"volume_ul": 5}, action_id="a"))["replayed"]
        refusal = await bench.agent.set(D, "setpoint_c", 30)
        assert code(refusal) == ("refused", "unavailable")
        assert "journal" in refusal["error"]["message"]
        report = await bench.agent("stop")
        assert (report["confirmed"], report["recorded"], doser.heater_on) == (True, False, False)
        fill_disk(bench, False)
        assert len(await bench.events("stop")) == 1
        await bench.operator("reset")
        await bench.restart()
        assert (await bench.state(), code(await bench.agent("wait", action_id="a"))) == ("READY", "succeeded")
    assert audit.verify(tmp_path).valid
    assert "SP 30.0" not in doser.writes


async def test_what_a_full_disk_pushes_out_of_memory_is_counted_in_the_journal(tmp_path, doser, monkeypatch):
    monkeypatch.setattr("hardware_mcp.journal.journal.MAX_BACKLOG", 100)
    async with Bench(make_lab(tmp_path, {D: doser.port})) as bench:
        journal = bench.kernel.journal
        await journal.settled()
        fill_disk(bench, True)
        for _ in range(1000):
            journal.note(journal.event("read-like"))
        journal.note(journal.event("kept"), {"kind": {"key": {}}})
        assert not await journal.settled()
        fill_disk(bench, False)
        await journal.settled()
        kept, dropped = await bench.events("kept", "events_dropped")
        written = len(await bench.events("read-like"))
    assert (kept.kind, written + dropped.data["count"]) == ("kept", 1000)
    assert written < 300


def test_a_windows_share_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(type(tmp_path), "as_uri", lambda _: "file://nas/labs/one/.hwmcp/journal.sqlite")
    with pytest.raises(Refused, match="network share"):
        create(tmp_path)


async def test_a_series_keeps_thirty_days(tmp_path, doser):
    async with Bench(make_lab(tmp_path, {D: doser.port})) as bench:
        for hours in (30 * 24 + 1, 30 * 24 - 1, 0):
            at = (bench.clock.now() - timedelta(hours=hours)).isoformat()
            bench.kernel.journal.sample(D, "temperature_c", Reading(at=at, value=hours))
        await bench.kernel.journal.settled()
        kept = bench.kernel.journal.read.db.execute("SELECT value FROM series").fetchall()
    assert kept == [("719",), ("0",)]


async def test_a_stop_that_could_never_be_written_still_survives_a_restart(tmp_path, doser):
    async with Bench(make_lab(tmp_path, {D: doser.port})) as bench:
        await bench.events()
        fill_disk(bench, True)
        await bench.agent("stop")
        await bench.restart()
        assert await bench.state() == "STOPPED"


@pytest.mark.parametrize("content", [b"not a database" * 100, b"", None], ids=["garbage", "emptied", "gone"])
async def test_a_damaged_journal_blocks_actions_but_no_stop(used, doser, content):
    doser.heater_on, sent = True, len(doser.writes)
    journal_file(used.root).unlink()
    if content is not None:
        journal_file(used.root).write_bytes(content)
    async with used:
        assert code(await used.agent.invoke(D, "prime", action_id="good")) == ("refused", "unavailable")
        assert code(await used.agent("history")) == ("refused", "unavailable")
        assert (await used.operator("stop"))["confirmed"]
    assert doser.writes[sent:] == ["STOP", "HEAT 0"]
    assert not audit.verify(used.root).valid


async def test_a_dispatch_waits_for_the_disk_and_a_success_is_synced_a_moment_later(tmp_path, doser):
    statements = []

    def transactions():
        return " ".join(statements).split("PRAGMA synchronous = ")[1:]

    async with Bench(make_lab(tmp_path, {D: doser.port})) as bench:
        await bench.kernel.journal.settled()
        bench.kernel.journal._writer.db.set_trace_callback(statements.append)
        await bench.agent.set(D, "setpoint_c", 31)
        assert "'action_finished'" in " ".join(transactions())
        await eventually(lambda: re.fullmatch("FULL.*COMMIT", transactions()[-1]))
    assert [each.split()[0] for each in transactions() if "'action_dispatched'" in each] == ["FULL"]
