"""The daemon as a process: `python -m hardware_mcp.daemon --lab DIR [--port N]`."""

import argparse
import json
import sys
from pathlib import Path

from hardware_mcp.client.platform import use_utf8
from hardware_mcp.daemon.process import run
from hardware_mcp.model.errors import Json, Refused


def _print(message: Json) -> None:
    print(json.dumps(message), flush=True)


def main() -> int:
    use_utf8()
    parser = argparse.ArgumentParser(prog="python -m hardware_mcp.daemon", allow_abbrev=False)
    parser.add_argument("--lab", type=Path, required=True)
    parser.add_argument("--port", type=int)
    parser.add_argument("--for-client", action="store_true", help="the environment is a client's")
    options = parser.parse_args()
    try:
        run(options.lab, options.port, _print, for_client=options.for_client)
    except Refused as refusal:
        _print(refusal.answer())
        return 3
    return 0


if __name__ == "__main__":
    sys.exit(main())
