"""What gateways share, on a real PostgreSQL on loopback."""

import asyncio
import contextlib
import itertools
import json
import random

import pytest

from hardware_mcp.api.auth import Tokens
from hardware_mcp.catalog.loading import check
from hardware_mcp.federation.cluster.database import checked_url
from hardware_mcp.federation.cluster.leadership import Ledger
from hardware_mcp.federation.cluster.store import SharedStore
from hardware_mcp.federation.cluster.tokens import SharedTokens
from hardware_mcp.federation.gateway.bench import Bench
from hardware_mcp.federation.gateway.outbox import Debts
from hardware_mcp.federation.gateway.store import SqliteStore, update
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller, Grant
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import state_dir
from tests.cluster.postgres import PASSWORD, Postgres
from tests.gateway.benches import listing, write_settings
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


async def test_one_gateway_has_the_lease_and_a_former_one_writes_nothing(postgres, url):
    ledgers = [Ledger(url) for _ in range(4)]

    async def holders():
        await asyncio.gather(*(each.claim(1000, False) for each in ledgers))
        return [(each, lease.term) for each in ledgers if (lease := (await each.look())[0]).ours]

    with contextlib.ExitStack() as stack:
        for each in ledgers:
            stack.callback(each.close)
        ((first, term),) = await holders()
        assert await holders() == [(first, term)]
        sql(postgres, url, "UPDATE hwmcp.conductor SET expires = now()")
        second = next(each for each in ledgers if each is not first)
        await second.claim(1000, False)
        assert not (await second.look())[0].ours, "the database has only just started"
        await second.claim(0.01, False)
        assert (await second.look())[0].term == term + 1
        assert not await first.put({("run", "r"): {"status": "running"}}, term)
        assert await second.put({("run", "r"): {"status": "paused"}}, term + 1)
        await first.look()
        assert first.facts["run"] == {"r": {"status": "paused"}}


async def test_the_store_loses_no_change_and_knows_its_benches_without_the_database(postgres, url, tmp_path):
    for name in "ab":
        state_dir(tmp_path / name).mkdir(parents=True)
    alone = SqliteStore(tmp_path / "a")
    await alone.swap("joined", "east", None, {"name": "east"})
    await alone.close()
    one, two = stores = [SharedStore(tmp_path / name, url, lambda: None) for name in "ab"]
    key = "\0'; 甲"
    await asyncio.gather(
        *(update(each, "n", key, lambda old: {"n": (old or {"n": 0})["n"] + 1}) for each in stores * 10)
    )
    assert await one.all("n") == {key: {"n": 20}}
    assert await one.all("joined") == await two.all("joined") == {"east": {"name": "east"}}
    await two.close()
    postgres.stop()
    restarted = SharedStore(tmp_path / "b", url, lambda: None)
    assert await restarted.all("joined") == {"east": {"name": "east"}}
    with pytest.raises(Refused, match="A stop still works"):
        await one.get("n", key)
    for each in (one, restarted):
        await each.close()


async def test_a_long_debt_does_not_keep_a_stop_from_being_stored(url, tmp_path):
    state_dir(tmp_path).mkdir()
    store, tasks = SharedStore(tmp_path, url, lambda: None), Tasks()
    debts, bench = Debts(store, tasks), Bench("east", Refused("unavailable", "", hint=""), joined=False)
    names = [random.Random(n).randbytes(16).hex() for n in range(1000)]
    try:
        for operation, params in (("release", {"devices": names}), ("stop", {})):
            await debts.owe(bench, Caller("ada", "agent", "sdk"), operation, params)
        assert await debts.sync()
        assert {each["operation"] for each in (await store.all("owed")).values()} == {"release", "stop"}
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
        with contextlib.closing(Ledger(url)) as ledger:
            shared = SharedTokens(tmp_path / folder, tokens, ledger)
            while await ledger.look() and (changes := shared.changes()):
                await ledger.put(changes)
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
