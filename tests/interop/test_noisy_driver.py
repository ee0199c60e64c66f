import json

from hardware_mcp.model import layout
from tests.server.served import ENVELOPE, result_of
from tests.support.daemon import Daemon

FILES = {
    "HardwareType/Noisy/type.md": "---\nname: Noisy\nvendor: Example\nclass: sensor\nversion: 1.0.0\n---\n",
    "HardwareType/Noisy/protocol.yaml": "driver: python\npython: {timeout_ms: 20000}\n",
    "HardwareType/Noisy/capabilities.yaml": "properties: {level: {access: get, type: number}}\n",
    "HardwareType/Noisy/safety.yaml": "hard_limits: {}\n",
    "HardwareType/Noisy/driver.py": """
import asyncio, sys
from hardware_mcp.driver import Instrument

class Noisy(Instrument):
    async def get_level(self):
        print("from the driver", flush=True)
        noise = "import os; os.write(1, b'from its child')"
        await (await asyncio.create_subprocess_exec(sys.executable, "-c", noise)).wait()
        return 3
""",
    "HardwareInstance/noisy/instance.md": "---\ntype: Noisy\n---\n",
    "HardwareInstance/noisy/connection.yaml": "simulated: external\n",
}


def test_what_a_driver_and_its_child_print_goes_to_the_log_and_not_to_the_client(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    params = {"name": "get", "arguments": {"device": "noisy"}, "_meta": ENVELOPE}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    # The pipe starts the daemon, which is when its standard output could be handed down.
    with Daemon(tmp_path, start=False) as daemon:
        pipe = daemon.spawn("mcp")
        pipe.stdin.write(json.dumps(request).encode() + b"\n")
        pipe.stdin.flush()
        assert result_of(json.loads(pipe.stdout.readline()))["readings"]["level"]["value"] == 3
        pipe.stdin.close()
        assert pipe.stdout.read() == b""
    log = layout.daemon_log(tmp_path).read_text(encoding="utf-8")
    assert "from the driver" in log
    assert "from its child" in log
