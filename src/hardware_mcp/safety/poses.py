"""Poses, brought from the frame that they name into the robot's base frame, where limits judge them."""

import math

from hardware_mcp.model.capabilities import ActionSpec
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.policy import Action, Arguments, DevicePolicy, Readings
from hardware_mcp.model.relations import AXES, BASE, TOOL, Pose, RelationsFile

_Matrix = list[list[float]]


def axes_of(action: Action) -> list[str]:
    """The parameters that make up its pose, if it takes one."""
    takes_pose = isinstance(action.spec, ActionSpec) and action.spec.pose
    return [axis for axis in AXES if axis in action.parameters] if takes_pose else []


def follows_tool(device: DevicePolicy, action: Action, args: Arguments) -> bool:
    """Whether its target depends on where the robot stands. Refuses an unknown frame."""
    return bool(axes_of(action)) and _chain(device.relations, str(args["frame"]))[1] == TOOL


def args_in_base(device: DevicePolicy, action: Action, args: Arguments, readings: Readings) -> Arguments:
    """The arguments that limits judge and the driver gets. Only a frame on the tool needs `readings`."""
    if not (axes := axes_of(action)) or args["frame"] == BASE:
        return args
    tool = None
    if follows_tool(device, action, args):
        if missing := [axis for axis in axes if readings.get(axis) is None]:
            message = f"The frame {args['frame']} moves with the tool, and {missing[0]} has no reading."
            raise Refused("precondition_failed", message, hint="Give the pose in the frame base.")
        tool = Pose.model_validate({"frame": BASE} | {axis: readings[axis] for axis in axes})
    requested = Pose.model_validate({name: args[name] for name in ("frame", *axes)})
    pose = in_base(device.relations, requested, tool)
    return {**args, "frame": BASE} | {axis: getattr(pose, axis) for axis in axes}


def slots_in_base(relations: RelationsFile) -> RelationsFile:
    """The same slots, with every pose and approach in the base frame."""
    reaches = {}
    for slot, reach in relations.reaches.items():
        pose = in_base(relations, reach.pose, None)
        approach = reach.approach and in_base(relations, reach.approach, pose)
        reaches[slot] = reach.model_copy(update={"pose": pose, "approach": approach})
    return RelationsFile(reaches=reaches)


def in_base(relations: RelationsFile, pose: Pose, tool: Pose | None) -> Pose:
    """To a thousandth of a millimetre or degree. `tool` is in the base frame."""
    origins, root = _chain(relations, pose.frame)
    if root == TOOL:
        assert tool
        origins.append(tool)
    matrix = _matrix(pose)
    for origin in origins:
        columns = list(zip(*matrix, strict=True))
        matrix = [
            [sum(a * b for a, b in zip(row, c, strict=True)) for c in columns] for row in _matrix(origin)
        ]
    (xx, _, _, x), (yx, _, _, y), (zx, zy, zz, z), _ = matrix
    angles = math.atan2(yx, xx), math.atan2(-zx, math.hypot(xx, yx)), math.atan2(zy, zz)
    values = (x, y, z, *map(math.degrees, angles))
    if not all(map(math.isfinite, values)):
        raise Refused("limit_exceeded", "The pose is too far away to work out.", hint="Give millimetres.")
    return Pose(frame=BASE, **{axis: round(value, 3) + 0.0 for axis, value in zip(AXES, values, strict=True)})


def _chain(relations: RelationsFile, frame: str) -> tuple[list[Pose], str]:
    """The origins from a frame upwards, and the built-in frame in which they end."""
    origins = []
    while frame not in (BASE, TOOL):
        if frame not in relations.frames:
            hint = suggest(frame, [BASE, TOOL, *relations.frames])
            raise invalid(f"There is no frame {quoted(frame)}.", hint)
        origins.append(relations.frames[frame])
        frame = origins[-1].frame
    return origins, frame


def _matrix(pose: Pose) -> _Matrix:
    """Yaw about z, then pitch about the new y, then roll about the new x."""
    (cy, sy), (cp, sp), (cr, sr) = (
        (math.cos(math.radians(angle)), math.sin(math.radians(angle)))
        for angle in (pose.yaw_deg, pose.pitch_deg, pose.roll_deg)
    )
    return [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr, pose.x_mm],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr, pose.y_mm],
        [-sp, cp * sr, cp * cr, pose.z_mm],
        [0, 0, 0, 1],
    ]
