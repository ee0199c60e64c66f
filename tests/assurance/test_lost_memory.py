"""A lab that no longer knows all that it did: a copied folder, and a journal that was cut."""

import json
import os
import shutil

import pytest

from hardware_mcp.daemon.wiring import initialise, recover
from hardware_mcp.journal import audit, tail
from hardware_mcp.journal.writer import Writer
from hardware_mcp.model.layout import journal_file
from tests.assurance.crashing import calling, running
from tests.support.bench import Bench, code, eventually
from tests.support.daemon import hwmcp, until

D = "doser-01"
WARM = {"step": "wait", "device": D, "until": "temperature_c > 40", "timeout_s": 300}
DOSE = {"step": "invoke", "device": D, "action": "dispense", "args": {"volume_ul": 50}}


def dose(call, action_id, **options):
    return call("invoke", device=D, action="dispense", args={"volume_ul": 5}, action_id=action_id, **options)


def doses(doser):
    return sum(line.startswith("DOSE") for line in doser.received)


def wal(lab):
    return journal_file(lab).with_name("journal.sqlite-wal")


def stop_reason(call):
    (stop,) = (each for each in call("inbox")["items"] if each["kind"] == "stop")
    return json.dumps(stop)


def test_a_copy_made_in_mid_run_starts_stopped_and_repeats_no_dose(lab, doser):
    token = initialise(lab)
    with running(lab), calling(lab, token=token) as call:
        call("start_run", run_id="r", plan={"experiment_id": "e", "operation_sequence": [WARM, DOSE]})
        until(lambda: call("run_show", run_id="r")["started_at"])
        copy = shutil.copytree(lab, lab.with_name("copy"))
        doser.temperature_c = 45.0
        assert call("wait", run_id="r", wait_s=60)["status"] == "succeeded"
    with running(copy), calling(copy, token=token) as call:
        assert (call("wait", run_id="r", wait_s=60)["status"], doses(doser)) == ("failed", 1)
        assert code(dose(call, "new")) == ("refused", "stopped")
        assert "is a copy" in stop_reason(call)
        call("reset")
    with running(copy), calling(copy, token=token) as call:
        until(lambda: code(dose(call, "new")) == "succeeded")
    assert doses(doser) == 2


def test_a_folder_that_was_renamed_under_its_daemon_is_no_copy(lab, doser):
    token = initialise(lab)
    with running(lab), calling(lab, token=token) as call:
        dose(call, "a")
        lab = lab.rename(lab.with_name("实验室"))
        assert len(call("history")["actions"]) == 1
    with running(lab), calling(lab, token=token) as call:
        assert code(dose(call, "b")) == "succeeded"
    assert "STOP" not in doser.received


@pytest.mark.skipif(os.name == "nt", reason="Windows renames no folder that is in use.")
def test_a_renamed_lab_starts_nothing_and_keeps_the_end_of_what_was_under_way(lab, doser):
    token = initialise(lab)
    with running(lab), calling(lab, token=token) as call:
        doser.hold = True
        dose(call, "under-way", wait_s=0)
        doser.wait_for("DOSE")
        old, lab = lab, lab.rename(lab.with_name("renamed"))
        call("cancel", action_id="under-way")
        assert code(dose(call, "new")) == ("refused", "unavailable")
        call("history")
    with running(lab), calling(lab, token=token) as call:
        assert dose(call, "under-way")["status"] == "cancelled"
    (log,) = lab.glob(f"HardwareInstance/{D}/log/*.jsonl")
    assert '"action_id": "under-way"' in log.read_text(encoding="utf-8")
    assert (doses(doser), old.exists()) == (1, False)


@pytest.mark.anyio
async def test_an_older_copy_that_takes_the_folders_place_starts_stopped(lab, doser):
    async with Bench(lab) as bench:
        pass
    older = shutil.copytree(lab, lab.with_name("older"))
    async with bench:
        await dose(bench.agent, "a")
    shutil.rmtree(lab)
    older.rename(lab)
    async with bench:
        assert code(await dose(bench.agent, "a")) == ("refused", "stopped")
    assert doses(doser) == 1


