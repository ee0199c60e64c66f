"""A lab of one unit, served against a simulator in the test's own process."""

import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from hardware_mcp import catalog
from hardware_mcp.sim import Clock, LineSimulator
from hardware_mcp.sim.loading import make_simulator
from tests.support.bench import Bench

UNIT = "unit"


class Foreign(LineSimulator):
    """Puts somebody else's `handle(line)` on a loopback port."""

    def __init__(self, theirs):
        super().__init__(UNIT, None, Clock())
        self.theirs = theirs

    def handle(self, line):
        reply = self.theirs.handle(line)
        return self.terminator.join(reply) if isinstance(reply, list) else reply


def own_simulator(kind, speed=100, **state):
    return make_simulator(catalog.load_type(kind, None).source, UNIT, None, Clock(speed), state)


def write_lab(root, kind, connection, speed=100, **card):
    home = root / "HardwareInstance" / UNIT
    home.mkdir(parents=True)
    (home / "instance.md").write_text(f"---\n{json.dumps({'type': kind, **card})}\n---\n", encoding="utf-8")
    (home / "connection.yaml").write_text(json.dumps(connection), encoding="utf-8")
    (root / "lab.yaml").write_text(json.dumps({"simulation": {"speed": speed}}), encoding="utf-8")
    return root


@asynccontextmanager
async def serving(root, kind, simulator, speed=100, settings=None, **card):
    try:
        connection = {**await simulator.start(), "simulated": "external"}
        if settings:
            connection["settings"] = settings
        async with Bench(write_lab(root, kind, connection, speed, **card)) as bench:
            yield bench
    finally:
        await simulator.stop()


def vendor_python(home):
    """The interpreter that has `opentrons`, and an environment that keeps its settings in `home`."""
    python = Path(__file__).parents[1] / "interop" / ".venv-opentrons" / "bin" / "python"
    if not python.exists():
        pytest.skip("The opentrons package is missing. Run tests/interop/install-opentrons.sh.")
    return python, {**os.environ, "OT_API_CONFIG_DIR": str(home)}
