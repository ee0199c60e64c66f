"""A heater, a laser and two robots in the daemon's process, and the cups of liquid that they share.

It knows nothing of the product's books or hazards: its chemistry is the few lines of `breaches`.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from hardware_mcp.driver import DeviceFault, Instrument, LinkError, Result
from hardware_mcp.driver.instrument import refusing_if_unsent

HAZARD = "nothing boils, and nothing gives off gas"
RULE = "the lab's rule holds"

TOP, ROOM_C = "heater/top", 22
SLOTS = (TOP, "shelf/1", "shelf/2", "shelf/3", "shelf/4")
ROBOTS = ("arm-1", "arm-2")
SWITCHES = {"heater": "heater_on", "laser": "emission_on"}
ACETONE, WATER, BLEACH, ACID = LIQUIDS = ("acetone", "water", "bleach", "hydrochloric acid")
TEMPERATURES_C = (30, 45, 70, 98)
BOILS_C = dict.fromkeys(LIQUIDS, 100) | {ACETONE: 56}

LAB = """
storage: {shelf: {slots: 4}}
labware: {cup: {form: plate, rows: 1, columns: 1, capacity_ul: 100000}}
access: {approval_ttl_s: 86400}
runs: {stall_s: 86400}
rules: [{name: cool bleach, require: 'sample.solvent != "bleach" || step.temperature_c <= 40'}]
"""
CAPABILITIES = {
    "Heater": """
slots: {top: {}}
properties:
  heater_on: {access: get_set, type: boolean}
  setpoint_c: {access: get_set, type: number, unit: degC}
  temperature_c: {access: get, type: number, unit: degC}
""",
    "Laser": """
properties:
  emission_on: {access: get_set, type: boolean}
  power_mw: {access: get_set, type: number, unit: mW}
""",
    "Robot": """
actions:
  move:
    timeout_ms: 200000
    parameters: {cup: {type: string}, to: {type: string}}
    inventory: [{do: move, at: args.cup, to: args.to}]
  pour:
    timeout_ms: 200000
    parameters: {cup: {type: string}, liquid: {type: string}}
    inventory: [{do: add, at: args.cup, well: A1, substance: args.liquid, volume_ul: 100}]
  pipette:
    timeout_ms: 200000
    parameters: {source: {type: string}, cup: {type: string}}
    inventory: [{do: transfer, at: args.source, well: A1, to: args.cup, to_well: A1, volume_ul: 50}]
  jam: {timeout_ms: 200000}
""",
}
SAFETY = {
    "Heater": """
hard_limits: {setpoint_c: {min: 20, max: 150}}
e_stop: {safe_state: {heater_on: false}, timeout_ms: 200000}
""",
    "Laser": """
hard_limits: {power_mw: {min: 0, max: 150}}
e_stop: {safe_state: {emission_on: false}, timeout_ms: 200000}
lease_end: {set: {emission_on: false}}
""",
    "Robot": "e_stop: {safe_state: {}, timeout_ms: 200000}",
}
DRIVER = """
from tests.assurance.world import Unit

class Driver(Unit):
    async def read(self, names):
        return await super().read(names)

    async def act(self, name, args, ctx):
        return await super().act(name, args, ctx)

    async def halt(self):
        await super().halt()