@pytest.mark.parametrize("cut", ["some", "all", "then written offline"])
def test_a_lost_tail_stops_the_lab_and_no_id_doses_again(lab, doser, cut):
    token = initialise(lab)
    with running(lab), calling(lab, token=token) as call:
        dose(call, "kept")
        kept = wal(lab).stat().st_size
        dose(call, "ended")
        call("history")
        doser.hold = True
        dose(call, "under-way", wait_s=0)
        doser.wait_for("DOSE", 3)
    os.truncate(wal(lab), 0 if cut == "all" else kept)
    assert not audit.verify(lab).valid
    assert "lost its end" in json.dumps(hwmcp("doctor", "--lab", lab))
    if cut == "then written offline":
        for _ in range(20):
            token = recover(lab)
    with running(lab), calling(lab, token=token) as call:
        assert code(dose(call, "new")) == ("refused", "stopped")
        assert "end of the journal was lost" in stop_reason(call)
        until(lambda: not doser.dosing)
        call("reset")
        assert code(dose(call, "new")) == ("refused", "needs_attention")
        assert dose(call, "under-way")["status"] == "unknown"
        call("resolve", action_id="under-way", outcome="done")
        if cut != "then written offline":
            assert all(dose(call, each)["replayed"] for each in ("kept", "ended"))
            (log,) = lab.glob(f"HardwareInstance/{D}/log/*.jsonl")
            assert log.read_text(encoding="utf-8").count('"action_id": "ended"') == 1
        assert doses(doser) == 3
        doser.hold = False
        until(lambda: code(dose(call, "new")) == "succeeded")
    assert audit.verify(lab).valid


def test_a_stop_in_a_lost_tail_still_holds(lab, doser):
    token = initialise(lab)
    with running(lab), calling(lab, token=token) as call:
        call("history")
        kept = wal(lab).stat().st_size
        call("stop")
    os.truncate(wal(lab), kept)
    with running(lab), calling(lab, token=token) as call:
        assert (code(dose(call, "a")), doses(doser)) == (("refused", "stopped"), 0)


@pytest.mark.anyio
async def test_the_note_of_the_tail_is_never_ahead_of_what_a_power_cut_spares(lab, monkeypatch):
    transact, write, synced, ahead = Writer._transact, tail.TailFile.write, [0], []

    def transacting(self, entries, samples, sync):
        events = transact(self, entries, samples, sync)
        synced.extend([self._head[0]] * sync)
        return events

    def writing(self, noted, under_way):
        ahead.append(noted.seq - synced[-1])
        write(self, noted, under_way)

    monkeypatch.setattr(Writer, "_transact", transacting)
    monkeypatch.setattr(tail.TailFile, "write", writing)
    async with Bench(lab) as bench:
        for value in range(30, 40):
            await bench.agent.set(D, "setpoint_c", value)
        await eventually(lambda: tail.read(lab).seq == bench.kernel.journal.read.last_seq())
    assert set(ahead) == {0}


@pytest.mark.anyio
@pytest.mark.parametrize("left", ["older", "empty", "zeros"])
async def test_what_a_power_cut_leaves_of_the_note_raises_no_alarm(lab, left):
    note = lab / ".hwmcp" / tail.NAME
    async with Bench(lab) as bench:
        await dose(bench.agent, "a")
        older = note.read_bytes()
        await dose(bench.agent, "b")
    note.write_bytes({"older": older, "empty": b"", "zeros": bytes(200)}[left])
    async with bench:
        assert code(await dose(bench.agent, "c")) == "succeeded"


@pytest.mark.anyio
@pytest.mark.parametrize("keep", [0, 0.5, -100])
async def test_no_query_takes_a_truncated_journal_for_an_empty_lab(lab, doser, keep):
    async with Bench(lab) as bench:
        for number in range(10):
            await dose(bench.agent, f"a{number}")
    size = journal_file(lab).stat().st_size
    os.truncate(journal_file(lab), size + keep if keep < 0 else int(size * keep))
    assert not hwmcp("doctor", "--lab", lab)[1]["healthy"]
    doser.heater_on = True
    async with bench:
        for operation, params in {
            **{name: {} for name in ("inventory", "history", "audit", "analyze", "approvals", "run_list")},
            "experience_list": {},
            "search": {"query": "dose"},
            "evidence": {"device": D},
            "wait": {"cursor": 0, "wait_s": 0},
            "results": {"run_id": "r"},
            "check_plan": {"plan": {"experiment_id": "e", "operation_sequence": [DOSE]}},
        }.items():
            assert code(await bench.operator(operation, **params)) == ("refused", "unavailable"), operation
        assert code(await dose(bench.agent, "a0")) == ("refused", "unavailable")
        assert "journal" in (await bench.operator("inbox"))["items"][0]["message"]
        assert (await bench.operator("overview"))["total"] == 1
        assert (await bench.agent("stop"))["confirmed"]
    assert (doses(doser), doser.heater_on) == (10, False)
