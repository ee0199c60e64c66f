import pytest

from hardware_mcp import catalog
from hardware_mcp.daemon import wiring
from hardware_mcp.model.access import Credentials
from hardware_mcp.sim.initial import initial_values
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio


async def test_a_derived_twin_must_be_primed_and_never_touches_the_unit(tmp_path, doser):
    wiring.initialise(make_lab(tmp_path, {"doser-01": doser.port}))
    async with wiring.open_service(tmp_path) as service:
        caller = service.identify(Credentials("sdk", local=True, agent="rehearser"))

        async def invoke(action, **args):
            request = {"device": "doser-01@sim", "action": action, "args": args, "action_id": action}
            return await service.call(caller, "invoke", request)

        assert (await invoke("dispense", volume_ul=10))["error"]["code"] == "precondition_failed"
        assert (await invoke("prime"))["status"] == "succeeded"
        record = await invoke("dispense", volume_ul=10)
    assert (record["status"], record["simulated"], record["result"]["derived"]) == ("succeeded", True, True)
    assert doser.writes == []


@pytest.mark.parametrize(
    "require",
    ["!lid_closed && temperature_c > 30 && temperature_c < 30.5", "lid_closed && temperature_c < -20"],
)
def test_initial_values_let_the_interlocks_hold(tmp_path, require):
    safety = make_lab(tmp_path) / "HardwareType/Doser/safety.yaml"
    edit(safety, "lid_closed && temperature_c < 70", f'"{require}"')
    device = catalog.load_lab(tmp_path).devices["doser-01"]
    values = initial_values(device)
    assert device.interlocks[0].require.holds(values)
    assert (values["primed"], values["heater_on"]) == (False, False)


def test_a_given_initial_value_wins_over_an_interlock(tmp_path):
    capabilities = make_lab(tmp_path) / "HardwareType/Doser/capabilities.yaml"
    edit(capabilities, "lid_closed: {", "lid_closed: {initial: false, ")
    assert initial_values(catalog.load_lab(tmp_path).devices["doser-01"])["lid_closed"] is False
