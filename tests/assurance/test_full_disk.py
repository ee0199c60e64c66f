"""A real daemon whose writes the operating system refuses."""

import pytest

from hardware_mcp.daemon.wiring import initialise
from hardware_mcp.journal import audit
from tests.assurance.crashing import calling, running

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")


def dose(agent, volume_ul):
    args = {"volume_ul": volume_ul}
    return agent("invoke", device="doser-01", action="dispense", args=args, action_id=f"dose-{volume_ul}")


def room(daemon, size):
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_it_blocks_actions_but_no_stop_and_the_stop_outlives_a_kill(lab, doser):
    token = initialise(lab)
    with running(lab) as daemon, calling(lab, agent="a") as agent:
        assert dose(agent, 1)["status"] == "succeeded"
        room(daemon, 0)
        assert "disk space" in dose(agent, 2)["error"]["hint"]
        room(daemon, resource.RLIM_INFINITY)
        assert dose(agent, 3)["status"] == "succeeded"
        room(daemon, 0)
        report = agent("stop")
        assert (report["confirmed"], report["recorded"]) == (True, False)
    assert doser.writes == ["DOSE 1.0", "DOSE 3.0", "STOP", "HEAT 0"]
    with running(lab), calling(lab, token=token) as operator:
        assert dose(operator, 4)["error"]["code"] == "stopped"
    assert audit.verify(lab).valid
