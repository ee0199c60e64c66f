"""An action as a robot does it: strokes, each made by one or more channels at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Protocol

from hardware_mcp.driver import Refused

LIQUID_CLASSES = ("water", "dmso", "ethanol", "glycerol", "serum", "plasma", "blood", "viscous", "volatile")
Labware = Mapping[str, Any]
"""The fields of a kind of labware, and its name as `kind`."""


@dataclass(frozen=True)
class Stroke:
    do: str
    steps: range
    """Its place among the inventory's steps, of which each channel has one."""
    pipette: int | None
    """From 0. None if instance.md lists no pipettes."""
    slot: str
    """As on this deck, without the device."""
    barcode: str
    wells: tuple[str, ...]
    held_ul: tuple[float, ...]
    """What each of the wells holds before it."""
    volume_ul: float
    cycles: int
    load_ul: float
    """What each tip holds before it."""
    parts_ul: tuple[float, ...] = ()
    """Of an aspiration: in which portions its load leaves the tip. Empty if a later action decides that."""

    @property
    def channels(self) -> int:
        return len(self.steps)

    @property
    def where(self) -> str:
        wells = dict.fromkeys([self.wells[0], self.wells[-1]])
        return f"{self.barcode} {' to '.join(wells)}" if self.slot else "the waste"


@dataclass(frozen=True)
class Job:
    """All that an action asks of the robot."""

    strokes: Sequence[Stroke]
    slots: Mapping[str, Labware | None]
    pipettes: Sequence[Mapping[str, Any]]
    tips: Sequence[Mapping[str, Any]]
    """Those that are on when it begins."""
    liquid_class: str


class Declined(Exception):
    """The robot did not finish a stroke, and gave this code. Only after `clogged` has nothing moved."""


class Robot(Protocol):
    """The simulator, or a real robot through PyLabRobot."""

    backend: str
    liquid_classes: Sequence[str]
    multi_dispense: bool

    @property
    def initialised(self) -> bool: ...

    @property
    def pipettes(self) -> str:
        """Those that it has found."""

    def initialise(self) -> None: ...

    def prepare(self, job: Job) -> None:
        """Raise `Refused` if any of the strokes cannot be done. Nothing moves."""

    def perform(self, stroke: Stroke) -> None:
        """Return once the robot has reported the end of this stroke of the prepared job."""

    def close(self) -> None: ...


def job_of(inventory: Mapping[str, Any], liquid_class: str | None) -> Job:
    tips = inventory["tips"]
    load_ul = tips[0]["volume_ul"] if tips else 0.0
    strokes: list[Stroke] = []
    for _, group in groupby(enumerate(inventory["steps"]), lambda each: each[1].get("stroke", ~each[0])):
        indexes, steps = zip(*group, strict=True)
        first = steps[0]
        stroke = Stroke(
            do=first["do"],
            steps=range(indexes[0], indexes[-1] + 1),
            pipette=first["pipette"] - 1 if first.get("pipette") else None,
            slot=(first.get("slot") or "").rpartition("/")[2],
            barcode=first.get("labware", ""),
            wells=tuple(step.get("well", "") for step in steps),
            held_ul=tuple(step.get("held_ul") or 0.0 for step in steps),
            volume_ul=first.get("volume_ul") or 0.0,
            cycles=first.get("cycles") or 1,
            load_ul=load_ul,
        )
        strokes.append(stroke)
        change_ul = {"aspirate": stroke.volume_ul, "dispense": -stroke.volume_ul, "mix": 0.0}
        load_ul = round(load_ul + change_ul.get(stroke.do, -load_ul), 6)
    return Job(_with_parts(strokes), inventory["slots"], inventory["pipettes"], tips, liquid_class or "water")


def _with_parts(strokes: list[Stroke]) -> list[Stroke]:
    done: list[Stroke] = []
    parts: tuple[float, ...] = ()
    for stroke in reversed(strokes):
        if stroke.do == "dispense":
            parts = (stroke.volume_ul, *parts)
        elif stroke.do == "drop_tip":
            parts = (stroke.load_ul,) if stroke.load_ul else ()
        elif stroke.do in ("aspirate", "mix"):
            stroke = replace(stroke, parts_ul=parts if stroke.do == "aspirate" else (stroke.volume_ul,))
            parts = ()
        done.append(stroke)
    return done[::-1]


def cannot(message: str, hint: str) -> Refused:
    return Refused("precondition_failed", message, hint=hint)


def unconfirmed_tips() -> Refused:
    message = "The inventory has a tip on the pipette, and the robot cannot confirm that."
    hint = "An operator takes off any tip, and gives `hwmcp inventory stock` a count of 0 for it."
    return cannot(message, hint)
