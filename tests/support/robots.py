"""A lab of one liquid handler, whose worker runs a real PyLabRobot backend on a stubbed wire."""

import json
import re
from contextlib import asynccontextmanager

from pylabrobot.liquid_handling import LiquidHandler

from tests.support import robot_wires
from tests.support.bench import Bench, code
from tests.support.units import UNIT, write_lab


class Robot:
    def __init__(self, bench, sent):
        self.bench, self.sent = bench, sent

    async def put(self, slot, barcode, kind, volume_ul=0, wells=("A1",)):
        rows = [{"well": well, "volume_ul": volume_ul, "substance": "water"} for well in wells if volume_ul]
        place = {"barcode": barcode, "kind": kind, "slot": f"{UNIT}/{slot}"}
        assert not (await self.bench.operator("inventory_add", **place, wells=rows)).get("error")

    async def invoke(self, action, **args):
        before = len(self.sent())
        record = await self.bench.agent.invoke(UNIT, action, args, wait_s=100)
        return record, self.sent()[before:]

    async def do(self, action, **args):
        """Gives what went over the wire."""
        record, sent = await self.invoke(action, **args)
        assert code(record) == "succeeded", record["error"]
        return sent

    async def refused(self, action, **args):
        """Gives the message and the hint, once it is clear that nothing was sent and nothing booked."""
        before = await self.bench.agent("inventory")
        record, sent = await self.invoke(action, **args)
        assert (code(record), sent) == (("refused", "precondition_failed"), []), record["error"]
        assert await self.bench.agent("inventory") == before
        return f"{record['error']['message']} {record['error']['hint']}"

    async def check(self, **transfer):
        """The errors that `check_plan` finds in one transfer."""
        step = {"step": "transfer", **transfer}
        report = await self.bench.agent(
            "check_plan", plan={"experiment_id": "x", "operation_sequence": [step]}
        )
        return [each["message"] for each in report["errors"]]

    async def volumes(self, barcode):
        wells = (await self.bench.agent("inventory", labware=barcode))["wells"]
        return {each["well"]: each["volume_ul"] for each in wells if each["volume_ul"]}


@asynccontextmanager
async def robot(root, settings, sent, kinds=None, **card):
    write_lab(root, "LiquidHandler", {"simulated": "external", "settings": settings}, speed=1, **card)
    (root / "lab.yaml").write_text(json.dumps({"labware": kinds or {}}), encoding="utf-8")
    async with Bench(root) as bench:
        unit = Robot(bench, sent)
        await unit.do("initialise")
        yield unit


def usb_robot(root, monkeypatch, settings, kinds=None, **card):
    site, log = root / "site", root / "site" / "wire"
    site.mkdir()
    log.touch()
    start = f"import runpy\nrunpy.run_path({robot_wires.__file__!r})['stub_usb']({str(log)!r})"
    (site / "sitecustomize.py").write_text(start, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(site))
    return robot(root / "lab", settings, lambda: log.read_text(encoding="utf-8").splitlines(), kinds, **card)


@asynccontextmanager
async def directly(root, monkeypatch, backend, deck):
    """PyLabRobot as its own users call it. The list gets the commands that follow its setup."""
    log, commands = root / "direct", []
    robot_wires.stub_usb(log, monkeypatch.setattr)
    async with LiquidHandler(backend, deck) as theirs:
        log.write_text("", encoding="utf-8")
        yield theirs, commands
        commands += log.read_text(encoding="utf-8").splitlines()


def field(commands, command, name):
    """Of each Hamilton command of that name, the numbers of one parameter."""
    found = (re.search(rf"{name}([\d ]+)", each)[1] for each in commands if each.startswith(command))
    return [[int(number) for number in each.split()] for each in found]
