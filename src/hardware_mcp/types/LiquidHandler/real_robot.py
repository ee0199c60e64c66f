"""A real robot, through PyLabRobot, whose own tracking of tips and volumes stays off."""

import asyncio
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from pylabrobot import liquid_handling, resources

from hardware_mcp.driver import Refused

from .strokes import Job, Labware, Stroke, unconfirmed_tips

FOOTPRINT = {"size_x": 127.76, "size_y": 85.48, "size_z": 15.0}
GRID = {"dx": 0, "dy": 0, "dz": 0, "item_dx": 2.5, "item_dy": 2.5, "size_x": 2, "size_y": 2}


class Deck:
    """PyLabRobot's picture of the deck. Only a simulator may go without the lab's own geometry."""

    def __init__(self, setup: Any) -> None:
        settings = setup.settings
        self._slots: dict[str, int | list[float]] = settings.get("slots", {})
        self._kinds: dict[str, str] = settings.get("labware", {})
        self._plain = bool(setup.connection.simulated) and "deck" not in settings
        self._placed: dict[str, tuple[str, Any]] = {}
        self.resource: Any
        if self._plain:
            self.resource = resources.Deck(1400, 200, 200)
            trash = resources.Trash("trash", 100, 100, 100)
            self.resource.assign_child_resource(trash, resources.Coordinate(0, 100, 0))
        else:
            self.resource = _named("resources", settings.get("deck"), "deck")()

    def arrange(self, slots: Mapping[str, Labware | None], needed: set[str]) -> None:
        """Show what the inventory has there. What is not `needed` may be of a kind without a definition."""
        for number, (slot, labware) in enumerate(slots.items()):
            kind, old = self._placed.get(slot, (None, None))
            if old is not None and (labware is None or labware["kind"] != kind):
                self.resource.unassign_child_resource(self._placed.pop(slot)[1])
            if labware is None or slot in self._placed:
                continue
            if not self._plain and not (slot in self._slots and labware["kind"] in self._kinds):
                if slot in needed:
                    message = f"The unit's settings lack the slot {slot} or the labware {labware['kind']}."
                    raise Refused("precondition_failed", message, hint="Add it to connection.yaml.")
                continue
            made, place = self.make(slot, labware), self._slots.get(slot, [150 * number, 0, 0])
            if isinstance(place, int):
                self.resource.assign_child_at_slot(made, place)
            else:
                self.resource.assign_child_resource(made, location=resources.Coordinate(*place))
            self._placed[slot] = labware["kind"], made

    def well(self, slot: str, name: str) -> Any:
        return self._placed[slot][1].get_item(name)

    def make(self, name: str, labware: Labware) -> Any:
        if not self._plain:
            made = _named("resources", self._kinds.get(labware["kind"]), "labware")(name)
            if (made.num_items_y, made.num_items_x) != (labware["rows"], labware["columns"]):
                raise ValueError(f"{self._kinds[labware['kind']]} has other wells than {labware['kind']}.")
            return made
        grid = GRID | {"num_items_x": labware["columns"], "num_items_y": labware["rows"]}
        if labware["form"] != "tip_rack":
            wells = resources.create_ordered_items_2d(resources.Well, size_z=10, **grid)
            return resources.Plate(name, ordered_items=wells, **FOOTPRINT)

        def tip(name: str) -> Any:
            return resources.Tip(False, 50, labware["capacity_ul"], 8, name=name)

        spots = resources.create_ordered_items_2d(resources.TipSpot, make_tip=tip, **grid)
        return resources.TipRack(name, ordered_items=spots, **FOOTPRINT)


def _named(package: str, name: object, setting: str) -> Any:
    try:
        return resolve_name(f"pylabrobot.{package}.{name}")
    except (AttributeError, ValueError):
        raise ValueError(f"settings.{setting} is {name!r}, which is not in pylabrobot.{package}.") from None


class RealRobot:
    def __init__(self, setup: Any) -> None:
        settings = setup.settings
        kind = _named("liquid_handling.backends", settings.get("backend"), "backend")
        self._deck = Deck(setup)
        self._robot: Any = liquid_handling.LiquidHandler(
            kind(**settings.get("options", {})), self._deck.resource
        )
        self._channel = int(settings.get("channel", 0))
        self._run = asyncio.new_event_loop().run_until_complete
        self.backend: str = kind.__name__

    @property
    def initialised(self) -> bool:
        return bool(self._robot.setup_finished)

    def initialise(self) -> None:
        self._run(self._robot.setup())

    def close(self) -> None:
        if self.initialised:
            self._run(self._robot.stop())

    def prepare(self, job: Job) -> None:
        if job.pipettes or job.liquid_class != "water":
            raise Refused("precondition_failed", "A real robot pipettes water, with one channel.", hint="")
        try:
            self._deck.arrange(job.slots, {stroke.slot for stroke in job.strokes})
        except ValueError as error:
            raise Refused("precondition_failed", str(error), hint="Correct connection.yaml.") from None
        if not job.tips:
            self._robot.update_head_state({self._channel: None})
        elif not self._robot.head[self._channel].has_tip:
            try:
                present = self._run(self._robot.backend.request_tip_presence())[self._channel]
            except NotImplementedError:
                present = None
            if not present:
                raise unconfirmed_tips()
            rack = self._deck.make("worn", {**job.tips[0], "form": "tip_rack", "rows": 8, "columns": 12})
            self._robot.update_head_state({self._channel: rack.get_tip("A1")})

    def perform(self, stroke: Stroke) -> None:
        robot, channels = self._robot, [self._channel]
        if stroke.do == "drop_tip":
            self._run(robot.discard_tips(use_channels=channels))
            return
        well = self._deck.well(stroke.slot, stroke.wells[0])
        if stroke.do == "take_tip":
            self._run(robot.pick_up_tips([well], use_channels=channels))
            return
        for verb in ["aspirate", "dispense"] * stroke.cycles if stroke.do == "mix" else [stroke.do]:
            self._run(getattr(robot, verb)([well], vols=[stroke.volume_ul], use_channels=channels))
