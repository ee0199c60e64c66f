"""With real processes: an agent that is killed, and a daemon that is ended."""

from tests.client.test_pipe import Peer
from tests.support.daemon import Daemon, until
from tests.support.labs import edit, make_lab

D = "doser-01"


def test_nothing_stays_on_unmentioned(tmp_path, doser):
    lab = make_lab(tmp_path, {D: doser.port})
    edit(lab / "HardwareType/Doser/safety.yaml", "audit:", "lease_end: {set: {heater_on: false}}\naudit:")
    with Daemon(lab) as daemon:
        agent = Peer(daemon)
        asked = {"device": D, "name": "heater_on", "value": True, "action_id": "a"}
        agent.ask("on", "tools/call", name="set", arguments=asked)
        assert doser.writes == ["HEAT 1"]
        agent.process.kill()
        until(lambda: not doser.heater_on)

        until(lambda: daemon.run("set", D, "heater_on", "true")[0] == 0)
        code, out, _ = daemon.text("shutdown", "--leave-on", token=daemon.token)
        assert (code, "STILL ON" in out, D in out, doser.heater_on) == (0, True, True, True)
        daemon.start()
        code, out, _ = daemon.text("shutdown", token=daemon.token)
        assert (code, f"Made safe: {D}" in out, doser.heater_on) == (0, True, False)

        daemon.run("set", D, "heater_on", "true")
        daemon.stop()
        assert not doser.heater_on

        daemon.run("set", D, "heater_on", "true")
        doser.power_off()
        code, out, _ = daemon.text("shutdown", token=daemon.token)
        assert (code, "NOT" in out) == (1, True)
        doser.power_on()
        daemon.start()
        until(lambda: not doser.heater_on)
