"""The daemon's memory over 200 frames of 20 megapixels, each acquired and then viewed.

    python benchmarks/frames.py [--frames N]

The camera is Micro-Manager's demo camera, at 5,000 x 4,000 pixels of 16 bits. Each stored frame is deleted
once it has been viewed, so the run needs little disk. It reads /proc, and so runs on Linux only.
Exits 1 if the daemon's peak is more than three frames above where it began.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import mm_test_adapters

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.daemon import Daemon

WIDTH, HEIGHT = 5000, 4000
FRAME_MB = 2 * WIDTH * HEIGHT / 1e6
CAMERA = {"OnCameraCCDXSize": WIDTH, "OnCameraCCDYSize": HEIGHT, "Mode": "Fluorescent Beads", "FastImage": 1}


def make_lab(root):
    adapters = mm_test_adapters.device_adapter_path()
    config = Path(adapters, "MMConfig_demo.cfg").read_text(encoding="utf-8")
    config += "".join(f"\nProperty,Camera,{name},{value}" for name, value in CAMERA.items())
    (root / "demo.cfg").write_text(config + "\n", encoding="utf-8")
    unit = root / "HardwareInstance" / "scope"
    unit.mkdir(parents=True)
    (unit / "instance.md").write_text("---\ntype: MicroManager\n---\n", encoding="utf-8")
    settings = {"config": "demo.cfg", "adapters": adapters, "settle_ms": 1}
    connection = json.dumps({"simulated": "external", "settings": settings})
    (unit / "connection.yaml").write_text(connection, encoding="utf-8")
    return root


def memory_mb(pid, key):
    status = Path(f"/proc/{pid}/status").read_text(encoding="utf-8")
    return int(re.search(rf"{key}:\s*(\d+)", status)[1]) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--frames", type=int, default=200)
    count = parser.parse_args().frames
    with (
        tempfile.TemporaryDirectory() as root,
        Daemon(make_lab(Path(root))) as daemon,
        daemon.connect() as lab,
    ):
        scope = lab.device("scope")
        scope.invoke("home")
        before, began = memory_mb(daemon.pid, "VmRSS"), time.monotonic()
        for _ in range(count):
            frame_id = scope.invoke("acquire_image").result.frame_id
            shown = lab.call("view", id=frame_id)
            assert shown.size > FRAME_MB * 1e6
            assert shown.image.data
            shutil.rmtree(Path(root, ".hwmcp", "artifacts", frame_id[:2], frame_id))
        after, peak = (memory_mb(daemon.pid, key) for key in ("VmRSS", "VmHWM"))
        print(f"{count} frames of {FRAME_MB:g} MB, {(time.monotonic() - began) / count:.2f} s each")
    print(f"The daemon: {before:.0f} MB before, {after:.0f} MB after, {peak:.0f} MB at its peak")
    print(f"The peak is {(peak - before) / FRAME_MB:.2f} frames above the start; the limit is 3")
    return int(peak - before > 3 * FRAME_MB)


if __name__ == "__main__":
    sys.exit(main())
