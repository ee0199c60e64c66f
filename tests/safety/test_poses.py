from dataclasses import replace

import pytest

from hardware_mcp.model.conditions import compile_condition
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import Check
from hardware_mcp.model.relations import Pose, RelationsFile
from hardware_mcp.model.safety import Limit
from hardware_mcp.safety import poses, request
from hardware_mcp.safety.preconditions import checks_for
from tests.support.labs import unit_of_type

FRAMES = {
    "table": Pose(frame="base", x_mm=100, yaw_deg=90),
    "vision": Pose(frame="table", x_mm=50, z_mm=500, roll_deg=180),
    "tilted": Pose(frame="base", z_mm=100, pitch_deg=90),
    "wrist_camera": Pose(frame="tool", x_mm=30),
}
HERE = {"x_mm": 700, "y_mm": 0, "z_mm": 100, "yaw_deg": 90, "powered": True, "homed": True}


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    device = unit_of_type(tmp_path_factory.mktemp("lab"), "PreciseFlex", "arm", simulated=True)
    return replace(device, relations=RelationsFile(frames=FRAMES))


def pose(frame, *axes):
    return {"frame": frame, **dict(zip(("x_mm", "y_mm", "z_mm", "yaw_deg"), map(float, axes), strict=True))}


def judge(arm, args, readings=HERE):
    action = arm.type.actions["move_to"]
    request.require_hard_limits(arm, action, args)
    checks_for(arm, action, args, ()).require_open({"arm": readings})
    return poses.args_in_base(arm, action, args, readings)


@pytest.mark.parametrize(
    ("given", "in_base"),
    [
        (pose("table", 10, 20, 30, 100), (80, 10, 30, -170)),
        (pose("vision", 10, 20, 400, 30), (120, 60, 100, 60)),
        (pose("vision", 0, 0, -100, 0), (100, 50, 600, 90)),
        (pose("tilted", 10, 0, 20, 90), (20, 0, 90, 90)),
        (pose("tool", 100, 0, -50, 0), (700, 100, 50, 90)),
        (pose("wrist_camera", 0, 10, 0, 0), (690, 30, 100, 90)),
    ],
)
def test_a_pose_is_brought_into_the_base_frame(arm, given, in_base):
    assert judge(arm, given) == pose("base", *in_base)


@pytest.mark.parametrize(
    "given",
    [
        pose("table", 0, -700, 0, 0),
        pose("vision", 0, 0, 501, 0),
        pose("tool", 0, -56, 0, 0),
        pose("tool", 1e308, -1e308, 0, 0),
    ],
)
def test_limits_judge_the_pose_after_the_transform(arm, given):
    with pytest.raises(Refused) as refusal:
        judge(arm, given)
    assert refusal.value.code == "limit_exceeded"


def test_a_precondition_is_not_passed_by_naming_the_same_place_in_another_frame(arm):
    move = arm.type.actions["move_to"]
    high = compile_condition("args.z_mm > 200", {"args.z_mm": move.parameters["z_mm"]})
    move = replace(move, preconditions=(Check(high, ""),))
    checks_for(arm, move, pose("vision", 0, 0, 100, 0), ()).require_open({"arm": HERE})
    with pytest.raises(Refused, match=r"args\.z_mm = 100"):
        checks_for(arm, move, pose("vision", 0, 0, 400, 0), ()).require_open({"arm": HERE})


def test_an_unknown_frame_is_refused_with_the_valid_ones(arm):
    with pytest.raises(Refused) as refusal:
        judge(arm, pose("visoin", 0, 0, 0, 0))
    assert "Did you mean vision? Valid: base, table" in refusal.value.hint


def test_the_tool_frame_needs_a_position(arm):
    with pytest.raises(Refused, match="z_mm has no reading"):
        judge(arm, pose("tool", 0, 0, 0, 0), HERE | {"z_mm": None})


@pytest.mark.parametrize(
    ("given", "needed"),
    [
        (pose("vision", 0, 0, 10, 0), False),
        (pose("vision", 0, 0, 490, 0), True),
        (pose("tool", 0, 0, 60, 0), True),
    ],
)
def test_a_soft_limit_asks_for_approval_unless_the_pose_is_known_to_be_inside(arm, given, needed):
    careful = replace(arm, soft_limits={"move_to.z_mm": Limit(min=50)})
    assert bool(request.approval_reasons(careful, arm.type.actions["move_to"], given)) == needed
