"""The package under examples/, as pip installs it, with real daemons on the simulated workcell."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from hardware_mcp.demo import workcell
from tests.gateway.benches import listing, write_settings
from tests.support.daemon import HWMCP, Daemon, until
from tests.support.workcell import make_workcell

pytestmark = pytest.mark.anyio

EXAMPLE = Path(__file__).parents[3] / "examples" / "kinetics"
PLAN = re.search(r"```yaml\n(.*?)```", (EXAMPLE / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
DYED = [{"well": "A1", "substance": "tartrazine", "volume_ul": 200}]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = [
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--disable-pip-version-check",
        "--no-cache-dir",
    ]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder, EXAMPLE], check=True
    )
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def bench_at(root):
    return Daemon(make_workcell(root, units=(workcell.ARM, workcell.READER)))


def load_plate(bench):
    with bench.connect(token=bench.token) as operator:
        operator.call("inventory_add", barcode="ASSAY-1", kind="plate_96", slot="hotel/1", wells=DYED)


async def use_both(daemon):
    command = [*HWMCP, "mcp", "--lab", str(daemon.root), "--agent", "kineticist"]
    async with Client(StdioServerParameters(command=command[0], args=command[1:])) as client:

        async def call(tool, **arguments):
            return json.loads((await client.call_tool(tool, arguments)).content[0].text)

        lab = await call("describe")
        assert {"name": "kinetic_read", "classes": ["plate_reader"], "available": True} in lab["operations"]
        assert "initial_rate" in json.dumps(lab["plan_schema"])
        too_red = await call("check_plan", plan=PLAN.replace("427", "1427"))
        assert [(each["step"], each["code"]) for each in too_red["errors"]] == [(1, "limit_exceeded")]
        assert (await call("start_run", run_id="k", plan=PLAN))["status"] == "awaiting_approval"
        with daemon.connect(token=daemon.token) as operator:
            operator.call("approve", id="k")
        assert (await call("wait", run_id="k", wait_s=50))["status"] == "succeeded"
        results = await call("results", run_id="k")
    with daemon.connect() as lab:
        everything = lab.call("results", run_id="k")["measurements"]
    first, rates = results["measurements"][0], results["analyses"]["rates"]
    assert (first["plate"], first["well"], first["quantity"]) == ("ASSAY-1", "A1", "absorbance")
    assert (rates["method"], rates["flags"], rates["error"]) == ("initial_rate", [], None)
    fitted = {name: each["value"] for name, each in rates["parameters"].items()}
    assert fitted["A1.start"] == pytest.approx(first["value"], abs=0.02)
    assert fitted["A1.start"] > fitted["A2.start"] + 0.2
    times_s = [each["time_s"] for each in everything if each["well"] == "A1"]
    assert times_s[1] - times_s[0] >= 30, "the simulator's seconds, as in the plan"
    assert fitted["A1.rate_per_s"] == pytest.approx(0, abs=0.05)


async def test_through_mcp_and_the_run_still_opens_once_the_package_is_gone(installed, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", installed)
    with bench_at(tmp_path) as daemon:
        load_plate(daemon)
        await use_both(daemon)
        command = [*HWMCP, "results", "k", "--lab", str(daemon.root)]
        shown = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
        assert ("absorbance" in shown, "A1.rate_per_s" in shown) == (True, True)
        daemon.stop()
        monkeypatch.undo()
        with daemon.connect() as lab:
            assert "kinetic_read" in [each["operation"] for each in lab.call("run_show", run_id="k")["steps"]]
            results = lab.call("results", run_id="k")
    assert len(results["measurements"]) == 3 * 96
    assert results["analyses"]["rates"]["error"] == "There is no analysis 'initial_rate'."


async def test_through_a_gateway_whose_bench_does_not_have_it(installed, tmp_path, monkeypatch):
    with bench_at(tmp_path / "east") as bench:
        load_plate(bench)
        _, made = bench.run("token", "create", "hub", "--role", "operator", "--gateway", token=bench.token)
        root = tmp_path / "gateway"
        write_settings(root, {"benches": [listing(root, "east", bench.url, made["token"])]})
        monkeypatch.setenv("PYTHONPATH", installed)
        with Daemon(root) as gateway:
            until(lambda: len(gateway.run("discover")[1]["devices"]) == 2)
            await use_both(gateway)
