"""One channel of a liquid handler, through PyLabRobot. It does the steps that the inventory has judged.

PyLabRobot's own tracking of tips and volumes stays off, so that there is one inventory.
"""

import asyncio
import socket
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypedDict

from pylabrobot import liquid_handling, resources
from pylabrobot.liquid_handling.backends import LiquidHandlerBackend

from hardware_mcp.driver import DeviceFault, LinkError, OutcomeUnknown, Refused, Result

SETTINGS = ("backend", "options", "deck", "slots", "labware", "channel")
FOOTPRINT = {"size_x": 127.76, "size_y": 85.48, "size_z": 15.0}
GRID = {"dx": 0, "dy": 0, "dz": 0, "item_dx": 2.5, "item_dy": 2.5, "size_x": 2, "size_y": 2}
REPLY_S = 15


class PipettingStep(NamedTuple):
    """One of the steps that the inventory has judged."""

    do: str
    slot: str = ""
    labware: str = ""
    well: str = ""
    volume_ul: float = 0


class Labware(TypedDict):
    kind: str
    form: str
    rows: int
    columns: int
    capacity_ul: float


class Declined(Exception):
    """The simulator did nothing, and says why."""


class SimulatorBackend(LiquidHandlerBackend):  # type: ignore[misc]
    """Speaks to simulation/simulator.py. A resource on the deck is named after its slot."""

    num_channels = 1

    def __init__(self, host: str, port: int) -> None:
        super().__init__()
        self._socket = socket.create_connection((host, port), REPLY_S)
        self._lines = self._socket.makefile("r", encoding="ascii")

    def _ask(self, *words: object) -> str:
        try:
            self._socket.sendall(" ".join(map(str, words)).encode() + b"\n")
            verdict, _, rest = self._lines.readline().strip().partition(" ")
        except (OSError, ValueError):
            verdict = rest = ""
        if verdict == "error":
            raise Declined(rest)
        if verdict != "ok":
            raise LinkError(f"The simulator did not confirm {words[0]}.", lost=True)
        return rest

    def _at(self, verb: str, op: Any, *more: object) -> None:
        self._ask(verb, op.resource.parent.name, op.resource.get_identifier(), *more)

    async def setup(self) -> None:
        self._ask("initialise")

    async def stop(self) -> None:
        self._socket.close()

    def can_pick_up_tip(self, channel_idx: int, tip: Any) -> bool:
        return True

    async def request_tip_presence(self) -> list[bool | None]:
        return [self._ask("tip?") == "1"]

    async def pick_up_tips(self, ops: Any, use_channels: Any) -> None:
        self._at("pick_up", ops[0])

    async def drop_tips(self, ops: Any, use_channels: Any) -> None:
        self._ask("drop")

    async def aspirate(self, ops: Any, use_channels: Any) -> None:
        self._at("aspirate", ops[0], ops[0].volume)

    async def dispense(self, ops: Any, use_channels: Any) -> None:
        self._at("dispense", ops[0], ops[0].volume)

    async def _absent(self, *args: Any, **named: Any) -> None:
        raise NotImplementedError("The simulator has one channel and no gripper.")

    pick_up_tips96 = drop_tips96 = aspirate96 = dispense96 = _absent
    pick_up_resource = move_picked_up_resource = drop_resource = _absent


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

    def arrange(self, slots: dict[str, Labware | None], needed: set[str]) -> None:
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


