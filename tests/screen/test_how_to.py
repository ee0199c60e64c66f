from tests.bridges.howto import lab_from
from tests.support.daemon import Daemon, hwmcp_text, until


def test_the_scale_is_worked_from_the_command_line(tmp_path):
    with Daemon(lab_from("manual", tmp_path)) as lab:

        def next_after(earlier=None):
            return until(
                lambda: [e["id"] for e in lab.run("instructions")[1]["instructions"] if e["id"] != earlier]
            )[0]

        assert (
            lab.run("invoke", "scale-01", "weigh", "sample=样品 3", "--action-id", "w", "--wait-s", "0")[0]
            == 4
        )
        door = next_after()
        assert lab.run("confirm", door)[0] == 3
        assert lab.run("confirm", door, token=lab.token)[0] == 0
        pan = next_after(door)
        shown = hwmcp_text("instructions", "--lab", tmp_path)[1]
        for words in ("Put '样品 3' on the pan", "0 to 220 g", f"hwmcp confirm {pan} weight_g="):
            assert words in shown
        assert lab.run("confirm", pan, "weight_g=1250 mg", token=lab.token)[0] == 0
        assert lab.run("wait", "w")[1]["result"]["weight_g"] == 1.25

        lab.run("invoke", "scale-01", "weigh", "--action-id", "again", "--wait-s", "0")
        assert lab.run("decline", next_after(), "--reason", "The pan is wet.", token=lab.token)[0] == 0
        assert lab.run("wait", "again")[1]["error"]["message"] == "operator declined it: The pan is wet."
