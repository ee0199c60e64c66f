"""A new operation takes one file, and its command one more."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

import hardware_mcp
from hardware_mcp.cli import registry
from tests.bridges.howto import section
from tests.support.daemon import HWMCP, Daemon
from tests.support.labs import make_lab


def test_two_new_files_give_a_command_and_a_tool(tmp_path, doser):
    package = shutil.copytree(Path(hardware_mcp.__file__).parent, tmp_path / "site" / "hardware_mcp")
    example = section("architecture.md", "Add an operation")
    for path, text in re.findall(r"(?s)```python\n# (\S+)\n(.*?)```", example):
        (package / path).write_text(
            text.replace("@command(", '@command("token greet", argument("name"))\n@command('),
            encoding="utf-8",
        )
    root = make_lab(tmp_path / "lab", {"doser-01": doser.port})
    env = os.environ | {"PYTHONPATH": str(package.parent), "HWMCP_LAB": str(root), "HWMCP_AGENT": "ada"}

    def hwmcp(*words):
        return subprocess.run([*HWMCP, *words], env=env, capture_output=True, check=True).stdout.decode()

    async def call_tool():
        server = StdioServerParameters(command=sys.executable, args=[*HWMCP[1:], "mcp"], env=env)
        async with Client(server) as client:
            return (await client.call_tool("greet", {"name": "Li"})).content[0].text

    with Daemon(root, start=False):
        assert hwmcp("greet", "Li").strip() == "text: ada greets Li"
        assert json.loads(hwmcp("token", "greet", "Li", "--json")) == {"text": "ada greets Li"}
        assert json.loads(anyio.run(call_tool)) == {"text": "ada greets Li"}
    assert "\n  greet               Greet somebody." in hwmcp("--help")


def test_a_stop_imports_no_other_command(tmp_path):
    program = """if True:
        import sys
        from hardware_mcp.cli import main
        main(["stop", "--json", "--lab", "missing"])
        print([name for name in sys.modules if name.startswith("hardware_mcp.cli.commands.")])
    """
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, check=True)
    assert ran.stdout.splitlines()[-1] == b"['hardware_mcp.cli.commands.stop']"


def test_the_order_of_the_help_names_only_modules_that_exist():
    modules = {module for each in registry.modules_by_word().values() for module in each}
    assert set(registry._FIRST_IN_HELP.split()) <= modules