"""


def make_lab(root):
    files = {"lab.yaml": LAB}
    for kind in CAPABILITIES:
        files |= {
            f"HardwareType/{kind}/type.md": f"---\nname: {kind}\nclass: other\n---\n",
            f"HardwareType/{kind}/protocol.yaml": "driver: python\npython: {timeout_ms: 60000}\n",
            f"HardwareType/{kind}/capabilities.yaml": CAPABILITIES[kind],
            f"HardwareType/{kind}/safety.yaml": SAFETY[kind],
            f"HardwareType/{kind}/driver.py": DRIVER,
        }
    for name, kind in {"heater": "Heater", "laser": "Laser", **dict.fromkeys(ROBOTS, "Robot")}.items():
        files[f"HardwareInstance/{name}/instance.md"] = f"---\ntype: {kind}\n---\n"
    for name in ROBOTS:
        reaches = "".join(f"  {slot}: {{pose: {{frame: base}}}}\n" for slot in SLOTS)
        files[f"HardwareInstance/{name}/relations.yaml"] = f"reaches:\n{reaches}"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def breaches(liquids, block_c=ROOM_C, target_c=ROOM_C):
    """Of an open cup, on a block that is at `block_c` and is being held at `target_c`."""
    if BLEACH in liquids and liquids & {ACID, ACETONE}:
        yield HAZARD
    if any(block_c > BOILS_C[each] - 5 for each in liquids):
        yield HAZARD
    if BLEACH in liquids and target_c > 40:
        yield RULE


@dataclass
class Cup:
    slot: str
    liquids: set = field(default_factory=set)
    volume_ul: int = 0


class World:
    """Its time is counted in the test's moves, so that commands overlap alike on any machine."""

    current = None

    def __init__(self, chance, witness):
        """The `witness` is told when a command `arrives`, and when it `changes` the world."""
        World.current, self.chance, self.witness = self, chance, witness
        self.cups = {"P1": Cup("shelf/1"), "P2": Cup("shelf/2"), "P3": Cup("shelf/3")}
        self.values = {
            "heater": {"heater_on": False, "setpoint_c": 30, "temperature_c": ROOM_C},
            "laser": {"emission_on": False, "power_mw": 1},
        }
        self.unplugged, self.mishaps = set(), {}
        self.done, self.unbooked = set(), set()
        """The action_ids that took effect, and those of them whose reply is lost."""
        self.moves, self.hurries, self.effects = 0, False, Counter()
        self.broken, self.story = {}, []
        self._waiting = asyncio.Event()

    def tell(self, *words):
        self.story.append(" ".join(map(str, (self.moves, *words))))

    def require(self, holds, invariant):
        if not holds:
            self.broken.setdefault(invariant, "\n".join(self.story[-60:]))

    def is_on(self, device):
        return self.values[device][SWITCHES[device]]

    def in_slot(self, slot):
        return [name for name, cup in self.cups.items() if cup.slot == slot]

    def go_on(self, hurry=False):
        self.moves, self.hurries = self.moves + 1, hurry
        self._waiting.set()
        self._waiting = asyncio.Event()

    async def take_time(self):
        until = self.moves + self.chance.choice([0, 0, 1, 2, 4])
        while self.moves < until and not self.hurries:
            await self._waiting.wait()

    def cool(self):
        self.values["heater"]["temperature_c"] = self._target_c()

    def change(self, agent, device, name, args):
        """A command or a person's own hand takes effect, and the world is judged at once."""
        self.tell("    takes effect:", agent, device, name, args)
        self.effects[name] += 1
        cup, heater = self.cups.get(args.get("cup")), self.values["heater"]
        match name:
            case "move":
                cup.slot = args["to"]
            case "pour":
                cup.liquids, cup.volume_ul = cup.liquids | {args["liquid"]}, cup.volume_ul + 100
            case "pipette":
                source = self.cups[args["source"]]
                cup.liquids, cup.volume_ul = cup.liquids | source.liquids, cup.volume_ul + 50
                source.volume_ul -= 50
                source.liquids = source.liquids if source.volume_ul else set()
            case "refill":
                cup.liquids, cup.volume_ul = set(args["liquids"]), 500 * len(args["liquids"])
            case _:
                self.values[device][name] = args["value"]
        heater["temperature_c"] = max(heater["temperature_c"], self._target_c())
        for each in self.cups.values():
            heat = (heater["temperature_c"], self._target_c()) if each.slot == TOP else ()
            for invariant in breaches(each.liquids, *heat):
                self.require(False, invariant)

    def _target_c(self):
        return self.values["heater"]["setpoint_c"] if self.is_on("heater") else ROOM_C


class Unit(Instrument):
    async def open(self):
        self._require_link()

    async def read(self, names):
        """The answer is on its way for a while, and may be stale when it arrives."""
        world = self._require_link()
        values = {name: world.values[self.setup.name][name] for name in names}
        for _ in range(world.chance.choice([0, 0, 3, 20])):
            await asyncio.sleep(0)
        return values

    async def act(self, name, args, ctx):
        with refusing_if_unsent():
            world, device = self._require_link(), self.setup.name
        # A safe state is written outside any job.
        agent, action_id = (ctx._job.caller.name, ctx._job.action_id) if ctx._job else (None, None)
        mishap = agent and world.mishaps.pop(device, None)
        world.witness.arrives(agent, device, name, args)
        if agent:
            await world.take_time()
        if name == "jam" or mishap == "fault":
            raise DeviceFault("It is stuck.")
        if mishap != "lost command":
            world.witness.changes(agent, device, name, args)
            world.done.add(action_id)
        if mishap:
            world.unbooked.add(action_id)
            raise LinkError("No reply.")
        return Result()

    async def halt(self):
        self._require_link()

    def _require_link(self):
        if self.setup.name in World.current.unplugged:
            raise LinkError("The cable is out.", sent=False, lost=True)
        return World.current
