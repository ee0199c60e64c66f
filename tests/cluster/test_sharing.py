"""What gateways share, on a real PostgreSQL on loopback."""

import asyncio
import contextlib
import itertools
import json
import random
import shutil
from pathlib import Path

import psycopg
import pytest

import hardware_mcp
from hardware_mcp.api.auth import Tokens
from hardware_mcp.api.operations.leases import ReleaseRequest, release
from hardware_mcp.api.operations.stop import StopRequest, stop
from hardware_mcp.catalog.loader import check
from hardware_mcp.federation.cluster.cluster import BRIEFS
from hardware_mcp.federation.cluster.database import Connection, checked_url
from hardware_mcp.federation.cluster.leadership import Election
from hardware_mcp.federation.cluster.store import Replica, SharedStore
from hardware_mcp.federation.cluster.tokens import SharedTokens
from hardware_mcp.federation.cluster.workflows import SharedRunLog
from hardware_mcp.federation.gateway.action_ids import CLAIMS
from hardware_mcp.federation.gateway.client import RemoteClient
from hardware_mcp.federation.gateway.follower import LISTINGS
from hardware_mcp.federation.gateway.link import Call
from hardware_mcp.federation.gateway.membership import JOINED, JoinedBench
from hardware_mcp.federation.gateway.outbox import MESSAGES, Outbox
from hardware_mcp.federation.gateway.store import Kind, SqliteStore
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller, Grant
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import state_dir
from tests.cluster.postgres import PASSWORD, Postgres
from tests.gateway.benches import listing, write_settings
from tests.support import worklists
from tests.support.daemon import Daemon, until
from tests.support.labs import make_lab
from tests.support.runs import dose, hold, plan, reasons

pytestmark = pytest.mark.anyio
_names = (f"lab{n}" for n in itertools.count())


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def url(postgres):
    postgres.start()
    return postgres.database(next(_names))


def sql(postgres, url, statement):
    return postgres.sql(statement, url.rpartition("/")[2])


@pytest.mark.parametrize(
    ("given", "code"),
    [
        (f"mysql://lab:{PASSWORD}@localhost/lab", "invalid_argument"),
        (f"postgresql://lab:{PASSWORD}@localhost", "invalid_argument"),
        (f"postgresql://lab:{PASSWORD}%zz@localhost/lab", "invalid_argument"),
        (f"postgresql://lab:{PASSWORD}@db.example/lab", "not_permitted"),
        (f"postgresql://lab:{PASSWORD}@localhost,db.example/lab?sslmode=prefer", "not_permitted"),
    ],
)
def test_a_url_that_will_not_do_is_refused_without_its_password(given, code):
    with pytest.raises(Refused) as refused:
        checked_url(given)
    assert refused.value.code == code
    assert PASSWORD not in str(refused.value.to_json())


def test_a_url_may_be_spelt_as_other_programs_do():
    for scheme in ("postgres", "postgresql", "postgresql+psycopg"):
        rest = "://lab@db.example/lab?sslmode=require"
        assert checked_url(scheme + rest) == "postgresql" + rest


def test_a_lab_with_a_database_has_no_device_and_no_plain_password(tmp_path):
    write_settings(make_lab(tmp_path / "a"), {"database": {"secret_ref": "env:URL"}})
    write_settings(tmp_path / "b", {"database": f"postgresql://lab:{PASSWORD}@localhost/lab"})
    (own,), (plain,) = check(tmp_path / "a"), check(tmp_path / "b")
    assert "doser-01" in own.message
    assert "secret_ref" in plain.message
    assert PASSWORD not in plain.message


class Member(Election):
    """A gateway's own connection, with all that goes over it."""

    def __init__(self, url):
        super().__init__(db := Connection(url))
        self.replica, self.close = Replica(db), db.close

    async def pull(self):
        await self.replica.pull((await self.lease()).revision)


