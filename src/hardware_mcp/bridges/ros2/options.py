"""The `ros2` section of protocol.yaml, and a ROS 2 device's connection.yaml."""

from typing import Annotated, Any, Literal

from pydantic import Field

from hardware_mcp.bridges.mapping.options import Ends
from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.schema import Millis, Name, Section

RosName = Annotated[str, Field(pattern=r"^/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*$")]
"""One that does not start with a slash is in the instance's `namespace`."""
RosType = Annotated[str, Field(pattern=r"^[a-z]\w*/(msg|srv|action)/[A-Z]\w*$")]
KINDS = {"topic": "msg", "service": "srv", "action": "action"}


class Topic(Section):
    topic: RosName
    type: RosType
    """Such as std_msgs/msg/Float64."""
    field: str = "data"
    """A path into the message, such as `pose.position.x` or `position.2`."""
    max_age_ms: Millis = 1000
    """An older message is no reading."""
    latched: bool = False
    """It is published only when it changes, as transient local. It holds while its publisher lives."""


class Call(Ends):
    """One of `topic`, `service` and `action`."""

    topic: RosName | None = None
    service: RosName | None = None
    action: RosName | None = None
    type: RosType | None = None
    fields: dict[str, Any] = {}
    """The message, request or goal. A value is a constant, or `args.<parameter>`."""
    success: str | None = None
    """The reply's boolean that is false on failure. The default is `success`, if it has one."""
    timeout_ms: Millis | None = None
    """How long a service's reply, or a goal's acceptance, may take."""

    @property
    def targets(self) -> dict[str, str]:
        return {kind: name for kind in KINDS if (name := getattr(self, kind))}


class Action(Call):
    result: dict[Name, str] = {}
    """Each key of the result, and its path in the response or in the goal's result."""
    progress: str | None = None
    """The path of a number in the feedback, which runs from 0 to `progress_end`."""
    progress_end: float | str = 1.0
    """A number, or `args.<parameter>`."""


class Ros2Options(Section):
    timeout_ms: Millis = 2000
    """How long a service's reply, or a goal's acceptance, may take."""
    halt: Call | None = None
    """Every goal of the type's actions is cancelled, and this is sent. `{}` only cancels."""
    feed: Call | None = None
    """Feeds the device's own watchdog."""
    get: dict[Name, Topic] = {}
    set: dict[Name, Call] = {}
    actions: dict[Name, Action] = {}

    @property
    def longest_read_ms(self) -> int:
        return max([self.timeout_ms, *(each.max_age_ms for each in self.get.values() if not each.latched)])


class Ros2Connection(Connection):
    interpreter: str | None = None
    """The Python that has rclpy, or a script that sources ROS and runs it. The default is the daemon's."""
    namespace: str = Field(default="/", pattern=r"^/$|^(/[A-Za-z_]\w*)+$")
    domain_id: int = Field(default=0, ge=0, le=232)
    reach: Literal["localhost", "subnet"] = "localhost"
    """Where nodes are looked for. `subnet` announces this computer by multicast."""
    discovery_ms: Millis = 10_000
    """How long the device's topics and servers may take to appear."""
