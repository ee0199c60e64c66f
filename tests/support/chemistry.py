"""The demo's chemistry bench on its simulators, and what the world knows about a run on it."""

import shutil
from contextlib import asynccontextmanager

from ruamel.yaml import YAML

from hardware_mcp.demo import chemistry
from hardware_mcp.demo.runner import TEMPLATE
from tests.support.workcell import Workcell

HOTPLATE, SHAKER = "hotplate-01", "shaker-01"
INSTRUMENTS = ("doser-01", "centrifuge-01", chemistry.SAMPLER, chemistry.HPLC, HOTPLATE, SHAKER)
UNITS = ("arm-01", "pipettor-01", *INSTRUMENTS)
SOLID = "isatoic anhydride"
_YAML = YAML(typ="safe")


def screen(**changes):
    """The demo's plan. A key is one of the plan's, or a step's name with the keys to change there."""
    plan = _YAML.load(chemistry.SCREEN)
    steps = [step | changes.pop(step["step"], {}) for step in plan["operation_sequence"]]
    return plan | {"operation_sequence": steps} | changes


def make_chemistry(root, speed=1000, units=UNITS, **settings):
    lab = _YAML.load(TEMPLATE / "lab.yaml") | {"simulation": {"speed": speed}} | settings
    for unit in units:
        folder = shutil.copytree(TEMPLATE / "HardwareInstance" / unit, root / "HardwareInstance" / unit)
        if (file := folder / "relations.yaml").exists():
            relations, owners = _YAML.load(file), (*units, *lab["storage"])
            reaches = {slot: each for slot, each in relations["reaches"].items() if slot.startswith(owners)}
            _YAML.dump(relations | {"reaches": reaches}, file)
    _YAML.dump(lab, root / "lab.yaml")
    return root


class Chemistry(Workcell):
    async def stock(self, labware=chemistry.STOCK):
        """Clear the bench, load it afresh, and let the heaters be cold."""
        await self.edit("inventory_confirm")
        for each in (await self.agent("inventory"))["labware"]:
            await self.edit("inventory_remove", barcode=each["barcode"])
        for heater in (HOTPLATE, SHAKER):
            if (self.root / "HardwareInstance" / heater).exists():
                self.simulator(heater).change(temperature_c=22.0)
        for each in labware:
            await self.edit("inventory_add", **each)
        if (self.root / "HardwareInstance" / chemistry.SAMPLER).exists():
            self.simulator(chemistry.SAMPLER).change(drawn=[])

    @property
    def drawn(self):
        """What the samples really were, in the order in which they were taken."""
        return self.simulator(chemistry.SAMPLER).state["drawn"]

    async def run(self, plan):
        """As an agent's run that an operator approves. It must succeed, and gives its steps."""
        run_id = next(self.ids)
        run = await self.agent("start_run", run_id=run_id, plan=plan)
        assert run["status"] == "awaiting_approval", run
        await self.edit("approve", id=run_id)
        while (run := await self.agent("wait", run_id=run_id, wait_s=50))["status"] == "running":
            pass
        assert (run["status"], run["still_on"]) == ("succeeded", []), run
        steps, page = [], 1
        while page:
            shown = await self.agent("run_show", run_id=run_id, page=page)
            steps, page = steps + shown["steps"], shown["next_page"]
        return steps

    def misses_k(self, steps):
        """By how much each sample's true temperature was off its target when it was taken."""
        targets = [step["key"]["target"] for step in of(steps, "sample")]
        return [abs(each["temperature_c"] - target) for each, target in zip(self.drawn, targets, strict=True)]


def of(steps, action):
    return [step for step in steps if step["name"] == action]


@asynccontextmanager
async def open_chemistry(root, speed=1000, units=UNITS, **settings):
    async with Chemistry(make_chemistry(root, speed, units, **settings)) as bench:
        yield bench