async def test_one_gateway_has_the_lease_and_a_former_one_writes_nothing(postgres, url):
    members, statuses = [Member(url) for _ in range(4)], Kind("status", str)

    async def leaders():
        await asyncio.gather(*(each.claim(1000) for each in members))
        return [(each, lease.term) for each in members if (lease := await each.lease()).ours]

    with contextlib.ExitStack() as stack:
        for each in members:
            stack.callback(each.close)
        ((first, term),) = await leaders()
        assert await leaders() == [(first, term)]
        sql(postgres, url, "UPDATE hwmcp.conductor SET expires = now()")
        second = next(each for each in members if each is not first)
        await second.claim(1000)
        assert not (await second.lease()).ours, "the database has only just started"
        await second.claim(0.01)
        assert (await second.lease()).term == term + 1
        assert not await first.replica.publish({(statuses, "r"): "running"}, term)
        assert await second.replica.publish({(statuses, "r"): "paused"}, term + 1)
        known = first.replica.copy_of(statuses)
        await first.pull()
        assert known == {"r": "paused"}


async def test_the_tables_of_the_first_release_are_migrated_whole(url, tmp_path):
    """A dump after one run, and one token revoked. Never regenerate it."""
    state_dir(tmp_path).mkdir()
    members, store = [Member(url) for _ in range(3)], SharedStore(tmp_path, url, lambda: None)
    with contextlib.ExitStack() as stack:
        for each in members:
            stack.callback(each.close)
        earlier = stack.enter_context(psycopg.connect(url, autocommit=True))
        earlier.execute((Path(__file__).parent / "stored-by-0.1.0.sql").read_text(encoding="utf-8"))
        rows = earlier.execute(
            "SELECT kind, value FROM hwmcp.facts UNION SELECT kind, value FROM hwmcp.state"
        )
        before, tokens = sorted(rows), Tokens(tmp_path, [])
        briefs = members[0].replica.copy_of(BRIEFS)
        shared = SharedTokens(tmp_path, tokens, members[0].replica)
        await asyncio.gather(*(each.pull() for each in members))
        assert sorted(earlier.execute("SELECT kind, value FROM hwmcp.state")) == before
        shared.adopt()
        assert [token.name for token in tokens.all()] == ["operator"]
        assert {run_id: brief.status for run_id, brief in briefs.items()} == {"溶解-1": "succeeded"}
        assert await store.collection(BRIEFS).all() == briefs
        assert (await store.collection(CLAIMS).get("溶解-1/1")).taken
        assert (await store.collection(LISTINGS).get("east")).devices[0].summary.name == "doser-01"
        await members[1].claim(1000)
        assert (await members[1].lease()).term == 2
        with pytest.raises(psycopg.errors.UndefinedColumn):
            earlier.execute("UPDATE hwmcp.conductor SET holder = 'a gateway that has not been upgraded'")
    await store.close()


def test_the_run_log_reports_a_lost_database_and_does_not_wait_for_it(postgres, url):
    with contextlib.closing(SharedRunLog(url, 1, 10, object(), None)) as log:
        assert log.adopt("r") is None
        postgres.stop()
        with pytest.raises(ConnectionError):
            log.resume("r")
        postgres.start()
        assert log.adopt("r") is None


async def test_the_store_loses_no_change_and_knows_its_benches_without_the_database(postgres, url, tmp_path):
    for name in "ab":
        state_dir(tmp_path / name).mkdir(parents=True)
    alone, east = SqliteStore(tmp_path / "a"), JoinedBench(name="east", url="", token="", ca=None)
    await alone.collection(JOINED).put("east", east)
    await alone.close()
    one, two = stores = [SharedStore(tmp_path / name, url, lambda: None) for name in "ab"]
    key, counts = "\0'; 甲?%s", Kind("n", int)
    await asyncio.gather(
        *(each.collection(counts).update(key, lambda n: (n or 0) + 1) for each in stores * 10)
    )
    assert await one.collection(counts).all() == {key: 20}
    assert await one.collection(JOINED).all() == await two.collection(JOINED).all() == {"east": east}
    await two.close()
    postgres.stop()
    restarted = SharedStore(tmp_path / "b", url, lambda: None)
    assert await restarted.collection(JOINED).all() == {"east": east}
    with pytest.raises(Refused, match="A stop still works"):
        await one.collection(counts).get(key)
    for each in (one, restarted):
        await each.close()


