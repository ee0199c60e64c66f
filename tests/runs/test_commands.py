"""Runs from the command line and the SDK, on a real daemon."""

from tests.support.daemon import served_dosers, until
from tests.support.runs import plan, prime

PLAN = """\
experiment_id: three-doses
operation_sequence:
  - {step: set, device: doser-01, name: heater_on, value: true}
  - {step: invoke, device: doser-01, action: dispense, args: {volume_ul: 50}}
  - {step: invoke, device: doser-01, action: dispense, args: {volume_ul: 60}}
"""


def test_a_run_outlives_a_killed_daemon_and_does_nothing_twice(tmp_path):
    file = tmp_path / "plan.yaml"
    file.write_text(PLAN, encoding="utf-8")
    with served_dosers(tmp_path / "lab") as daemon:
        doser = daemon.first
        exit_code, refusal = daemon.run("run", "start", file)
        assert (exit_code, refusal["error"]["code"]) == (3, "precondition_failed")
        doser.primed = doser.hold = True
        exit_code, started = daemon.run("run", "start", file)
        assert (exit_code, started["status"]) == (0, "awaiting_approval")
        run_id = started["run_id"]
        file.write_text(PLAN.replace("50", "500"), encoding="utf-8")
        assert "dispense" in daemon.text("approvals")[1]
        assert daemon.run("approve", run_id, token=daemon.token)[0] == 0
        until(lambda: doser.dosing)
        daemon.kill()
        doser.hold = doser.dosing = False

        exit_code, paused = daemon.run("run", "wait", run_id)
        assert (exit_code, paused["status"]) == (4, "paused")
        assert daemon.run("run", "resume", run_id)[0] == 3
        daemon.run("resolve", paused["holds"][0]["action_id"], "--outcome", "done", token=daemon.token)
        assert daemon.run("run", "resume", run_id)[0] == 0
        assert daemon.run("run", "wait", run_id)[0] == 0
        assert doser.writes == ["HEAT 1", "DOSE 50.0", "DOSE 60.0"]
        assert "STILL ON: doser-01 heater_on" in daemon.text("run", "show", run_id)[1]
        assert "succeeded" in daemon.text("run", "list")[1]

        with daemon.connect() as lab:
            lab.call("start_run", run_id="sdk", plan=plan(prime()))
            assert lab.call("cancel", run_id="sdk")["status"] == "cancelled"
            waiting = lab.call("start_run", plan=plan(prime()))["run_id"]
        for words, wanted in (
            (("wait", waiting, "--wait-s", "0"), (4, "awaiting_approval")),
            (("wait", run_id), (0, "succeeded")),
            (("cancel", waiting, "--agent", "stranger"), (3, "refused")),
            (("cancel", "nothing"), (3, "refused")),
        ):
            exit_code, answer = daemon.run(*words)
            assert (exit_code, answer["status"]) == wanted
        assert daemon.run("cancel", waiting, token=daemon.token)[1]["status"] == "cancelled"
