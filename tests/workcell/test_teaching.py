import codecs

import pytest

from hardware_mcp import catalog
from hardware_mcp.catalog.pose_writer import teach
from hardware_mcp.model.errors import Refused
from hardware_mcp.sim import RemoteSimulator
from tests.support.daemon import Daemon
from tests.support.workcell import SMALL, make_workcell

AXES = {"x_mm": 560.0, "y_mm": 0.0, "z_mm": 340.0}
NEW = "{frame: base, x_mm: 560.0, y_mm: 0.0, z_mm: 340.0}"
OLD = "{frame: base, x_mm: 300, z_mm: 50}"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return (
        make_workcell(tmp_path_factory.mktemp("lab"), units=SMALL)
        / "HardwareInstance"
        / "arm-01"
        / "relations.yaml"
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", f"reaches:\n  hotel/1:\n    pose: {NEW}\n"),
        ("# 机械臂\n", f"# 机械臂\nreaches:\n  hotel/1:\n    pose: {NEW}\n"),
        ("reaches: {}  # none yet\n", f"reaches:\n  hotel/1:\n    pose: {NEW}  # none yet\n"),
        ("format: 1", f"format: 1\nreaches:\n  hotel/1:\n    pose: {NEW}"),
        (
            f"reaches:\n    'hotel/1':   # low\n        pose: {OLD} # by Li\n",
            f"reaches:\n    'hotel/1':   # low\n        pose: {NEW} # by Li\n",
        ),
        (
            "reaches:\n  hotel/1:\n    pose:\n      frame: base\n      x_mm: 300\n      z_mm: 50\n\n# end\n",
            f"reaches:\n  hotel/1:\n    pose: {NEW}\n\n# end\n",
        ),
        (
            f"reaches:\n  hotel/2: {{pose: {OLD}}} # two\n\n# next\nformat: 1\n",
            f"reaches:\n  hotel/2: {{pose: {OLD}}} # two\n  hotel/1:\n    pose: {NEW}\n\n# next\nformat: 1\n",
        ),
        (
            f"{{reaches: {{hotel/2: {{pose: {OLD}}}}}}}",
            f"{{reaches: {{hotel/1: {{pose: {NEW}}}, hotel/2: {{pose: {OLD}}}}}}}",
        ),
        (
            f"x-a: &a {OLD}\nreaches:\n  hotel/1:\n    pose: *a\n",
            f"x-a: &a {OLD}\nreaches:\n  hotel/1:\n    pose: {NEW}\n",
        ),
    ],
)
def test_only_the_taught_pose_changes(file, before, after):
    file.write_bytes(before.encode())
    teach(file.parents[2], "arm-01", "HOTEL/1", "pose", AXES)
    assert file.read_bytes().decode() == after


@pytest.mark.parametrize(
    ("approach", "moved", "kept"),
    [
        ("{frame: base, x_mm: 420, z_mm: 350}", {"y_mm": 120.0}, False),
        ("{frame: base, x_mm: 420, z_mm: 350}", {"yaw_deg": 90.0}, False),
        ("{frame: base, x_mm: 420, z_mm: 350}", {"y_mm": 1.0, "yaw_deg": 359.5}, True),
        ("{frame: tool, x_mm: -140, z_mm: 10}", {"y_mm": 120.0}, True),
    ],
)
def test_an_approach_that_stays_behind_when_its_pose_moves_is_removed(file, approach, moved, kept):
    file.write_text(f"reaches:\n  hotel/1:\n    pose: {NEW}\n    approach: {approach}\n", encoding="utf-8")
    answer = teach(file.parents[2], "arm-01", "hotel/1", "pose", AXES | moved)
    reach = catalog.load_lab(file.parents[2]).devices["arm-01"].relations.reaches["hotel/1"]
    assert (reach.approach is not None, answer["complete"], "removed_approach" not in answer) == (kept,) * 3
    assert teach(file.parents[2], "arm-01", "hotel/1", "approach", AXES | {"x_mm": 400.0})["complete"]


def test_a_file_from_windows_stays_one(file):
    def saved(pose):
        return codecs.BOM_UTF8 + f"reaches:\r\n  hotel/1:\r\n    pose: {pose}\r\n".encode()

    file.write_bytes(saved(OLD))
    teach(file.parents[2], "arm-01", "hotel/1", "pose", AXES)
    assert file.read_bytes() == saved(NEW)