async def test_a_long_message_does_not_keep_a_stop_from_being_stored(url, tmp_path):
    state_dir(tmp_path).mkdir()
    store, tasks = SharedStore(tmp_path, url, lambda: None), Tasks()
    outbox, bench = Outbox(store, tasks), RemoteClient("east", "It is away.")
    names = [random.Random(n).randbytes(16).hex() for n in range(1000)]
    try:
        for operation, request in ((release, ReleaseRequest(devices=names)), (stop, StopRequest())):
            await outbox.enqueue(bench, Call(operation, Caller("ada", "agent", "sdk"), request))
        assert await outbox.sync()
        stored = await store.collection(MESSAGES).all()
        assert {each.operation for each in stored.values()} == {"release", "stop"}
    finally:
        await tasks.close()
        await store.close()


async def test_tokens_are_merged_and_a_revoked_one_never_returns(url, tmp_path):
    def add(tokens, name):
        token = tokens.mint(name, "agent", Grant(), "2026-01-01")[1]
        tokens.save(name, token)
        return token

    async def names(folder, tokens):
        """As a gateway that has just started."""
        with contextlib.closing(Member(url)) as member:
            shared = SharedTokens(tmp_path / folder, tokens, member.replica)
            await member.pull()
            while changes := shared.changes():
                await member.replica.publish(changes)
                await member.pull()
            shared.adopt()
        return sorted(each.name for each in Tokens.load(tmp_path / folder).all())

    for name in "abc":
        state_dir(tmp_path / name).mkdir(parents=True)
    one, two = Tokens(tmp_path / "a", []), Tokens(tmp_path / "b", [])
    add(one, "operator")
    guest, later = add(one, "guest"), f"operator-{add(two, 'operator').id[:6]}"
    assert await names("a", one) == ["guest", "operator"]
    assert await names("b", two) == await names("a", one) == ["guest", "operator", later]
    two.save("guest", None)
    one.save("guest", guest.model_copy(update={"grants": []}))
    assert await names("b", two) == await names("a", one) == ["operator", later]
    assert await names("c", Tokens(tmp_path / "c", [guest])) == ["operator", later]


def test_two_gateways_through_the_command_line(postgres, url, tmp_path, doser, monkeypatch):
    """One is shut down in mid-run. Then the other is killed, and the run waits for a person."""
    # As libpq takes it for a server with a standby.
    hosts = f"{postgres.host}:{postgres.port}"
    listed = url.replace(hosts, f"{hosts},{hosts}")
    monkeypatch.setenv("LAB_DATABASE", f"{listed}?target_session_attrs=read-write&client_encoding=utf8")
    doser.primed = doser.hold = True
    with contextlib.ExitStack() as stack:
        bench = stack.enter_context(Daemon(make_lab(tmp_path / "east", {"doser-01": doser.port})))
        hub = bench.run("token", "create", "hub", "--role", "operator", "--gateway", token=bench.token)[1]
        gateways = []
        for root in (tmp_path / "a", tmp_path / "b"):
            settings = {
                "database": {"secret_ref": "env:LAB_DATABASE"},
                "runs": {"takeover_s": 5, "max_outage_s": 0},
            }
            write_settings(root, settings | {"benches": [listing(root, "east", bench.url, hub["token"])]})
            gateways.append(stack.enter_context(Daemon(root)))
        one, two = gateways
        (file := tmp_path / "plan.json").write_text(json.dumps(plan(dose(1), dose(2))))
        until(lambda: two.run("plan", "check", file)[0] == 0)
        assert two.run("run", "start", file, "--run-id", "r")[1]["status"] == "awaiting_approval"
        assert two.run("approve", "r", token=one.token)[0] == 0
        until(lambda: doser.dosing)
        one.stop()
        two.kill()
        doser.hold = doser.dosing = False
        one.start()
        until(lambda: one.run("run", "show", "r")[1].get("progress", {}).get("done"), 120)
        assert reasons(one.run("run", "show", "r")[1]) == ["outage"]
        assert doser.writes == ["DOSE 1.0"]
        assert one.run("run", "resume", "r")[0] == 0
        assert one.run("run", "wait", "r")[0] == 0
        assert doser.writes == ["DOSE 1.0", "DOSE 2.0"]
        file.write_text(json.dumps(plan(hold(1000))))
        assert one.run("run", "start", file, token=one.token)[0] == 0
        postgres.stop()
        one.stop()
        one.start()
        status, refused = one.run("run", "start", file)
        assert (status, refused["error"]["code"]) == (3, "unavailable")
        until(lambda: one.run("stop", token=two.token)[1].get("confirmed"))
        assert one.run("audit", "verify")[0] == 0


