"""Modbus, OPC UA and SiLA 2 in one lab, each on a server of other people's making."""

import pytest

from tests.bridges.howto import lab_from
from tests.bridges.standards import append, connected
from tests.bridges.test_modbus import oven_lab, ovens
from tests.support.bench import Bench, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
WORK = {
    "oven-01": ("bake", {"time_s": 60}),
    "cycler-01": ("run", {"template": "Endless", "cycles": 30}),
    "shaker-01": ("shake", {"time_s": 100}),
}


async def test_one_plan_uses_three_protocols_and_one_stop_halts_them_all(
    tmp_path, cycler, shaker, monkeypatch
):
    monkeypatch.setenv("CYCLER_PASSWORD", "open sesame")
    lab = lab_from("opcua", lab_from("sila2", tmp_path))
    edit(lab / "HardwareType/Cycler/safety.yaml", "e_stop: {", "e_stop: {timeout_ms: 30000, ")
    append(lab / "HardwareType/Shaker/safety.yaml", "e_stop: {timeout_ms: 30000}")
    steps = [
        {"step": "invoke", "device": device, "action": action, "args": args, "after": []}
        for device, (action, args) in WORK.items()
    ]
    edit(lab / "HardwareInstance/cycler-01/connection.yaml", "4840", f"{cycler.port}\nsecurity: none")
    trusted = f"{shaker.port}\nserver_fingerprint: '{shaker.fingerprint}'"
    edit(lab / "HardwareInstance/shaker-01/connection.yaml", "50052", trusted)
    async with ovens() as oven, Bench(oven_lab(lab, oven.port)) as bench:
        for device in WORK:
            await connected(bench, device)
        plan = {"experiment_id": "three", "operation_sequence": steps}
        await bench.operator("start_run", run_id="r", plan=plan)
        await eventually(lambda: (0, [True]) in oven.writes and shaker.received("Shake"), 60)
        assert (await bench.agent("wait", device="cycler-01", until="state == 'Running'"))["met"]

        assert (await bench.agent("stop"))["confirmed"]
        assert (oven.writes[-1], shaker.received("at rest")) == ((0, [False]), [["at rest"]])
        assert await bench.agent.get("cycler-01", "state") == "Stopped"
        assert (await bench.operator("wait", run_id="r"))["status"] in ("paused", "cancelled")
