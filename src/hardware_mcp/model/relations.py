"""relations.yaml: the slots that a robot reaches, where they are, and what it does for other devices."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from hardware_mcp.model.errors import Json
from hardware_mcp.model.record import Omitted
from hardware_mcp.model.schema import File, Name, Scalar, Section

BASE, TOOL = "base", "tool"
AXES = ("x_mm", "y_mm", "z_mm", "yaw_deg", "pitch_deg", "roll_deg")


class Pose(Section):
    frame: str
    """`base`, `tool`, or one of `frames`."""
    x_mm: float = 0.0
    y_mm: float = 0.0
    z_mm: float = 0.0
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0


class Reach(Section):
    pose: Pose
    """Where the robot grips the labware."""
    approach: Pose | None = None
    """From where it goes in. In the frame `tool`, this is relative to `pose`."""
    elbow: Omitted[Literal["left", "right"]] = None
    """Which way the arm is bent there. Left out: whichever way it is bent when it sets off."""
    grip_width_mm: Omitted[float] = Field(default=None, gt=0)
    """The gripper axis around the labware, if it is not the arm's usual one, as in a portrait nest."""


class TaskStep(Section):
    action: Name
    """One of the robot's own."""
    args: dict[Name, Scalar] = {}
    """The text `args.<parameter>` stands for that argument of the action that asks."""

    def filled(self, asking: Mapping[str, Scalar]) -> dict[str, Scalar]:
        """One that stands for an argument that was not given is left out."""
        known = {f"args.{name}": value for name, value in asking.items()}
        return {
            key: known.get(str(value), value)
            for key, value in self.args.items()
            if value in known or not str(value).startswith("args.")
        }


class RelationsFile(File):
    frames: dict[Name, Pose] = {}
    """The origin of each further frame, as a pose in another."""
    reaches: dict[str, Reach] = {}
    """By slot, such as `hotel/1` or `reader-01/tray`."""
    tasks: dict[str, Annotated[list[TaskStep], Field(min_length=1, max_length=50)]] = {}
    """By `DEVICE/TASK`: what it does when an action of that device asks for that task."""

    def plain(self) -> Json:
        left_out = {"format"} if self.tasks else {"format", "tasks"}
        return self.model_dump(exclude=left_out) if self.frames or self.reaches or self.tasks else {}
