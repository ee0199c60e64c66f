"""Answers the daemon's requests until its input ends."""

import json
import logging
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import BinaryIO

from hardware_mcp.bridges.labgrid.worker.operations import Operations
from hardware_mcp.bridges.labgrid.worker.target import Unable, reason
from hardware_mcp.client.platform import end_group

_POLL_S = 0.2


def main() -> None:
    # Whatever labgrid and its tools print or read must stay clear of the requests and answers.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.basicConfig(level=logging.WARNING, stream=sys.stderr, format="%(message)s")
    operations = Operations()
    try:
        for line in _while_wanted(requests, operations):
            name, arguments = json.loads(line)
            operations.doing = name
            try:
                answer = {"result": getattr(operations, name)(**arguments)}
            except Unable as error:
                answer = {"kind": "refused", "error": reason(error)}
            except Exception as error:
                traceback.print_exc()
                # A switch that was lost in mid-request may have switched.
                lost = isinstance(error, OSError) and name.startswith("set_")
                answer = {"kind": "unknown" if lost else "failed", "error": reason(error)}
            operations.doing = None
            answers.write(json.dumps(answer).encode() + b"\n")
    finally:
        operations.close()


def _while_wanted(requests: BinaryIO, operations: Operations) -> Iterator[bytes]:
    """At the end of the input only a flash goes on. A strategy might switch a board that is free by then."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        for line in requests:
            lines.put(line)
        lines.put(b"")
        if operations.doing:
            operations.cut_ssh()
        while operations.doing == "flash":
            time.sleep(_POLL_S)
        if operations.doing:
            end_group(os.getpid())

    threading.Thread(target=listen, daemon=True).start()
    return iter(lines.get, b"")


if __name__ == "__main__":
    main()
