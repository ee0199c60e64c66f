"""What a user's type checker, and so their editor, knows about the SDK's results."""

import re
import subprocess
import sys

from hardware_mcp.client.record import Record
from hardware_mcp.client.result_types import ActionRecord, RunDetails

SCRIPT = """
from typing import Any, assert_type

from hardware_mcp import AsyncLab, Lab

with Lab.connect("my-lab") as lab:
    doser = lab.device("doser-01")
    record = doser.invoke("dispense", volume_ul="0.1 mL")
    assert_type(record["requested_at"], str)
    assert_type(record.readings.dosing.unit, str | None)
    print(doser.get("temperature_c").value + 1)
    assert_type(lab.stop().confirmed, bool)
    assert_type(lab.discover().devices[0]["class"], str)
    assert_type(lab.history("doser-01")["actions"][0].agent, str)
    assert_type(lab.call("run_show", run_id="a")["progress"]["done"], int)
    assert_type(lab.call("inventory")["free_slots"], list[str])
    assert_type(lab.call("results", run_id="a")["rows"][0]["concentration_mg_ml"], Any)
    assert_type(lab.call("of_a_later_release"), Any)
    record["statsu"]  # wrong
    record.statsu  # wrong
    lab.call("run_show", run_id="a")["progress"]["finished"]  # wrong
    lab.call("token_list")["token"]  # wrong


async def main() -> None:
    async with AsyncLab.connect("my-lab") as lab, lab.acquire("doser-01", wait_s=5) as lease:
        assert_type((await lease.device.invoke("prime")).replayed, bool)
        assert_type((await lab.call("run_list"))["runs"][0]["run_id"], str)
        (await lab.call("run_list"))["rnus"]  # wrong
"""


def test_mypy_knows_the_keys_of_a_result_and_rejects_a_wrong_one(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, encoding="utf-8")
    argv = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "script.py"]
    report = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    rejected = {int(line) for line in re.findall(r"script\.py:(\d+): error", report)}
    wrong = {number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}
    assert rejected == wrong, report


def test_a_program_can_name_the_types_in_its_annotations():
    assert (ActionRecord | RunDetails | None) == (Record | None)
