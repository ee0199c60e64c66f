import pytest

from tests.bridges.test_command import pump_lab, received
from tests.bridges.test_modbus import oven_lab, ovens
from tests.support.bench import Bench, eventually
from tests.support.labs import make_lab

pytestmark = pytest.mark.anyio


async def test_one_plan_uses_three_protocols_and_one_stop_halts_them_all(tmp_path, doser):
    doser.primed = doser.hold = True
    work = [
        ("doser-01", "dispense", {"volume_ul": 500}),
        ("oven-01", "bake", {"time_s": 60}),
        ("pump-01", "dose", {"volume_ul": 50, "label": "long"}),
    ]
    steps = [{"step": "invoke", "device": d, "action": a, "args": args, "after": []} for d, a, args in work]
    async with ovens() as oven:
        lab = pump_lab(oven_lab(make_lab(tmp_path, {"doser-01": doser.port}), oven.port))
        async with Bench(lab) as bench:
            await bench.operator(
                "start_run", run_id="r", plan={"experiment_id": "three", "operation_sequence": steps}
            )
            await eventually(
                lambda: doser.dosing and (0, [True]) in oven.writes and (lab / "running").exists(), 60
            )
            assert (await bench.agent("stop"))["confirmed"]
            assert (await bench.operator("wait", run_id="r"))["status"] in ("paused", "cancelled")
    assert (doser.dosing, oven.writes[-1], received(lab)[-1]) == (False, (0, [False]), ["stop"])