def test_a_worklist_that_a_follower_is_given_reaches_the_leader(tmp_path, url, monkeypatch):
    monkeypatch.setenv("LAB_DATABASE", url)
    with contextlib.ExitStack() as stack:
        bench = stack.enter_context(Daemon(worklists.one_robot(tmp_path / "east")))
        on_bench = stack.enter_context(bench.connect(token=bench.token))
        for each in worklists.on_the_deck():
            on_bench.call("inventory_add", **each)
        hub = bench.run("token", "create", "hub", "--role", "operator", "--gateway", token=bench.token)[1]
        for root in (tmp_path / "leader", tmp_path / "follower"):
            settings = {"database": {"secret_ref": "env:LAB_DATABASE"}, "runs": {"takeover_s": 60}}
            write_settings(root, settings | {"benches": [listing(root, "east", bench.url, hub["token"])]})
            gateway = stack.enter_context(Daemon(root))
            until(lambda gateway=gateway: gateway.run("describe", "one")[1].get("state") == "READY")
        lab, file = stack.enter_context(gateway.connect(token=gateway.token)), gateway.root / "list.csv"
        with pytest.raises(Refused, match="Line 2 of the worklist"):
            lab.call("start_run", plan=worklists.picking(worklists.listing(file, -1)))
        lab.call("start_run", run_id="r", plan=worklists.picking(worklists.listing(file).name))
        file.unlink()
        assert gateway.run("run", "wait", "r")[1]["status"] == "succeeded"
        assert on_bench.call("inventory", labware="D", well="B2")["wells"][0]["volume_ul"] == 20


NEW_OPERATIONS = """
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import Cluster, MergedList, Route
from hardware_mcp.model.record import Located, Result

class Asking(Request):
    device: str | None = None
    run_id: str | None = None

class Answerer(Result):
    lab: str

class Found(Located):
    device: str

class Census(Result):
    found: list[Found]

@operation("viewer", Route.DEVICE)
async def of_device(service, caller, request: Asking) -> Answerer:
    return Answerer(lab=service.policy.name)

@operation("viewer", cluster=Cluster.READS_RUNS)
async def of_run(service, caller, request: Asking) -> Answerer:
    return Answerer(lab=service.policy.name)

@operation("viewer", MergedList("found"))
async def census(service, caller, request: Asking) -> Census:
    return Census(found=[Found(device=name) for name in service.policy.devices])
"""


def test_operations_in_one_new_file_work_through_a_follower(url, tmp_path, doser, monkeypatch):
    package = shutil.copytree(Path(hardware_mcp.__file__).parent, tmp_path / "site" / "hardware_mcp")
    (package / "api" / "operations" / "new.py").write_text(NEW_OPERATIONS, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    monkeypatch.setenv("LAB_DATABASE", url)
    with contextlib.ExitStack() as stack:
        bench = stack.enter_context(Daemon(make_lab(tmp_path / "east", {"doser-01": doser.port})))
        hub = bench.run("token", "create", "hub", "--role", "viewer", "--gateway", token=bench.token)[1]
        for root in (tmp_path / "leader", tmp_path / "follower"):
            benches = [listing(root, "east", bench.url, hub["token"])]
            settings = {"database": {"secret_ref": "env:LAB_DATABASE"}, "runs": {"takeover_s": 60}}
            write_settings(root, settings | {"benches": benches})
            gateway = stack.enter_context(Daemon(root))
        lab = stack.enter_context(gateway.connect())
        until(lambda: lab.call("bench_list")["benches"][0]["online"])
        assert lab.call("of_device", device="doser-01") == {"bench": "east", "lab": "east"}
        assert lab.call("census") == {"found": [{"bench": "east", "device": "doser-01"}]}
        assert lab.call("of_run", run_id="r") == {"lab": "leader"}
