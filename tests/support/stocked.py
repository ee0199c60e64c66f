"""A lab of robots that move nothing and do as a test tells them, for the inventory's rules."""

from types import SimpleNamespace

CAPABILITIES = """
slots: {a: {}, b: {}, tips: {accepts: [tip_rack]}, grip: {}}
consumables: {tape: {}}
x-well: &well
  parameters: {at: {type: string}, well: {type: string}, ul: {type: number, unit: uL}}
actions:
  move:
    parameters: {at: {type: string}, to: {type: string}}
    inventory: [{do: move, at: args.at, to: args.to, via: grip}]
  peel:
    parameters: {seal: {type: string}}
    inventory: [{do: unseal, at: a, seal_type: args.seal}, {do: use, consumable: tape}]
  tip: {inventory: [{do: take_tip}]}
  drop: {inventory: [{do: drop_tip}]}
  take: {<<: *well, inventory: [{do: aspirate, at: args.at, well: args.well, volume_ul: args.ul}]}
  give: {<<: *well, inventory: [{do: dispense, at: args.at, well: args.well, volume_ul: args.ul}]}
  seal:
    parameters: {really: {type: boolean}}
    inventory: [{do: seal, at: a, seal_type: film, when: args.really}]
  shoot:
    parameters: {source: {type: string}, target: {type: string}, ul: {type: number, unit: uL}}
    inventory: [{do: transfer, at: a, well: args.source, to: a, to_well: args.target, volume_ul: args.ul}]
  dose: {inventory: [{do: add, at: a, well: H1, substance: salt, mass_mg: 5, actual: result.mg}]}
"""
SAFETY = "hard_limits: {take.ul: &ul {min: 0, max: 999}, give.ul: *ul, shoot.ul: *ul}"
DRIVER = """
from hardware_mcp.driver import Instrument, Result
from tests.support.stocked import script

class Robot(Instrument):
    async def act(self, name, args, ctx):
        script.seen.append((ctx.inventory, self.setup.relations))
        return Result(await script.then.pop(0)() if script.then else {})

    async def halt(self):
        script.halts += 1
"""
RELATIONS = """reaches:
  hotel/1: &here {pose: {frame: base, x_mm: 5}}
  hotel/2: *here
  deck/a: *here
  deck/b: *here
"""
script = SimpleNamespace(seen=[], then=[], halts=0)
"""What drivers were told, and coroutine functions that stand for their next actions."""


def make_stocked_lab(root):
    script.seen.clear()
    script.then.clear()
    files = {
        "lab.yaml": "storage: {hotel: {slots: 3}}\n",
        "HardwareType/Robot/type.md": "---\nname: Robot\nclass: robot\n---\n",
        "HardwareType/Robot/protocol.yaml": "driver: python\n",
        "HardwareType/Robot/capabilities.yaml": CAPABILITIES,
        "HardwareType/Robot/safety.yaml": SAFETY,
        "HardwareType/Robot/driver.py": DRIVER,
    }
    for name in ("deck", "arm", "arm2"):
        files[f"HardwareInstance/{name}/instance.md"] = "---\ntype: Robot\n---\n"
        files |= {} if name == "deck" else {f"HardwareInstance/{name}/relations.yaml": RELATIONS}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root
