"""Two benches, two gateways and PostgreSQL, each in a network namespace, with TLS between them.

What was done is judged by the lines that the instruments received.
"""

import contextlib
import itertools
import time
from types import SimpleNamespace

import pytest

from hardware_mcp.journal.reader import reading
from tests.cluster.machines import DoserAt, Served, certificate, network
from tests.cluster.postgres import PASSWORD, Postgres
from tests.gateway.benches import listing
from tests.support.bench import code
from tests.support.daemon import until as briefly_until
from tests.support.labs import edit, make_lab
from tests.support.runs import dose, plan, put, reasons

EAST, WEST = "doser-01", "doser-02"
FOUR = plan(dose(1), dose(2, device=WEST), dose(3), dose(4, device=WEST))
ONCE_EACH = (["DOSE 1.0", "DOSE 3.0"], ["DOSE 2.0", "DOSE 4.0"])
_ids = (f"run-{n}" for n in itertools.count(1))


def until(condition):
    return briefly_until(lambda: condition() or time.sleep(0.05), 120)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    with contextlib.ExitStack() as stack:
        desk, store, *machines = stack.enter_context(network(6))
        tls = certificate(root, [store, *machines])
        postgres = stack.enter_context(Postgres(store, tls))
        url, benches, dosers, gateways = postgres.database("lab"), {}, [], []
        for name, device in (("east", EAST), ("west", WEST)):
            dosers.append(doser := stack.enter_context(DoserAt(machine := machines.pop())))
            folder = make_lab(root / name, {device: doser.port})
            edit(folder / "HardwareType/Doser/capabilities.yaml", "timeout_ms: 10000", "timeout_ms: 280000")
            benches[name] = Served(folder, machine, desk, tls)
        tokens = {name: bench.gateway_token() for name, bench in benches.items()}
        for folder in (root / "a", root / "b"):
            listed = [
                listing(folder, name, each.url, tokens[name], ca=str(tls[0]))
                for name, each in benches.items()
            ]
            (folder / "database.url").write_text(url)
            settings = {
                "benches": listed,
                "bench_timeout_s": 6,
                "database": {"secret_ref": "file:database.url"},
            }
            runs = {"takeover_s": 6, "max_outage_s": 300}
            gateways.append(Served(folder, machines.pop(), desk, tls, runs=runs, **settings))
        for each in (*benches.values(), *gateways):
            stack.callback(each.kill)
        yield SimpleNamespace(postgres=postgres, store=store, dosers=dosers, gateways=gateways, **benches)


@pytest.fixture
def lab(site):
    """At rest, with everything running. `leader` and `other` are the gateways."""
    site.postgres.start()
    for each in (servers := (site.east, site.west, *site.gateways)):
        each.start()
    for each in servers:
        each.await_answer()
    for doser in site.dosers:
        doser.primed, doser.hold, doser.dosing = True, False, False
    first = site.gateways[0]
    for run in first("run_list")["runs"]:
        if not run["finished_at"]:
            first("cancel", run_id=run["run_id"])

    def ready(gateway):
        gateway("reset")
        return [(each["state"], each["holder"]) for each in gateway("discover")["devices"]] == [
            ("READY", None)
        ] * 2

    def roles():
        term = int(
            site.postgres.sql(
                "SELECT term FROM hwmcp.conductor WHERE ready = term AND expires > now()", "lab"
            )
            or 0
        )
        return [each for each in site.gateways if {"term": term} in noted(each, "runs_taken_over")]

    for gateway in site.gateways:
        until(lambda gateway=gateway: ready(gateway))
    (site.leader,) = until(roles)
    (site.other,) = (each for each in site.gateways if each is not site.leader)
    for doser in site.dosers:
        doser.received.clear()
    return site


def noted(gateway, kind):
    with reading(gateway.root) as journal:
        return [event.data for event in journal.events(kinds=[kind])]


def doses(lab):
    return tuple([line for line in doser.received if line.startswith("DOSE")] for doser in lab.dosers)


def halfway(lab, gateway):
    """A run whose second step is under way on the west bench, until that doser is let go."""
    lab.dosers[1].hold, run_id = True, next(_ids)
    assert gateway("start_run", run_id=run_id, plan=FOUR)["status"] == "running"
    until(lambda: lab.dosers[1].dosing)
    return run_id


def let_go(lab):
    lab.dosers[1].hold = lab.dosers[1].dosing = False


def held(gateway, run_id, *why):
    until(lambda: set(reasons(gateway("run_show", run_id=run_id))) == set(why))


def succeeds(lab, gateway, run_id):
    run = gateway("wait", run_id=run_id, wait_s=100)
    assert (run["status"], run["step_counts"]) == ("succeeded", {"succeeded": 4}), run
    assert doses(lab) == ONCE_EACH


def test_the_gateways_share_tokens_runs_and_approvals(lab):
    one, two, run_id = lab.leader, lab.other, next(_ids)
    agent = two("token_create", name="planner", role="agent")["token"]
    asked = plan(put("setpoint_c", 70), dose(5, device=WEST))
    assert two("start_run", agent, run_id=run_id, plan=asked)["status"] == "awaiting_approval"
    assert one("start_run", agent, run_id=run_id, plan=asked)["replayed"]
    for gateway in (one, two):
        assert [each["run_id"] for each in gateway("approvals")["approvals"]] == [run_id]
        assert [each["approval"]["run_id"] for each in gateway("inbox")["items"]] == [run_id]
        assert gateway("describe", device=WEST)["run"]["run_id"] == run_id
    assert code(two("approve", agent, id=run_id)) == ("refused", "not_permitted")
    assert code(two("start_run", agent, plan=plan(dose(9000)))) == ("refused", "limit_exceeded")
    assert two("approve", one.token, id=run_id)["approved"] == run_id
    for gateway in (two, one):
        assert code(gateway("wait", agent, run_id=run_id, wait_s=100)) == "succeeded"
        until(lambda gateway=gateway: run_id in [each["run_id"] for each in noted(gateway, "run_finished")])
    assert [doser.writes for doser in lab.dosers] == [["SP 70.0"], ["DOSE 5.0"]]
    record = lab.east("wait", action_id=f"{run_id}/1")
    assert (record["agent"], record["approved_by"]) == ("planner", one("ping")["agent"])
    assert one("token_revoke", name="planner")["shared"]
    until(lambda: "error" in two("run_list", agent))