@pytest.mark.parametrize(
    ("slot", "part", "z_mm", "said"),
    [
        ("hotel/9", "pose", 100, "no slot"),
        ("hotel/3", "approach", 100, "no pose yet"),
        ("hotel/3", "pose", 401, "outside move_to.z_mm"),
        ("hotel/1", "pose", 100, "anchor"),
    ],
)
def test_what_cannot_be_taught_leaves_the_file_alone(file, slot, part, z_mm, said):
    text = f"reaches:\n  hotel/1: &one {{pose: {OLD}}}\n  hotel/2: *one\n".encode()
    file.write_bytes(text)
    with pytest.raises(Refused, match=said):
        teach(file.parents[2], "arm-01", slot, part, AXES | {"z_mm": z_mm})
    assert file.read_bytes() == text


def test_a_note_that_is_no_date_is_named_and_nothing_is_taught(file):
    text = f"x-checked: 2026-02-30\nreaches:\n  hotel/1: {{pose: {OLD}}}\n".encode()
    file.write_bytes(text)
    with pytest.raises(Refused, match="day"):
        teach(file.parents[2], "arm-01", "hotel/1", "pose", AXES)
    assert file.read_bytes() == text


def test_check_judges_an_approach_after_its_transform(file):
    pose = "{frame: base, x_mm: 300, z_mm: 50, yaw_deg: 180}"
    file.write_text(
        f"reaches:\n  hotel/1:\n    pose: {pose}\n    approach: {{frame: tool, x_mm: 250}}\n",
        encoding="utf-8",
    )
    ((line, message),) = [(each.line, each.message) for each in catalog.check(file.parents[2])]
    assert (line, message) == (4, "In the frame base, x_mm is 50: outside move_to.x_mm (min 200, max 650).")


def test_a_slot_keeps_its_elbow_and_grip_and_takes_no_approach_with_the_other_elbow(file):
    file.write_bytes(b"")
    teach(file.parents[2], "arm-01", "hotel/1", "pose", AXES, elbow="left", grip_width_mm=85.0)
    text = f"reaches:\n  hotel/1:\n    pose: {NEW}\n    elbow: left\n    grip_width_mm: 85.0\n"
    with pytest.raises(Refused, match="taught with the other one"):
        teach(file.parents[2], "arm-01", "hotel/1", "approach", AXES, elbow="right")
    assert file.read_bytes().decode() == text


def test_an_operator_teaches_a_slot_and_apply_activates_it(tmp_path):
    with Daemon(make_workcell(tmp_path, units=SMALL)) as daemon, daemon.connect() as lab:
        arm, token = lab.device("arm-01"), daemon.token
        assert (
            daemon.run("teach", "arm-01", "hotel/8", token=token)[1]["error"]["hint"] == "Invoke home first."
        )
        arm.invoke("home")
        arm.invoke("move_to", frame="base", x_mm=560, y_mm=0, z_mm=340, yaw_deg=0)
        agents = daemon.run("token", "create", "bot", "--role", "agent", token=token)[1]["token"]
        assert daemon.run("teach", "arm-01", "hotel/8", token=agents)[1]["error"]["code"] == "not_permitted"
        assert daemon.run("teach", "peeler-01", "hotel/8", token=token)[0] == 3
        taught = daemon.run("teach", "ARM-01", "hotel/8", "--grip-width", "123", token=token)[1]
        assert (taught["pose"]["z_mm"], taught["elbow"], taught["grip_width_mm"]) == (340, "right", 123)
        arm.invoke("move_to", frame="tool", x_mm=-140, y_mm=0, z_mm=10, yaw_deg=0)
        assert (
            daemon.run("teach", "arm-01", "hotel/8", "--approach", token=token)[1]["approach"]["x_mm"] == 420
        )

        daemon.run("inventory", "add", "P1", "plate_96", "hotel/1", token=token)
        with pytest.raises(Refused, match="does not reach hotel/8"):
            arm.invoke("transfer", source="P1", destination="hotel/8")
        assert daemon.run("apply", "--yes", token=token)[0] == 0
        arm.invoke("transfer", source="P1", destination="hotel/8")
        assert RemoteSimulator(tmp_path, "arm-01").world["labware"]["P1"]["slot"] == "hotel/8"
