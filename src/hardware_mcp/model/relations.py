"""relations.yaml: the slots that a robot reaches, and where they are."""

from hardware_mcp.model.errors import Json
from hardware_mcp.model.schema import File, Name, Section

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


class RelationsFile(File):
    frames: dict[Name, Pose] = {}
    """The origin of each further frame, as a pose in another."""
    reaches: dict[str, Reach] = {}
    """By slot, such as `hotel/1` or `reader-01/tray`."""

    def plain(self) -> Json:
        return self.model_dump(exclude={"format"}) if self.frames or self.reaches else {}