def test_a_run_survives_a_cut_link(lab):
    run_id = halfway(lab, lab.leader)
    with lab.west.machine.cut_off():
        let_go(lab)
        held(lab.other, run_id, "offline")
        assert doses(lab) == (["DOSE 1.0"], ["DOSE 2.0"])
    succeeds(lab, lab.other, run_id)


def test_a_run_survives_a_killed_bench(lab):
    run_id = halfway(lab, lab.leader)
    lab.west.kill()
    let_go(lab)
    held(lab.other, run_id, "offline")
    lab.west.start()
    held(lab.other, run_id, "unknown")
    assert code(lab.other("control_run", run_id=run_id, action="resume")) == ("refused", "needs_attention")
    until(lambda: not lab.other("resolve", action_id=f"{run_id}/2", outcome="done").get("error"))
    assert lab.other("control_run", run_id=run_id, action="resume")["recorded"]
    succeeds(lab, lab.other, run_id)


def test_a_run_survives_a_killed_gateway(lab):
    run_id = halfway(lab, lab.leader)
    lab.leader.kill()
    assert lab.other("run_show", run_id=run_id)["progress"]["done"] == 1
    let_go(lab)
    succeeds(lab, lab.other, run_id)


def test_a_run_survives_a_restarted_database(lab):
    run_id = halfway(lab, lab.leader)
    lab.postgres.stop()
    let_go(lab)
    held(lab.leader, run_id, "storage")
    for gateway in lab.gateways:
        refused = gateway("start_run", plan=plan(dose(7)))
        assert code(refused) == ("refused", "unavailable")
        assert PASSWORD not in str(refused)
    assert doses(lab) == (["DOSE 1.0"], ["DOSE 2.0"])
    lab.postgres.start()
    until(lambda: "error" not in lab.other("token_create", name="late", role="viewer"))
    succeeds(lab, lab.other, run_id)
    assert lab.other("run_list")["runs"][0]["run_id"] == run_id


def test_a_stop_and_a_revocation_need_no_database(lab):
    viewer = lab.other("token_create", name="guest", role="viewer")["token"]
    run_id = halfway(lab, lab.other)
    with lab.store.cut_off():
        assert lab.other("stop")["confirmed"]
        assert not lab.dosers[1].dosing
        assert lab.other("token_revoke", name="guest")["shared"] is False
        assert code(lab.other("ping", viewer)) == ("refused", "not_permitted")
    until(lambda: "error" in lab.leader("ping", viewer))
    until(lambda: "holds" in lab.other("run_show", run_id=run_id))
    held(lab.other, run_id, "stop", "failure")
    assert doses(lab) == (["DOSE 1.0"], ["DOSE 2.0"])


def test_a_stop_that_a_dead_gateway_owed_is_delivered_by_the_other(lab):
    run_id = halfway(lab, lab.leader)
    with lab.east.machine.cut_off():
        stopped = lab.other("stop", device=EAST)
        assert (stopped["confirmed"], stopped["recorded"]) == (False, True)
        lab.other.kill()
        let_go(lab)
    held(lab.leader, run_id, "stop")
    assert lab.east("describe", device=EAST)["state"] == "STOPPED"
    assert doses(lab) == (["DOSE 1.0"], ["DOSE 2.0"])


@contextlib.contextmanager
def thought_dead(lab, how):
    """It returns with the run in its memory as it was, and is given the time to act on that."""
    gateway, before = lab.leader, len(noted(lab.leader, "runs_handed_over"))
    with gateway.frozen() if how == "frozen" else gateway.machine.cut_off():
        yield
    until(lambda: len(noted(gateway, "runs_handed_over")) > before)


@pytest.mark.parametrize("how", ["frozen", "cut off"])
def test_a_gateway_that_returns_goes_on_with_no_paused_run(lab, how):
    run_id = halfway(lab, lab.leader)
    with thought_dead(lab, how):
        assert lab.other("control_run", run_id=run_id, action="pause")["status"] == "paused"
        let_go(lab)
        assert lab.other("wait", run_id=run_id, wait_s=100)["progress"]["done"] == 2
    assert reasons(lab.leader("run_show", run_id=run_id)) == ["pause"]
    assert doses(lab) == (["DOSE 1.0"], ["DOSE 2.0"])
    lab.leader("control_run", run_id=run_id, action="resume")
    succeeds(lab, lab.leader, run_id)


def test_a_gateway_that_returns_goes_on_with_no_cancelled_run(lab):
    run_id = halfway(lab, lab.leader)
    with thought_dead(lab, "frozen"):
        let_go(lab)
        lab.dosers[0].hold = True
        until(lambda: lab.dosers[0].dosing)
        assert lab.other("cancel", run_id=run_id)["status"] == "cancelled"
        assert not lab.dosers[0].dosing
    assert lab.leader("run_show", run_id=run_id)["status"] == "cancelled"
    assert doses(lab) == (["DOSE 1.0", "DOSE 3.0"], ["DOSE 2.0"])
    for bench in (lab.east, lab.west):
        assert [each["holder"] for each in bench("discover")["devices"]] == [None]
