"""The `manual` section of protocol.yaml. The `screen` driver has these keys too."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from hardware_mcp.bridges.mapping.options import Ends
from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.schema import Millis, Name, Scalar, Section

MAX_STEPS = 50


class HandsConnection(Connection):
    simulator_port: int | None = None
    """On loopback. A type's simulator gives it."""
    stand_in: bool = False
    """That simulator carries out the instructions, and no person is asked."""

    def mistakes(self) -> Iterable[tuple[str, str]]:
        if not self.simulated and (self.simulator_port or self.stand_in):
            yield "simulator_port" if self.simulator_port else "stand_in", "Only a simulator gives this."


class Entered(Section):
    """A property that is known only from what people enter and confirm."""

    range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """The lowest and highest number that is believed."""
    valid_ms: Millis | None = None
    """For how long an entry counts. After that there is no reading."""
    constant: Scalar | None = None
    """A fact from the instrument's plate or manual."""


class Step(Section):
    ask: str | None = Field(default=None, min_length=1, max_length=2000)
    """What the person is to do, with `{device}` and the parameters, such as `{speed_rpm}`."""
    task: Name | None = None
    """A robot whose relations.yaml has `DEVICE/TASK` under `tasks` does it instead."""
    enter: list[Name] = []
    """The properties that the person reads off and enters."""


class Write(Ends):
    steps: list[Step] = Field(min_length=1, max_length=MAX_STEPS)


class ManualOptions(Section):
    get: dict[Name, Entered] = {}
    set: dict[Name, Write] = {}
    actions: dict[Name, Write] = {}

    @property
    def halt(self) -> None:
        return None
