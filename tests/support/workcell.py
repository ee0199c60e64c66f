"""The demo's workcell on its simulators, and the comparison of the inventory with the world."""

import asyncio
import itertools
import math
import random
import shutil
from collections import Counter
from contextlib import asynccontextmanager

from ruamel.yaml import YAML

from hardware_mcp.demo import workcell
from hardware_mcp.demo.runner import TEMPLATE
from hardware_mcp.sim import RemoteSimulator
from tests.support.bench import Bench, code

SMALL = (workcell.ARM, workcell.PEELER)
UNITS = (*SMALL, workcell.PIPETTOR, workcell.READER, workcell.SCOPE)


def make_workcell(root, speed=300, units=UNITS):
    for unit in units:
        shutil.copytree(TEMPLATE / "HardwareInstance" / unit, root / "HardwareInstance" / unit)
    file, yaml = root / "HardwareInstance" / workcell.ARM / "relations.yaml", YAML(typ="safe")
    relations = yaml.load(file)
    reaches = {
        slot: each for slot, each in relations["reaches"].items() if slot.startswith(("hotel", *units))
    }
    yaml.dump(relations | {"reaches": reaches}, file)
    lab = f"simulation: {{speed: {speed}}}\nstorage: {{hotel: {{slots: 8, accepts: [plate]}}}}\n"
    (root / "lab.yaml").write_text(lab, encoding="utf-8")
    return root


class Workcell(Bench):
    def simulator(self, device=workcell.ARM):
        return RemoteSimulator(self.root, device)

    @property
    def world(self):
        return self.simulator().world

    async def edit(self, operation, **params):
        answer = await self.operator(operation, **params)
        assert "error" not in answer, answer

    async def do(self, device, action, /, caller=None, **args):
        caller = caller or self.agent
        record = await caller.invoke(device, action, args)
        while record["status"] == "running":
            record = await caller("wait", action_id=record["action_id"])
        return record

    async def must(self, device, action, /, **args):
        record = await self.do(device, action, **args)
        assert record["status"] == "succeeded", record["error"]
        return record["result"]

    async def stock(self, labware=workcell.STOCK):
        """Clear the bench, and load it afresh."""
        await self.edit("inventory_confirm")
        for each in (await self.agent("inventory"))["labware"]:
            await self.edit("inventory_remove", barcode=each["barcode"])
        for each in labware:
            await self.edit("inventory_add", **each)
        await self.edit("inventory_stock", **workcell.TAPE)

    async def uncertain(self):
        return {each["name"] for each in (await self.agent("inventory"))["uncertain"]}

    async def disagreements(self):
        """What the inventory is sure of, and the world has otherwise."""
        inventory, uncertain, world = await self.agent("inventory"), await self.uncertain(), self.world
        pairs = {
            "labware": (sorted(row["barcode"] for row in inventory["labware"]), sorted(world["labware"]))
        }
        for row in inventory["labware"]:
            barcode = row["barcode"]
            true = world["labware"][barcode]
            for key in row.keys() & true.keys() if barcode not in uncertain else ():
                pairs[f"{barcode} {key}"] = row[key], true[key]
            wells = {each["well"]: each for each in (await self.agent("inventory", labware=barcode))["wells"]}
            for well in wells.keys() | true["wells"].keys():
                shares = wells.get(well, {}).get("contents", [])
                booked = {each["substance"]: round(each["volume_ul"], 3) for each in shares}
                liquids = true["wells"].get(well, {}).get("liquids_ul", {})
                pairs[f"{barcode}:{well}"] = booked, {name: round(ul, 3) for name, ul in liquids.items()}
        occupied = {each["slot"] for each in world["labware"].values()}
        pairs["free slots"] = [], sorted(occupied.intersection(inventory["free_slots"]))
        pairs[f"{workcell.PIPETTOR}/tip"] = (
            [tip["volume_ul"] for tip in inventory["tips"]],
            [tip["volume_ul"] for tip in world["tips"].values()],
        )
        pairs |= {
            each["name"]: (each["count"], world["stock"].get(each["name"])) for each in inventory["stock"]
        }
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] and name not in uncertain}


@asynccontextmanager
async def open_workcell(root, speed=300, units=UNITS):
    async with Workcell(make_workcell(root, speed, units)) as cell:
        await cell.must(workcell.ARM, "home")
        yield cell


async def cross(cell, transfers, seed=0):
    """Two agents move three plates among four slots, each blind to the other. Counts how requests ended.

    Every other request leases the arm and the peeler first, and the agents name those in opposite orders.
    """
    slots = ["hotel/1", "hotel/2", "hotel/3", f"{workcell.PEELER}/nest"]
    plates = [{"barcode": f"P{n}", "kind": "plate_96", "slot": slot} for n, slot in enumerate(slots[:3])]
    await cell.stock(plates)
    ends = Counter()

    async def work(name, devices, share):
        agent, chance, done = cell.caller(name), random.Random(f"{seed} {name}"), 0
        for attempt in itertools.count():
            if done == share:
                return
            if attempt % 2:
                assert "error" not in await agent("acquire", devices=devices, wait_s=60)
            source, destination = chance.choice(plates)["barcode"], chance.choice(slots)
            record = await cell.do(workcell.ARM, "transfer", agent, source=source, destination=destination)
            ends[code(record)] += 1
            done += record["status"] == "succeeded"
            assert record["status"] in ("succeeded", "refused"), record
            assert not await cell.uncertain()
            if attempt % 2:
                await agent("release", devices=devices)
            await asyncio.sleep(chance.random() / 200)

    devices = [workcell.ARM, workcell.PEELER]
    await asyncio.gather(
        work("left", devices, transfers // 2), work("right", devices[::-1], math.ceil(transfers / 2))
    )
    return ends
