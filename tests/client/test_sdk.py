import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from hardware_mcp import AsyncLab, DeviceFault, Lab, Refused
from hardware_mcp.client import asynchronous, long_poll
from hardware_mcp.client import lab as synchronous
from tests.support.daemon import fresh, served_dosers, until


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with served_dosers(tmp_path_factory.mktemp("sdk") / "lab") as daemon:
        yield daemon


@pytest.fixture
def daemon(served):
    return fresh(served)


@pytest.fixture
def lab(daemon):
    with daemon.connect() as connected:
        yield connected


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as threads:
        yield threads


@pytest.mark.parametrize("way", ["folder", "url"])
def test_it_sets_reads_and_invokes(daemon, way):
    where, token = (daemon.root, None) if way == "folder" else (daemon.url, daemon.token)
    with Lab.connect(where, agent="dosing-agent", token=token) as lab:
        doser = lab.device("DOSER-01")
        doser.set("setpoint_c", Decimal("37.5"))
        reading = doser.get("setpoint_c")
        record = doser.invoke("dispense", volume_ul="0.1 mL")
        with pytest.raises(Refused) as refused:
            doser.set("setpoint_c", 500)
    assert (reading.value, reading.unit) == (37.5, "degC")
    assert record.status == record["status"] == "succeeded"
    assert record.args.volume_ul == 100
    assert json.loads(json.dumps(record)) == record
    assert refused.value.code == refused.value.record.error.code == "limit_exceeded"
    assert daemon.first.writes == ["SP 37.5", "DOSE 100.0"]


def test_the_cli_gives_the_same_results(daemon, lab):
    record = lab.device("doser-01").invoke("dispense", volume_ul=7)
    assert daemon.run("wait", record.action_id) == (0, lab.wait(record.action_id))
    words = "dispense", "volume_ul=7", "--action-id", record.action_id, "--agent", "tester"
    assert daemon.run("invoke", "doser-01", *words) == (0, {**record, "replayed": True})
    assert daemon.run("describe", "doser-01", "--agent", "tester") == (0, lab.describe("doser-01"))
    assert daemon.run("history", "doser-01", "--limit", 1) == (0, lab.history("doser-01", limit=1))
    assert daemon.first.writes == ["DOSE 7.0"]


@pytest.mark.parametrize("value", [float("nan"), object(), "\ud800", "x" * 2**20], ids=type)
def test_what_cannot_be_sent_is_refused(daemon, lab, value):
    with pytest.raises(Refused) as refused:
        lab.device("doser-01").set("setpoint_c", value)
    assert refused.value.record.error.code == "invalid_argument"
    assert daemon.first.writes == []


def test_a_failure_raises_with_its_record(daemon, lab):
    daemon.first.faults["PRIME"] = lambda line, carry_out: "ERR 3"
    with pytest.raises(DeviceFault) as fault:
        lab.device("doser-01").invoke("prime")
    assert fault.value.record.status == "failed"


def test_it_waits_through_an_approval(daemon, lab, pool, monkeypatch):
    monkeypatch.setattr(long_poll, "_STEP_S", 0.05)
    for verdict in ("deny", "approve"):
        call = pool.submit(lab.device("doser-01").invoke, "purge")
        (asked,) = until(lambda: daemon.run("approvals", token=daemon.token)[1]["approvals"])
        assert daemon.run(verdict, asked["action_id"], token=daemon.token)[0] == 0
        if verdict == "deny":
            assert isinstance(call.exception(), Refused)
            assert daemon.first.writes == []
    assert call.result().status == "succeeded"
    assert daemon.first.writes == ["PURGE"]


def test_wait_s_gives_a_running_record_that_can_be_cancelled(daemon, lab):
    daemon.first.hold = True
    record = lab.device("doser-01").invoke("dispense", volume_ul=5, wait_s=0.05)
    assert record.status == "running"
    daemon.first.wait_for("DOSE")
    lab.cancel(record.action_id)
    with pytest.raises(DeviceFault) as fault:
        lab.wait(record.action_id)
    assert fault.value.record.status == "cancelled"


def test_a_stop_does_not_queue_behind_a_waiting_call(daemon, lab, pool):
    daemon.first.hold = True
    dose = pool.submit(lab.device("doser-01").invoke, "dispense", volume_ul=5)
    daemon.first.wait_for("DOSE")
    assert lab.stop("doser-01").confirmed
    assert dose.exception().record.status == "cancelled"


def test_it_waits_for_a_condition_and_follows_events(daemon, lab):
    doser = lab.device("doser-01")
    events = lab.events("doser-01")
    assert not doser.wait("temperature_c > 30", wait_s=0).met
    daemon.first.temperature_c = 31.0
    assert doser.wait("temperature_c > 30").readings.temperature_c.value == 31
    record = doser.invoke("prime")
    assert next(each for each in events if each.kind == "action_finished").action_id == record.action_id


def test_a_lease_has_a_name_of_its_own_and_is_renewed(daemon, lab):
    with daemon.connect() as rival:
        with lab.acquire("doser-01", ttl_s=2) as lease:
            expiry = lease.record.expires_at
            until(lambda: rival.device("doser-01").get("primed").at > expiry)
            assert lab.device("doser-01").invoke("prime").agent == lease.agent != "tester"
            with pytest.raises(Refused) as refused:
                rival.device("doser-01").invoke("prime")
            assert refused.value.code == "leased"
            with rival.acquire(match={"type": "Doser"}) as other:
                assert other.device.name == "doser-02"
        assert rival.device("doser-01").invoke("prime").status == "succeeded"
        assert lab.device("doser-01").invoke("prime").agent == "tester"


def test_a_lease_that_was_taken_over_stays_lost(daemon, lab):
    with lab.acquire("doser-01", ttl_s=1) as lease, daemon.connect(token=daemon.token) as operator:
        operator.acquire("doser-01", take_over=True)
        assert until(lambda: lease.lost).code == "leased"
        with pytest.raises(Refused):
            lease.device.invoke("prime")
    assert "PRIME" not in daemon.first.writes


def test_jobs_that_share_a_token_keep_each_other_out(daemon):
    with Lab.connect(daemon.url, token=daemon.token) as lab, lab.acquire("doser-01"):
        with pytest.raises(Refused) as refused:
            lab.acquire("doser-01")
        assert refused.value.code == "leased"


@pytest.mark.parametrize("name", ["Lab", "Device", "Lease"])
def test_the_async_classes_have_every_method(name):
    public = {each for each in dir(getattr(synchronous, name)) if not each.startswith("_")}
    assert public <= set(dir(getattr(asynchronous, "Async" + name)))


@pytest.mark.anyio
async def test_async_waits_neither_hold_up_a_stop_nor_outlive_their_tasks(daemon):
    async with AsyncLab.connect(daemon.root) as lab, lab.acquire("doser-01") as lease:
        assert (await lease.device.invoke("prime")).agent == lease.agent
        # More than asyncio's own pool has threads.
        waits = [asyncio.create_task(lab.wait(device="doser-02", until="!primed")) for _ in range(40)]
        await asyncio.sleep(0)
        assert (await lab.stop("doser-01")).confirmed
        for each in waits:
            each.cancel()
        await asyncio.wait(waits)
        async for event in lab.events(cursor=0):
            assert event.seq > 0
            break
    until(lambda: not any(each.name == "hwmcp-call" for each in threading.enumerate()))
