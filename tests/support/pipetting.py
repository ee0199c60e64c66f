"""Three simulated pipetting robots, and the comparison of the inventory with what their wells hold."""

import json
from collections import Counter
from contextlib import asynccontextmanager

from hardware_mcp.model.inventory import tip_key, well_key
from tests.support.runs import begin, outcome
from tests.support.workcell import Workcell

ONE, TWO, HEAD = "one", "two", "head"
PIPETTES = {
    ONE: "",
    TWO: "pipettes: [{channels: 8, min_ul: 5, max_ul: 300}, {channels: 1, min_ul: 1, max_ul: 20}]",
    HEAD: "pipettes: [{channels: 96, min_ul: 2, max_ul: 300}, "
    "{channels: 8, min_ul: 2, max_ul: 300, partial: false, tips: [tips_300]}]",
}
DILUTION = {"step": "serial_dilution", "labware": "P", "source": "D", "diluent": "R", "volume_ul": 100}
KINDS = "labware: {tubes: {form: tube_rack, rows: 4, columns: 6, capacity_ul: 1500, dead_volume_ul: 20}}"


def trough(substance="buffer", volume_ul=100_000, **more):
    return {"kind": "reservoir", "wells": [{"substance": substance, "volume_ul": volume_ul, **more}]}


def samples(wells, volume_ul=200, kind="plate_96"):
    """Each is named after its well."""
    filled = [
        {"well": well, "volume_ul": volume_ul, "substance": well, "sample": f"S-{well}"} for well in wells
    ]
    return {"kind": kind, "wells": filled}


def block(rows, columns):
    return [f"{row}{column}" for column in range(1, columns + 1) for row in rows]


def transfer(source, destination, wells, volume_ul, **keys):
    ends = {"source": source, "destination": destination, "destination_well": wells}
    return {"step": "transfer", **ends, "volume_ul": volume_ul, **keys}


def said(report, kind="errors"):
    return [each["message"] for each in report[kind]]


async def succeeds(robots, *steps):
    run = await robots.run(*steps)
    assert run["status"] == "succeeded", run


class Robots(Workcell):
    async def deck(self, device, **labware):
        """Clears all decks, and loads that one. Each piece is its kind, or what `inventory_add` takes."""
        self.device = device
        await self.edit("inventory_confirm")
        for name in {name.partition("/")[0] for name, _ in self.kernel.inventory.state.all("tip")}:
            await self.edit("inventory_stock", name=f"{name}/tip", count=0)
        for each in (await self.agent("inventory"))["labware"]:
            await self.edit("inventory_remove", barcode=each["barcode"])
        for number, (barcode, each) in enumerate(labware.items(), 1):
            piece = {"kind": each} if isinstance(each, str) else each
            await self.edit("inventory_add", barcode=barcode, slot=f"{device}/deck{number}", **piece)
        self._heard, self._accidents = len(self.simulator(device).received), len(self.world["accidents"])

    async def check(self, *steps):
        return await self.agent("check_plan", plan={"experiment_id": "t", "operation_sequence": list(steps)})

    async def run(self, *steps):
        """The run, once it has ended or waits for somebody."""
        self.run_id = f"r{len(await self.events('action_finished'))}-{id(steps)}"
        await begin(self, *steps, run_id=self.run_id)
        return await outcome(self, self.run_id)

    def sent(self, verb=""):
        """The simulator's lines since the deck was loaded."""
        lines = self.simulator(self.device).received[self._heard :]
        return [line for line in lines if line.startswith(verb) and line != "tip?"]

    def held(self, barcode):
        """By well, the liquids that are really there."""
        wells = self.world["labware"][barcode]["wells"]
        return {name: _rounded(well["liquids_ul"]) for name, well in wells.items()}

    def tips_used(self, barcode="T"):
        return 96 - self.world["labware"][barcode]["tips_left"]

    def mismatches(self):
        """What the inventory is sure of and the world has otherwise, and all accidents."""
        state, world, pairs = self.kernel.inventory.state, self.world, {}
        for barcode, true in world["labware"].items():
            labware = state.labware(barcode)
            kind = self.kernel.policy.kinds[labware.kind]
            if kind.form == "tip_rack":
                pairs["labware", barcode.casefold()] = 96 - labware.tips_taken.bit_count(), true["tips_left"]
            for well in kind.wells():
                name = well_key(barcode, well)
                pairs[name] = (
                    _booked(state.get(name)),
                    _rounded(true["wells"].get(well, {}).get("liquids_ul", {})),
                )
        for channel in range(104):
            name = tip_key(self.device, channel)
            tip, true = state.get(name), world["tips"].get(self.device + f"#{channel + 1}" * bool(channel))
            pairs[name] = tip and _booked(tip.load), true and _rounded(true["liquids_ul"])
        wrong = {
            name: pair for name, pair in pairs.items() if pair[0] != pair[1] and name not in state.uncertain
        }
        return [*wrong.items(), *world["accidents"][self._accidents :]]


def _booked(well):
    volumes = Counter()
    for each in well.contents if well else ():
        volumes[each.substance] += each.volume_ul
    return _rounded(volumes)


def _rounded(volumes):
    # The odd offset keeps two sums that differ in their last bit from rounding apart.
    return {name: rounded for name, volume in volumes.items() if (rounded := round(volume + 1.234e-8, 4))}


@asynccontextmanager
async def open_robots(root, speed=2000, units=PIPETTES, rules=()):
    for name, pipettes in units.items():
        folder = root / "HardwareInstance" / name
        folder.mkdir(parents=True)
        (folder / "instance.md").write_text(f"---\ntype: LiquidHandler\n{pipettes}\n---\n", encoding="utf-8")
        (folder / "connection.yaml").write_text("simulated: true\n", encoding="utf-8")
    settings = f"simulation: {{speed: {speed}}}\n{KINDS}\nrules: {json.dumps(rules)}\n"
    (root / "lab.yaml").write_text(settings, encoding="utf-8")
    async with Robots(root) as robots:
        for name in units:
            await robots.must(name, "initialise")
        yield robots
