"""Teaching a robot where a slot is."""

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.model.errors import Json, Refused, quoted


@command(
    "teach",
    argument("device", metavar="DEV"),
    argument("slot", metavar="SLOT", help="such as hotel/1"),
    argument("--approach", action="store_true", help="it stands where it goes in from, not at the labware"),
    argument("--grip-width", type=float, metavar="MM", help="the gripper axis here, if not the usual one"),
)
def teach(call: Call) -> Output:
    """Write where a robot stands into its relations.yaml, for `apply` to activate (operator)."""
    from hardware_mcp.catalog import pose_writer
    from hardware_mcp.model.relations import AXES

    root, device = call.root, call.args.device
    if call.ask_as_operator("ping")["role"] != "operator":
        raise Refused("not_permitted", "Only an operator teaches a slot.", hint="Use an operator's token.")
    first, second = (call.ask("get", device=device) for _ in range(2))
    axes = {axis: second["readings"][axis]["value"] for axis in AXES if axis in second["readings"]}
    if any(axes.get(axis) is None for axis in (*AXES[:3], *axes)):
        message = f"{quoted(device)} does not say where it stands."
        raise Refused("precondition_failed", message, hint="A robot has the readings x_mm, y_mm and z_mm.")
    if "homed" in second.readings and second.readings["homed"].value is False:
        message = f"{second['device']} is not homed, so its position means nothing."
        raise Refused("precondition_failed", message, hint="Invoke home first.")
    moved = any(abs((first["readings"][axis]["value"] or 0) - value) > 0.1 for axis, value in axes.items())
    if moved or second["state"] == "EXECUTING":
        raise Refused("device_busy", f"{second['device']} is moving.", hint="Let it come to rest.")
    part = "approach" if call.args.approach else "pose"
    elbow = second["readings"]["elbow"]["value"] if "elbow" in second["readings"] else None
    station = {"elbow": elbow, "grip_width_mm": call.args.grip_width}
    return Output(pose_writer.teach(root, second["device"], call.args.slot, part, axes, **station), _show)


def _show(data: Json) -> None:
    part = "pose" if "pose" in data else "approach"
    display.say(f"The {part} of {data['slot']} is now {display.plain(data[part])}.")
    if "removed_approach" in data:
        display.say(
            f"Its approach {display.plain(data['removed_approach'])} led to the old pose, and is removed."
        )
    if not data["complete"]:
        display.say("Move to where the robot goes in from, and repeat this with --approach.")
    display.say("It takes effect with `hwmcp apply`.")