class LiquidHandler:
    def __init__(self, setup: Any) -> None:
        settings, where = setup.settings, setup.connection
        if unknown := sorted(settings.keys() - set(SETTINGS)):
            raise ValueError(f"There is no setting {unknown[0]}. Valid: {', '.join(SETTINGS)}.")
        if where.simulated and "backend" not in settings:
            backend = SimulatorBackend(where.host, where.port)
        else:
            kind = _named("liquid_handling.backends", settings.get("backend"), "backend")
            backend = kind(**settings.get("options", {}))
        self._deck = Deck(setup)
        self._robot: Any = liquid_handling.LiquidHandler(backend, self._deck.resource)
        self._channel = int(settings.get("channel", 0))
        self._run = asyncio.new_event_loop().run_until_complete

    def close(self) -> None:
        if self._robot.setup_finished:
            self._run(self._robot.stop())

    def get_initialised(self) -> bool:
        return bool(self._robot.setup_finished)

    def get_backend(self) -> str:
        return type(self._robot.backend).__name__

    def do_initialise(self, ctx: Any) -> Result:
        """Not part of `open`, since PyLabRobot's setup moves the robot."""
        if not self._robot.setup_finished:
            try:
                self._run(self._robot.setup())
            except LinkError:
                raise
            except Exception as error:
                raise DeviceFault(f"The robot could not be set up: {error!r}"[:500]) from error
        return Result(confirmed_by="signal")

    def do_transfer(self, ctx: Any, **judged: Any) -> Result:
        self._carry_out(ctx)
        return Result({"wells": [step.well for step in _steps(ctx) if step.do == "dispense"]}, "signal")

    def do_pick_up_tip(self, ctx: Any, **judged: Any) -> Result:
        self._carry_out(ctx)
        taken = _steps(ctx)[0]
        return Result({"tips": taken.labware, "well": taken.well}, "signal")

    def do_drop_tip(self, ctx: Any) -> Result:
        return self._carry_out(ctx)

    def do_discard_tip(self, ctx: Any) -> Result:
        return self._carry_out(ctx)

    def do_aspirate(self, ctx: Any, **judged: Any) -> Result:
        return self._carry_out(ctx)

    def do_dispense(self, ctx: Any, **judged: Any) -> Result:
        return self._carry_out(ctx)

    def do_mix(self, ctx: Any, cycles: int, **judged: Any) -> Result:
        return self._carry_out(ctx, cycles)

    def _carry_out(self, ctx: Any, cycles: int = 1) -> Result:
        """A backend returns once the robot has reported the end of a step."""
        steps = _steps(ctx) * cycles
        try:
            self._deck.arrange(ctx.inventory["slots"], {step.slot for step in steps})
        except ValueError as error:
            raise Refused("precondition_failed", str(error), hint="Correct connection.yaml.") from None
        self._follow_inventory(ctx.inventory["tip"])
        for index, step in enumerate(steps):
            ctx.checkpoint()
            ctx.progress(index / len(steps), f"{step.do} {step.labware} {step.well}")
            try:
                self._do(step)
            except Declined as cause:
                raise self._declined(ctx, steps, index, str(cause)) from None
            except LinkError:
                raise
            except OSError as error:
                raise OutcomeUnknown(f"The link failed during {step.do}: {error!r}"[:500]) from error
            except Exception as error:
                # No backend says whether liquid had moved by then.
                raise DeviceFault(f"The robot failed to {step.do}: {error!r}"[:500], partial=True) from error
        return Result(confirmed_by="signal")

    def _follow_inventory(self, tip: Labware | None) -> None:
        if tip is None:
            self._robot.update_head_state({self._channel: None})
        elif not self._robot.head[self._channel].has_tip:
            try:
                present = self._run(self._robot.backend.request_tip_presence())[self._channel]
            except NotImplementedError:
                present = None
            if not present:
                message = "The inventory has a tip on the pipette, and the robot cannot confirm that."
                hint = "An operator takes off any tip, and gives `hwmcp inventory stock` a count of 0 for it."
                raise Refused("precondition_failed", message, hint=hint)
            rack = self._deck.make("worn", tip | {"form": "tip_rack", "rows": 8, "columns": 12})
            self._robot.update_head_state({self._channel: rack.get_tip("A1")})

    def _do(self, step: PipettingStep) -> None:
        robot, channels = self._robot, [self._channel]
        if step.do == "drop_tip":
            self._run(robot.discard_tips(use_channels=channels))
            return
        well = self._deck.well(step.slot, step.well)
        if step.do == "take_tip":
            self._run(robot.pick_up_tips([well], use_channels=channels))
        else:
            self._run(getattr(robot, step.do)([well], vols=[step.volume_ul], use_channels=channels))

    def _declined(self, ctx: Any, steps: list[PipettingStep], index: int, cause: str) -> DeviceFault:
        step, judged = steps[index], len(ctx.inventory["steps"])
        where = f"{step.labware} {step.well}"
        if cause != "clogged":
            message = f"The robot could not {step.do} at {where}: {cause}."
            return DeviceFault(message, device_codes=[cause], partial=True)
        done, hint = list(range(index % judged)), "Discard the tip, and take another."
        if steps[0].do == "take_tip" and step.do == "aspirate":
            ctx.checkpoint()
            self._do(steps[index + 2])
            done.append(index + 2)
            hint = "The tip was thrown away. The wells before this one are done; transfer the rest again."
        return DeviceFault(
            f"The tip is clogged, and did not {step.do} at {where}.",
            hint=hint,
            device_codes=[cause],
            done=done,
        )


def _steps(ctx: Any) -> list[PipettingStep]:
    """Each slot is named as on this deck, without the device."""
    steps = (
        PipettingStep(**{key: raw[key] for key in raw.keys() & PipettingStep._fields})
        for raw in ctx.inventory["steps"]
    )
    return [step._replace(slot=(step.slot or "").rpartition("/")[2]) for step in steps]
