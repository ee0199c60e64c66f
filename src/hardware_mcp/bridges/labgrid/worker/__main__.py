"""Answers the daemon's requests until its input ends."""

import json
import logging
import os
import sys
import traceback

from hardware_mcp.bridges.labgrid.worker.operations import Operations
from hardware_mcp.bridges.labgrid.worker.target import Unable, reason


def main() -> None:
    # Whatever labgrid and its tools print or read must stay clear of the requests and answers.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.basicConfig(level=logging.WARNING, stream=sys.stderr, format="%(message)s")
    operations = Operations()
    try:
        for line in requests:
            name, arguments = json.loads(line)
            try:
                answer = {"result": getattr(operations, name)(**arguments)}
            except Unable as error:
                answer = {"kind": "refused", "error": reason(error)}
            except Exception as error:
                traceback.print_exc()
                # A switch that was lost in mid-request may have switched.
                lost = isinstance(error, OSError) and name.startswith("set_")
                answer = {"kind": "unknown" if lost else "failed", "error": reason(error)}
            answers.write(json.dumps(answer).encode() + b"\n")
    finally:
        operations.close()


if __name__ == "__main__":
    main()
