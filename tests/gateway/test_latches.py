import pytest

from hardware_mcp.server.operation import Operation, Request
from tests.gateway.benches import code, column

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


async def test_a_bench_whose_release_names_no_latches_is_still_reset(lab):
    class OldReset(Request):
        """As the first release took it."""

        device: str | None = None

    service = lab.hosts["east"].service

    async def reset(caller, request):
        return await service.kernel.stopping.reset(caller, request.device, everything=True)

    service.operations["reset"] = Operation("reset", OldReset, reset, "operator")
    await lab.call("stop")
    assert "unreached" not in await lab.operator("reset")
    assert set((await column(lab, "state")).values()) == {"READY"}
