"""The gateway's store on SQLite, and the lab that needs none."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from hardware_mcp.federation.gateway.action_ids import CLAIMS
from hardware_mcp.federation.gateway.follower import LISTINGS
from hardware_mcp.federation.gateway.membership import JOINED
from hardware_mcp.federation.gateway.outbox import MESSAGES
from hardware_mcp.federation.gateway.registration import INVITATIONS
from hardware_mcp.federation.gateway.store import SqliteStore
from hardware_mcp.federation.gateway.transfers import TRANSFERS
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import state_dir
from tests.gateway.benches import Host, code, column, eventually, linked, listing, write_settings
from tests.released.recording import differences
from tests.support.labs import make_lab
from tests.support.runs import dose, plan

pytestmark = pytest.mark.anyio


def restore(root):
    """A dump of the first release's file, with a stop and a plate on their way. Never regenerate it."""
    state_dir(root).mkdir(parents=True, exist_ok=True)
    for file in state_dir(root).glob("gateway.sqlite*"):
        file.unlink()
    with closing(sqlite3.connect(state_dir(root) / "gateway.sqlite")) as db:
        db.executescript((Path(__file__).parent / "stored-by-0.1.0.sql").read_text(encoding="utf-8"))
        return db.execute("SELECT kind, key, value FROM state").fetchall()


async def test_every_value_of_the_first_release_is_read_whole_and_can_be_changed(tmp_path):
    kinds = {kind.name: kind for kind in (CLAIMS, JOINED, LISTINGS, MESSAGES, INVITATIONS, TRANSFERS)}
    rows, store = restore(tmp_path), SqliteStore(tmp_path)
    assert {name for name, _, _ in rows} == kinds.keys()
    for name, key, text in rows:
        collection = store.collection(kinds[name])
        value = await collection.get(key)
        assert list(differences(json.loads(text), json.loads(kinds[name].encode(value)), may_grow=True)) == []
        assert await collection.swap(key, value, None)
        assert key not in await collection.all()
    await store.close()


async def test_a_gateway_finishes_what_the_first_release_had_begun(tmp_path, doser):
    write_settings(make_lab(tmp_path / "east", {"doser-01": doser.port}), {})
    write_settings(tmp_path / "west", {"storage": {"oven": {"slots": 1}}})
    async with linked(tmp_path, {name: tmp_path / name for name in ("east", "west")}) as lab:
        await lab.stop()
        rows = restore(lab.root)
        # The bench that joined is of no test, so it is not called.
        with closing(sqlite3.connect(state_dir(lab.root) / "gateway.sqlite")) as db, db:
            db.execute("DELETE FROM state WHERE kind = 'joined'")
        await lab.start()
        await lab.online("east")
        assert (await column(lab, "state"))["doser-01"] == "STOPPED"
        plate = await eventually(lambda: lab.call("inventory", labware="P1"), "slot")
        assert (plate["bench"], plate["wells"][0]["contents"][0]["substance"]) == ("west", "咖啡因")
        (action_id,) = (key for kind, key, _ in rows if kind == "action")
        reused = await lab.call("invoke", device="west/any", action="prime", action_id=action_id)
        assert code(reused) == "action_id_conflict"


async def test_a_damaged_value_is_refused_without_showing_it(tmp_path):
    restore(tmp_path)
    with closing(sqlite3.connect(state_dir(tmp_path) / "gateway.sqlite")) as db, db:
        db.execute("""UPDATE state SET value = '{"token": "a-token"}' WHERE kind = 'joined'""")
    store = SqliteStore(tmp_path)
    with pytest.raises(Refused, match="damaged entry of the kind joined") as refused:
        await store.collection(JOINED).all()
    assert "a-token" not in str(refused.value.to_json())
    await store.close()


PLAIN_LAB = """
import asyncio, sys
from pathlib import Path
import hardware_mcp.daemon.process
from hardware_mcp.daemon.wiring import initialise, open_service
from hardware_mcp.model.access import Credentials
from hardware_mcp.transport.listeners import listening

async def main(root, plan):
    token = initialise(root)
    async with open_service(root) as service, listening(service):
        caller = service.identify(Credentials(via="sdk", local=True, token=token))
        await service.call(caller, "start_run", {"run_id": "r", "plan": plan})
        print((await service.call(caller, "wait", {"run_id": "r", "wait_s": 50}))["status"])
        for operation in ("bench_list", "apply", "stop"):
            assert "error" not in await service.call(caller, operation, {})
    print([name for name in sys.modules if name.startswith("hardware_mcp.federation")])

asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
"""


def test_a_lab_with_no_benches_never_imports_federation(tmp_path, doser):
    doser.primed = True
    root = make_lab(tmp_path / "lab", {"doser-01": doser.port})
    command = [sys.executable, "-c", PLAIN_LAB, root, json.dumps(plan(dose(1)))]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["succeeded", "[]"]


async def test_a_lab_that_is_given_a_bench_runs_plans_on_it_with_no_restart(tmp_path, doser):
    doser.primed = True
    write_settings(tmp_path / "hub", {})
    east, hub = Host(make_lab(tmp_path / "east", {"doser-01": doser.port})), Host(tmp_path / "hub")
    try:
        await east.start()
        assert (await hub.start()).service.federation is None
        token = await east.token("hub", "operator", gateway=True)
        write_settings(hub.root, {"benches": [listing(hub.root, "east", east.url, token)]})
        await hub.served.apply()
        await hub.online("east")
        await hub.operator("start_run", run_id="r", plan=plan(dose(1)))
        assert (await hub.operator("wait", run_id="r", wait_s=50))["status"] == "succeeded"
    finally:
        await hub.stop()
        await east.stop()
    assert doser.writes == ["DOSE 1.0"]
