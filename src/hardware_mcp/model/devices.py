"""What is known of a device at one moment: its state, its readings, its alarms and its latches."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Annotated

from pydantic import BeforeValidator

from hardware_mcp.model.record import DriverText, Omitted, Record
from hardware_mcp.model.schema import Scalar


class DeviceState(StrEnum):
    """It is derived afresh from a device's latches, work and link, so any state can follow any other."""

    OFFLINE = "OFFLINE"
    READY = "READY"
    EXECUTING = "EXECUTING"
    FINISHED = "FINISHED"
    """Only in events, between EXECUTING and READY."""
    FAILED = "FAILED"
    PAUSED = "PAUSED"
    """The outcome of one of its actions is unknown."""
    STOPPED = "STOPPED"


class Reading(Record):
    value: Scalar | None
    """None if the instrument gave nothing believable."""
    unit: str | None = None
    at: str


def values_of(readings: Mapping[str, Reading]) -> dict[str, Scalar | None]:
    return {name: reading.value for name, reading in readings.items()}


class Alarm(Record):
    code: str
    message: DriverText
    fault: Annotated[bool, BeforeValidator(bool)]
    """A fault latches until an operator resets it. Any other alarm is a warning."""
    at: str


class LatchKind(StrEnum):
    STOP = auto()
    ALARM = auto()
    INTERLOCK = auto()
    HALT = auto()
    """A halt or a safe state that the instrument has not confirmed."""


class Latch(Record):
    """What blocks a device until an operator resets it. A stop of many devices has one id on all of them."""

    id: str
    kind: LatchKind
    by: str
    reason: str | None
    at: str | None
    problem: Omitted[str] = None
    """Of a halt: what went wrong in the last attempt."""
    yours: Omitted[bool] = None
    """In a reset's answer: whether it is the caller's own stop."""
