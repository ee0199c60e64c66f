"""A stand-in for a vendor's program. Its instrument is the folder PUMP, or the one that it runs in."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

os.chdir(os.environ.get("PUMP", "."))
command, *rest = sys.argv[3:]
rate, running = Path("rate"), Path("running")
if Path("unplugged").exists():
    sys.exit(2)
if command != "status":
    with Path("received").open("a", encoding="utf-8") as log:
        print(json.dumps([command, *rest]), file=log)
if Path("output").exists():
    sys.stdout.buffer.write(Path("output").read_bytes())
elif command == "status":
    print(json.dumps({"rate": float(rate.read_text()) if rate.exists() else 10, "running": running.exists()}))
elif command == "rate":
    rate.write_text(rest[0])
elif command == "stop":
    running.unlink(missing_ok=True)
elif rest[1] == "blocked":
    sys.exit(3)
elif rest[1] == "crash":
    os.abort()
elif rest[1] in ("launcher", "detached"):
    wait = "touch running; until [ -e leave ]; do sleep 0.05; done"
    subprocess.run(["sh", "-c", wait], start_new_session=rest[1] == "detached", check=False)
elif rest[1] == "long":
    running.touch()
    time.sleep(60)
else:
    print("noise\n" * 500_000, f"delivered {float(rest[0]) - 0.2:.1f} uL")
