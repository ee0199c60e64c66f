"""A device with a driver.py that misbehaves. By default it is a worker whose action blocks for 30 s."""

import json

BLOCKING = """
import pathlib, time
from hardware_mcp.driver import Instrument

class Unruly(Instrument):
    def get_level(self): return 1
    def do_work(self, ctx, text): pathlib.Path(text).touch(); time.sleep(30)
    def halt(self): pass
"""


def add_unruly(lab, source=BLOCKING, *, worker=True):
    text = {"type": "string", "default": "none", "max_length": 1000, "description": "Anything."}
    capabilities = {
        "properties": {"level": {"access": "get", "type": "number", "description": "Always 1."}},
        "actions": {
            "work": {"description": "Misbehave.", "parameters": {"text": text}, "timeout_ms": 60_000}
        },
    }
    files = {
        "HardwareType/Unruly/type.md": "---\nname: Unruly\nclass: other\nverified: simulator\n---\n",
        "HardwareType/Unruly/protocol.yaml": json.dumps({"driver": "python", "python": {"worker": worker}}),
        "HardwareType/Unruly/capabilities.yaml": json.dumps(capabilities),
        "HardwareType/Unruly/safety.yaml": "e_stop: {timeout_ms: 300}",
        "HardwareType/Unruly/driver.py": source,
        "HardwareInstance/unruly/instance.md": "---\ntype: Unruly\n---\n",
    }
    for name, content in files.items():
        (lab / name).parent.mkdir(parents=True, exist_ok=True)
        (lab / name).write_text(content, encoding="utf-8")
