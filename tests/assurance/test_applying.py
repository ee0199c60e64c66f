import shutil

import pytest

from hardware_mcp.daemon.wiring import initialise
from hardware_mcp.journal.reader import reading
from hardware_mcp.model.errors import Refused
from tests.assurance.crashing import calling, running
from tests.support.bench import Bench, code
from tests.support.daemon import hwmcp
from tests.support.labs import edit

pytestmark = pytest.mark.anyio


async def test_a_new_location_is_applied_without_disturbing_the_device(lab, doser):
    doser.hold = True
    async with Bench(lab) as bench:
        await bench.agent.invoke("doser-01", "dispense", {"volume_ul": 5}, action_id="a", wait_s=0)
        edit(lab / "HardwareInstance/doser-01/instance.md", "Bench 2", "Hood 7")
        assert (await bench.apply())["applied"]
        assert (await bench.agent("describe", device="doser-01"))["location"] == "Hood 7"
        doser.hold = doser.dosing = False
        assert code(await bench.agent("wait", action_id="a")) == "succeeded"
    assert doser.writes == ["DOSE 5.0"]


@pytest.mark.parametrize("harm", ["edited", "removed"])
async def test_an_operator_repairs_an_altered_policy_with_the_daemon_stopped(lab, harm):
    async with Bench(lab) as bench:
        agents = (await bench.operator("token_create", name="ci", role="agent"))["token"]
    if harm == "edited":
        edit(next(lab.glob(".hwmcp/policy/types/*/Doser/safety.yaml")), "80", "800")
    else:
        shutil.rmtree(lab / ".hwmcp/policy")
    with pytest.raises(Refused):
        await bench.__aenter__()
    apply = ("apply", "--offline", "--lab", lab)
    for token in (None, "wrong", agents):
        assert hwmcp(*apply, "--yes", token=token)[1]["error"]["code"] == "not_permitted"
    assert hwmcp(*apply, "--yes", token=bench.operator_token)[1]["applied"]
    async with bench:
        assert code(await bench.agent.set("doser-01", "setpoint_c", 90)) == ("refused", "limit_exceeded")
    with reading(lab) as journal:
        assert [event.agent for event in journal.events(kinds=["policy_applied"])] == ["operator"]


def test_tls_files_that_are_gone_do_not_lock_the_operator_out(lab):
    for name in ("a.pem", "a.key"):
        (lab / name).write_text("not what TLS needs", encoding="utf-8")
    (lab / "lab.yaml").write_text("http: {tls: {certificate: a.pem, key: a.key}}", encoding="utf-8")
    token = initialise(lab)
    with pytest.raises(EOFError), running(lab):
        pass
    (lab / "lab.yaml").unlink()
    assert hwmcp("apply", "--offline", "--yes", "--lab", lab, token=token)[1]["applied"]
    with running(lab), calling(lab, token=token) as operator:
        assert operator("ping")["role"] == "operator"
        _, refusal = hwmcp("apply", "--offline", "--yes", "--lab", lab, token=token)
        assert "daemon is running" in refusal["error"]["message"]
