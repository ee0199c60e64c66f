"""The checks that every shipped type passes, for the tests of somebody else's."""

import json
import subprocess
import sys
from pathlib import Path


def conformance(type_: str | Path) -> list[str]:
    """What `hwmcp type test` finds wrong with an installed type or a type's folder. Empty if nothing is.

    A type whose driver did not run, for want of a simulator or an extra, does not pass.
    """
    command = [sys.executable, "-P", "-m", "hardware_mcp", "type", "test", "--json", "--", str(type_)]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    if "error" in report:
        return [report["error"]["message"]]
    problems = [f"{case['name']}: {problem}" for case in report["cases"] for problem in case["problems"]]
    return [*problems, report["note"]] if report["derived"] else problems
