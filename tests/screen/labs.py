"""Labs with instruments that only hands can work, and what waits in them."""

import json
import shutil

from tests.support.bench import eventually
from tests.support.labs import edit

SCALE = {
    "type.md": "---\nname: Scale\nvendor: Example\nclass: balance\nversion: 1.0.0\n---\nA beam balance.\n",
    "capabilities.yaml": """
properties:
  weight_g: {access: get, type: number, unit: g, resolution: 0.01, remembered: true}
  door_open: {access: get, type: boolean, remembered: true}
  damping: {access: get_set, type: integer, remembered: true, timeout_ms: 600000}
slots:
  pan: {accepts: [plate]}
actions:
  weigh: {timeout_ms: 600000}
  open_door: {timeout_ms: 600000, effects: {door_open: true}}
  load:
    parameters: {labware: {type: string}}
    timeout_ms: 600000
""",
    "protocol.yaml": """
driver: manual
manual:
  get:
    weight_g: {range: [0, 220], valid_ms: 600000}
    door_open: {}
    damping: {}
  set:
    damping: {steps: [{ask: "Turn the damping knob of {device} to {value}."}]}
  actions:
    weigh: {steps: [{ask: Read the display., enter: [weight_g]}]}
    open_door: {steps: [{ask: Open the door., task: open_door}]}
    load:
      steps:
        - {ask: "Put {labware} on the pan.", task: load}
        - {ask: Read the display., enter: [weight_g]}
""",
    "safety.yaml": "hard_limits:\n  damping: {min: 1, max: 5}\n",
}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_text(text, encoding="utf-8")


def instance(root, name, kind, connection, relations=None):
    files = {"instance.md": f"---\ntype: {kind}\n---\n", "connection.yaml": connection}
    write(root / "HardwareInstance" / name, files | ({"relations.yaml": relations} if relations else {}))


def manual_lab(root, **connection):
    """With `scale-01`, not yet initialised."""
    write(root / "HardwareType" / "Scale", SCALE)
    instance(root, "scale-01", "Scale", connection)
    return root


def copied(shipped, root):
    """A shipped type as the lab's own, named `Mine`."""
    folder = shutil.copytree(shipped, root / "HardwareType" / "Mine")
    edit(folder / "type.md", f"name: {shipped.name}", "name: Mine")
    return folder


async def waiting(bench, other_than=None):
    given = bench.kernel.instructions.waiting
    await eventually(lambda: [each for each in given() if each.id != other_than], 120)
    (instruction,) = (await bench.agent("instructions"))["instructions"]
    return instruction


async def ending(bench, instruction):
    return await bench.agent("wait", action_id=instruction["action_id"])
