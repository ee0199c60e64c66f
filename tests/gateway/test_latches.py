from dataclasses import replace

import pytest

from tests.gateway.benches import code, column
from tests.server.served import until

pytestmark = pytest.mark.anyio


async def test_a_reset_of_ones_own_stop_lifts_nobody_elses_on_another_bench(lab, dosers):
    await lab.call("stop", device="doser-02", reason="Hand inside.")
    await lab.operator("stop", device="doser-01")
    lines = {each["device"]: each for each in (await lab.operator("reset"))["devices"]}
    assert [each["yours"] for each in lines["doser-01"]["lifted"]] == [True]
    (standing,) = lines["doser-02"]["standing"]
    assert (standing["by"], standing["reason"]) == ("tester", "Hand inside.")
    assert (await column(lab, "state"))["doser-02"] == "STOPPED"

    assert code(await lab.operator("reset", latches=["0badf00d"])) == "not_found"
    await lab.operator("reset", latches=[standing["id"]])
    assert set((await column(lab, "state")).values()) == {"READY"}


async def test_a_bench_of_the_first_release_gets_no_work(lab, dosers):
    """It would refuse the end of a run, and so keep that run's devices on and leased."""
    operations = lab.hosts["east"].service.operations
    real = operations["bench_report"]

    async def report(service, caller, request):
        return (await real.handler(service, caller, request)).model_copy(update={"protocol": 1})

    operations["bench_report"] = replace(real, handler=report)
    await until(lambda: "upgrade the older of the two" in (lab.bench("east").problem or ""))
    assert (await lab.call("invoke", device="doser-01", action="prime", action_id="p"))["status"] == "refused"
    assert dosers["doser-01"].writes == []
