import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.daemon import Daemon

HERE = Path(__file__).parent
MODULES = HERE / "node_modules"
HOW = "Run tests/interop/install.sh."


@pytest.fixture(scope="session")
def peeler_lab(tmp_path_factory):
    """A daemon with a simulated XPeel. `agent_token` is for HTTP."""
    root = tmp_path_factory.mktemp("interop")
    unit = root / "HardwareInstance" / "xpeel-01"
    unit.mkdir(parents=True)
    (unit / "instance.md").write_text("---\ntype: XPeel\n---\n", encoding="utf-8")
    (unit / "connection.yaml").write_text("simulated: true\n", encoding="utf-8")
    (root / "lab.yaml").write_text("simulation: {speed: 50}\n", encoding="utf-8")
    with Daemon(root) as daemon:
        _, made = daemon.run("token", "create", "interop", "--role", "agent", token=daemon.token)
        daemon.agent_token = made["token"]
        yield daemon


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """Runs a script of this folder, or a command of its packages, and gives the finished process."""
    program = shutil.which("node", path=MODULES / ".node" / "bin") or shutil.which("node")
    if (
        program is None
        or int(subprocess.check_output([program, "-p", "parseInt(process.versions.node)"])) < 22
    ):
        pytest.skip(f"Node 22 or newer is missing. {HOW}")
    if not (MODULES / ".bin" / "conformance").exists():
        pytest.skip(f"The Node packages are missing. {HOW}")
    home = str(tmp_path_factory.mktemp("home"))
    path = os.pathsep.join([str(Path(program).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "HOME": home, "USERPROFILE": home, "NO_PROXY": "127.0.0.1,localhost"}

    def run(script, *words):
        file = HERE / script if script.endswith(".js") else (MODULES / ".bin" / script).resolve()
        command = [program, file, *map(str, words)]
        return subprocess.run(command, env=env, cwd=home, capture_output=True, encoding="utf-8", timeout=100)

    return run
